"""The findings of the `locality-load` workload."""

import pandas as pd

from analysis.findings import Chart, Section, Series, Table
from analysis.intervals import estimate_ratio
from analysis.queueing import RampThreshold, estimate_threshold, find_threshold
from analysis.results import Part
from workloads.network.locality.report import LOCALITY_NAMES, RATIO_FORMAT

PERCENT_FORMAT = "{:.0%}"
METHOD = (
    "Every machine sends transfers to other machines, with Poisson arrivals. The load is the payload"
    " rate that each machine sends and receives, over the rate of its host link. Of this traffic, only"
    " the flows that share a port with the measured transfers are run, if paths are fixed. Each repeat"
    " selects the machines and the arrivals anew.",
    "The measured pairs send back to back. The arrivals repeat, and exactly one period is measured,"
    " after a warm-up. The gap is the pairs' mean completion time over that of the same senders"
    " sending to a VM on their own host. The loopback is assumed to be independent of the host link, so"
    " the load does not slow host-local transfers.",
    "Host-local placement pays from the load at which the gap reaches the setting `speedup`. That load"
    " is interpolated as a contention threshold is. Its 95% interval is Student's t over the repeats,"
    " and the bracket bounds the error of the interpolation. The saturation load is computed from the"
    " routes: at that load a port on the path of the competing traffic is full.",
)


def build_section(part: Part) -> Section:
    """Build the section on the gap by load, for each case and remote placement in `part`."""
    ramps = []
    for label, trials in part.split_by_case():
        steps = _compute_gaps(trials)
        ramps += [
            _GapRamp(steps[steps["placement"] == placement], placement, label)
            for placement in LOCALITY_NAMES
            if placement in set(steps["placement"])
        ]
    sentences = [
        "The load is the share of its host link that every machine uses for other traffic. The gap is"
        " how many times as fast host-local transfers are.",
        *(ramp.describe(part.provenance) for ramp in ramps),
    ]
    charts = [
        _build_chart([ramp for ramp in ramps if ramp.placement_name == name])
        for name in dict.fromkeys(ramp.placement_name for ramp in ramps)
    ]
    table = Table(
        "The gap by load",
        [ramp.build_row() for ramp in ramps],
        f"Gaps and loads are {part.provenance}, with 95% intervals over the repeats. The saturation"
        " load is computed.",
    )
    return Section("Locality under load", sentences, charts, [table], METHOD, sweep_metrics={})


def _compute_gaps(trials: pd.DataFrame) -> pd.DataFrame:
    """Return the remote `trials` of one case with `gap`, if their repeat has a host-local trial."""
    is_host = trials["placement"] == "host"
    host_s = trials[is_host].set_index("repeat")["completion_s"]
    steps = trials[~is_host & trials["repeat"].isin(host_s.index)]
    return steps.assign(gap=steps["completion_s"] / steps["repeat"].map(host_s))


class _GapRamp:
    """The `steps` of all repeats of the ramp for `placement`, in the case `label`."""

    def __init__(self, steps: pd.DataFrame, placement: str, label: str) -> None:
        self.placement_name = LOCALITY_NAMES[placement]
        self.label = label.replace("oversubscription unset", "the topology's uplinks")
        self.speedup = float(steps["speedup"].iloc[0])
        self.steps = steps.assign(percent=100 * steps["load"])
        self.gaps = {
            float(rows["load"].iloc[0]): estimate_ratio(rows["gap"])
            for _, rows in self.steps.groupby("load")
        }
        self.threshold = estimate_threshold(
            [self._find_threshold(ramp) for _, ramp in self.steps.groupby("group")]
        )

    def _find_threshold(self, ramp: pd.DataFrame) -> RampThreshold:
        """Return the threshold of one `ramp`, whose capacity is that of the measured path."""
        capacity = float(ramp["path_saturation_load"].iloc[0])
        loads, max_load = ramp["load"] / capacity, ramp["saturation_load"].iloc[0] / capacity
        return find_threshold(list(loads), list(ramp["gap"]), self.speedup, max_load).scale(
            capacity
        )

    def describe(self, provenance: str) -> str:
        """Return the sentences on the gap and the threshold, whose figures have `provenance`."""
        case = f", with {self.label}" if self.label else ""
        text = (
            f"Over {self.placement_name} traffic{case}: the {provenance} gap is"
            f" {self.gaps[0].mean:.2f} on the idle fabric"
        )
        if top_load := max(self.gaps):
            text += f", and {self.gaps[top_load].text(RATIO_FORMAT)} at {top_load:.0%} load"
        if not self.threshold.high:
            return f"{text}. Host-local placement pays (a gap of {self.speedup:g}) at any load."
        if load := self.threshold.estimate:
            result = f"Host-local placement pays (a gap of {self.speedup:g}) from a load of"
            result += f" {load.text(PERCENT_FORMAT)}"
        else:
            result = f"The load at which the gap reaches {self.speedup:g} is unresolved"
        return f"{text}. {result}. {self.threshold.describe_bracket(PERCENT_FORMAT)}"

    def build_row(self) -> dict[str, str]:
        """Return the row for the table of gaps."""
        gap_cells = {
            f"Gap at {100 * load:g}%": gap.format_cell(RATIO_FORMAT)
            for load, gap in self.gaps.items()
        }
        return {
            "Case": self.label or "all",
            "Over": self.placement_name,
            "Pays from": self.threshold.format_cell(PERCENT_FORMAT),
            "Bracket": self.threshold.format_bracket(PERCENT_FORMAT),
            "Saturation load": PERCENT_FORMAT.format(self.steps["saturation_load"].mean()),
            **gap_cells,
        }


def _build_chart(ramps: list[_GapRamp]) -> Chart:
    """Chart the gap by load, with a series for each of `ramps`, which have one placement."""
    series = [
        Series.from_rows(ramp.label or "gap", ramp.steps, "percent", "gap", mean=estimate_ratio)
        for ramp in ramps
    ]
    return Chart(
        f"The gap over {ramps[0].placement_name} traffic, by load",
        "Load on the fabric (% of each host link)",
        "Speedup of host-local traffic",
        series,
        levels={f"speedup {ramp.speedup:g}": ramp.speedup for ramp in ramps},
    )
