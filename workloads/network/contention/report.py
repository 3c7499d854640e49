"""The findings of the `contention` workload."""

import math

import pandas as pd

from analysis.findings import Chart, Section, Series, Table
from analysis.queueing import compute_poisson_threshold, estimate_threshold
from analysis.results import Part
from topologies.model import TIER_NAMES, TIERS
from topologies.units import Duration, Rate
from workloads.network.ramp import compute_max_loads, find_thresholds, select_loaded_steps

PERCENT_FORMAT = "{:.1%}"
METHOD = (
    "For each tier, senders and receivers are selected so that one port saturates before any port of"
    " another tier; each repeat selects the port anew. Equal transfers arrive in an open loop, in"
    " steps of fixed length. The response time runs from the scheduled arrival to the last byte. Load"
    " is the payload rate over the port's rate. Unless the experiment sets the loads, the steps of"
    " Poisson arrivals lie around the threshold that ideal sharing gives for each repeat's arrivals.",
    "The threshold is the highest load at which the mean response time stays within the factor of the"
    " unloaded one. It is interpolated between the two steps that bracket it, unless they are more"
    " than a quarter of the capacity apart. A step of finite length can absorb a slight overload, so"
    " the threshold is limited to the port's goodput, or to the throughput of the overloaded steps if"
    " that is lower. Its 95% interval is Student's t over the repeats, and does not include the error"
    " of the interpolation, which the bracket bounds.",
    "Theory, without background traffic: paced arrivals queue only above the port's goodput. Poisson"
    " arrivals under processor sharing slow down by 1 / (1 - utilization), or less where one transfer"
    " cannot saturate the port. Both hold in the steady state. A step of finite length starts with an"
    " empty queue, which raises the threshold slightly; ideal sharing of the same arrivals shows by"
    " how much.",
)


def build_section(part: Part) -> Section:
    """Build the section on the contention threshold of each tier and case in `part`."""
    ramps = []
    for label, case in part.split_by_case("bottleneck"):
        for tier in TIERS:
            trials = case[case["bottleneck"] == tier]
            if len(trials):
                ramps.append(_RampSummary(trials, TIER_NAMES[tier], label, part.provenance))
    table = Table(
        "Contention thresholds",
        [ramp.build_row() for ramp in ramps],
        "As shares of the port's rate, with 95% intervals over the repeats. A bracket gives the steps"
        " on either side of the threshold, up to the port's throughput, as the mean of the repeats.",
    )
    sentences = [ramp.describe_threshold() for ramp in ramps]
    return Section("Contention", sentences, [ramp.build_chart() for ramp in ramps], [table], METHOD)


def select_contention_steps(trials: pd.DataFrame) -> pd.DataFrame:
    """Return the loaded steps of `trials`, with the columns that `find_thresholds` reads."""
    steps = select_loaded_steps(trials)
    goodput_loads = steps["goodput_bps"] / steps["capacity_bps"]
    carried_bps = steps.get("carried_bps", math.nan)  # release 0.1.0 did not store it
    max_loads = compute_max_loads(steps, goodput_loads, carried_bps / steps["capacity_bps"])
    return steps.assign(goodput_load=goodput_loads, max_load=max_loads)


class _RampSummary:
    """The repeats of the load ramp for one tier in one case."""

    def __init__(self, trials: pd.DataFrame, tier_name: str, label: str, provenance: str) -> None:
        self.trials = trials
        self.tier_name = tier_name
        self.provenance = provenance
        self.case = _format_case(trials["arrivals"].iloc[0], label)
        self.title = f"{tier_name.capitalize()}, {self.case}"
        self.factor = trials["factor"].iloc[0]
        self.capacity_bps = trials["capacity_bps"].mean()
        self.steps = select_contention_steps(trials)
        self.top_step = self.steps.iloc[int(self.steps["load"].argmax())]
        self.threshold = estimate_threshold(find_thresholds(self.steps, self.factor))
        ideal_steps = self.steps.assign(max_load=self.steps["goodput_load"])
        self.ideal_threshold = estimate_threshold(
            find_thresholds(ideal_steps, self.factor, "ideal_slowdown")
        )
        self.steady_state_threshold = _compute_steady_state_threshold(trials)

    def describe_threshold(self) -> str:
        """Return the sentences that compare the threshold with theory."""
        if load := self.threshold.estimate:
            result = (
                f"contention begins at a {self.provenance} {self._to_rate(load.mean)}, which is"
                f" {load.text(PERCENT_FORMAT)} of the port's {Rate(self.capacity_bps)}"
            )
            if self.threshold.is_at_max_load:
                result += ", and all that the port can carry"
        else:
            result = "the threshold is unresolved"
        prediction = f"{self.steady_state_threshold:.1%} in the steady state"
        if ideal_load := self.ideal_threshold.estimate:
            prediction += f", and {ideal_load.mean:.1%} for the same arrivals"
        utilization = min(self.top_step["busiest_use"], 1)  # release 0.1.0 stored values above 1
        return (
            f"{self.title}: {result}. {self.threshold.describe_bracket(PERCENT_FORMAT)}"
            f" Queueing theory predicts {prediction} (computed). Busiest port at the highest load:"
            f" {self.top_step['busiest_port']}, {utilization:.0%} utilization."
        )

    def build_row(self) -> dict[str, str]:
        """Return the row for the table of thresholds."""
        load, ideal_load = self.threshold.estimate, self.ideal_threshold.estimate
        unloaded_s = self.trials.loc[self.trials["load"] == 0, "mean_response_s"].mean()
        return {
            "Bottleneck": self.tier_name,
            "Case": self.case,
            "Unloaded response": str(Duration(unloaded_s)),
            "Threshold": load.format_cell(self._to_rate) if load else "",
            f"Share in the trials, {self.provenance}": self.threshold.format_cell(PERCENT_FORMAT),
            "Bracket": self.threshold.format_bracket(PERCENT_FORMAT),
            "Theory, computed": PERCENT_FORMAT.format(self.steady_state_threshold),
            "Same arrivals, computed": PERCENT_FORMAT.format(ideal_load.mean) if ideal_load else "",
            "Busiest port": self.top_step["busiest_port"],
        }

    def build_chart(self) -> Chart:
        """Return the chart of slowdown by offered load, with each step as the mean of the repeats."""
        loads = self.steps["load"]
        step_numbers = loads.groupby(self.steps["group"]).rank()
        steps = self.steps.assign(percent=100 * loads.groupby(step_numbers).transform("mean"))
        return Chart(
            self.title,
            f"Offered load (% of {Rate(self.capacity_bps)})",
            "Response time / unloaded response time",
            [
                Series.from_rows("mean", steps, "percent", "slowdown"),
                Series.from_rows(
                    "ideal sharing", steps, "percent", "ideal_slowdown", computed=True
                ),
                Series.from_rows("p99", steps, "percent", "p99_slowdown"),
            ],
            levels={"limit": self.factor},
        )

    def _to_rate(self, load: float) -> Rate:
        return Rate(load * self.capacity_bps)


def _format_case(arrivals: str, label: str) -> str:
    """Name the process `arrivals`, followed by the other settings in `label`."""
    process = "Poisson" if arrivals == "poisson" else arrivals
    settings = [setting for setting in label.split(", ") if setting and "arrivals" not in setting]
    return ", ".join([f"{process} arrivals", *settings])


def _compute_steady_state_threshold(trials: pd.DataFrame) -> float:
    first_trial = trials.iloc[0]
    threshold = float(first_trial["goodput_bps"] / first_trial["capacity_bps"])
    if first_trial["arrivals"] == "poisson":
        width = trials["transfers_to_fill"].mean()
        threshold *= compute_poisson_threshold(first_trial["factor"], width)
    return threshold
