"""A workload that needs no testbed, for tests of the runner."""

import os
import random
import time

from analysis.findings import Chart, Section, Series, Table
from workloads.workload import Demand, Outcome, Plan, Trial, Workload


class Computing(Workload, frozen=True, kw_only=True):
    level: float = 1.0
    text: str = "plain"
    pause: float = 0.0

    def plan(self, topology, seed):
        async def run(lab):
            time.sleep(self.pause)
            if self.level < 0:
                raise ValueError("a negative level")
            value = self.level * random.Random(seed).uniform(1, 2) * random.gauss(1, 0.005)
            return Outcome(
                {"value_s": value, "process": str(os.getpid()) + "p"}, {"extra": [{"n": seed}]}
            )

        return Plan([Trial({"side": side}, run) for side in "ab"], Demand(0, 0, None))

    @classmethod
    def findings(cls, part):
        text = part.trials["text"].iloc[0]
        chart = Chart(text, text, "y", [Series.from_rows(text, part.trials, "level", "value_s")])
        return Section(
            "Computing",
            [f"{len(part.trials)} trials of {text}"],
            [chart],
            [Table("T", [{"text": text}])],
            plotted_columns=["level"],
        )
