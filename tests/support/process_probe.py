"""A workload that records which process ran it and when, or that fails as `behavior` says."""

import os
import signal
import time

from analysis.findings import Section
from workloads.workload import Demand, Outcome, Plan, Trial, Workload


class ProcessProbe(Workload, frozen=True, kw_only=True):
    behavior: str = "succeed"

    def plan(self, topology, seed):
        runner_pid, link_bps = os.getpid(), topology.ports[0].rate_bps

        async def run(lab):
            start_wall_s = time.time()
            await lab.transfer(topology.workers[0], topology.workers[-1], 1e8, "probe")
            if self.behavior == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            if self.behavior == "fail-in-worker" and os.getpid() != runner_pid:
                raise ValueError("disturbed")
            return Outcome({
                "seed" if self.behavior == "use-reserved-name" else "seed_copy": seed,
                "pid": os.getpid(),
                "runner_pid": runner_pid,
                "start_wall": start_wall_s,
                "end_wall": time.time(),
            })  # fmt: skip

        return Plan([Trial({}, run)], Demand(link_bps, link_bps, 1e8, reports_only_totals=True))

    @classmethod
    def findings(cls, part):
        return Section("Processes", [f"{len(part.trials)} trials"])
