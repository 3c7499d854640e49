"""The report section of the `replay` workload."""

from collections.abc import Iterator

import pandas as pd

from analysis.findings import Section, Table
from analysis.results import Part
from topologies.units import Duration, Rate, Size, format_count
from workloads.replay.race.claims import check_claims, format_replay_wins
from workloads.replay.race.figures import build_figures
from workloads.replay.race.summary import RaceSummary, estimate_sustained_rate
from workloads.replay.report_helpers import (
    JOB_TIME_LABELS,
    PLATFORM_LABELS,
    PLATFORM_METHOD,
    append_case_to_titles,
    describe_byte_error,
    format_case_sentence,
    format_curve_name,
    format_number,
)

METHOD = (
    *PLATFORM_METHOD,
    "Each class is run with its typical curve. For each repeat one seeded stream of jobs is drawn"
    " from it, and both platforms run a prefix of that stream: Hadoop a number of jobs, and Replay as"
    " many windows. A default step in which no queue can form runs a third of them. Of several"
    " candidates, the stream is the one whose transfer"
    " count is nearest the expected count, so that a short step has the break-even of an infinite"
    " stream. Replay's traffic does not depend on r, so it has one ramp for all r.",
    "The sustained rate is the threshold of the contention experiment: the highest job rate at which"
    " the mean response time stays within the factor of the unloaded one, up to the throughput of the"
    " overloaded steps. That response time excludes the batch wait and the job's computation. The rate"
    " is interpolated between the two steps that bracket it, unless they are more than a quarter of the"
    " capacity apart. No platform wins where the two brackets overlap. The model's rate is the one that"
    " saturates the lines, or Replay's cores.",
)
EMULATION_CAVEAT = (
    "Passing a circuit from one transfer to the next adds a short delay in the emulator, which costs"
    " Replay a few percent at most."
)


def build_section(part: Part) -> Section:
    """Report which platform sustains more jobs, for each case of `part`."""
    sentences, figures, tables = [], [], []
    for case_label, trials in part.split_by_case("r", "hotspots"):
        summary = RaceSummary(trials)
        sentences += [format_case_sentence(text, case_label) for text in _iter_sentences(summary)]
        figures += append_case_to_titles(build_figures(summary), case_label)
        tables += append_case_to_titles(_build_tables(summary), case_label)
    method = (*METHOD, EMULATION_CAVEAT) if part.provenance == "measured" else METHOD
    return Section("Replay against Hadoop, on the network", sentences, figures, tables, method)


def describe_winner(summary: RaceSummary, curve_name: str) -> str:
    """Return a clause on which platform wins at which r in `summary`, for `curve_name`."""
    verdicts = summary.verdicts.T[curve_name]
    hadoop_r, replay_r, undecided_r = (
        list(verdicts.index[verdicts == verdict]) for verdict in ("hadoop", "replay", "undecided")
    )
    if not (hadoop_r or replay_r):
        return "no winner was found, because the trials do not separate the platforms' rates"
    if not (hadoop_r and replay_r):
        winner = "Hadoop" if hadoop_r else "Replay"
        clause = f"{winner} wins at every r {'that is decided' if undecided_r else 'tested'}"
    elif max(hadoop_r) < min(replay_r):
        clause = f"Hadoop wins up to r = {max(hadoop_r):g}, and Replay from r = {min(replay_r):g}"
    else:
        clause = (
            f"Hadoop wins at {_format_r_values(hadoop_r)}, and Replay at"
            f" {_format_r_values(replay_r)}"
        )
    if undecided_r:
        clause += f"; the winner is undecided at {_format_r_values(undecided_r)}"
    return clause


def _format_r_values(r_values: list[float]) -> str:
    return "r = " + " and ".join(f"{r:g}" for r in r_values)


def _iter_sentences(summary: RaceSummary) -> Iterator[str]:
    for name, hotness, break_even in summary.curves.itertuples():
        crossing = ""
        if crossing_r := summary.estimate_break_even(name):
            crossing = (
                f" In the trials they cross at a {summary.provenance} r of"
                f" {crossing_r.text('{:.2f}')}."
            )
        yield (
            f"{format_curve_name(name)}, where the hottest 5% of shards receive {hotness:.0%} of the"
            f" jobs: {describe_winner(summary, name)}.{crossing} The model's break-even is"
            f" {format_number(break_even)} (computed)."
        )
    yield from _iter_caveats(summary)
    first_trial = summary.trials.iloc[0]
    if summary.paper_verdicts:
        yield (
            f"At the paper's values of r, with windows of {format_count(first_trial['window'], 'job')},"
            f" Replay sustains more jobs in {format_replay_wins(summary.paper_verdicts)}"
            f" ({summary.provenance}). The paper says that it wins in all."
        )
    line_rate = Rate(first_trial["capacity_bps"] / first_trial["lines"])
    yield (
        f"The client is attached to {first_trial['closest_switch']} with {first_trial['lines']:g} x"
        f" {line_rate}. {describe_byte_error(summary.trials)}"
    )


def _iter_caveats(summary: RaceSummary) -> Iterator[str]:
    if (summary.replay_ramps["model_limit"] == "cores").any():
        yield "Replay's cores saturate before the client's lines, which the break-even ignores."
    busier_ports = summary.steps["fuller_port"].dropna()
    if not busier_ports.empty:
        yield (
            f"In {len(busier_ports)} of {len(summary.steps)} steps another port had a higher"
            f" utilization than the client's lines, most often {busier_ports.mode()[0]}"
            f" ({summary.provenance}). The model counts only the lines."
        )
    if summary.trials["arrivals"].iloc[0] == "poisson":
        yield (
            "Random arrivals queue before a line is saturated. Windows smooth them, and Replay's limit"
            " is a multiple of a longer unloaded response time, so it can win below the break-even."
        )
    if missing_count := int(summary.ramps["sustained_hz"].isna().sum()):
        yield (
            f"In {missing_count} of {len(summary.ramps)} ramps the steps do not resolve the sustained"
            " rate, so only its bracket is known: add `loads` there."
        )


def _build_tables(summary: RaceSummary) -> list[Table]:
    rate_rows, time_rows = [], []
    last_steps = summary.last_uncontended_steps
    by_configuration = summary.steps.groupby(["hotspots", "platform", "r"], dropna=False)
    for (curve_name, platform, r), steps in by_configuration:
        key_cells = {
            "Hotspots": str(curve_name),
            "Platform": PLATFORM_LABELS[str(platform)],
            "r": "any" if platform == "replay" else f"{r:g}",
        }
        rate_rows.append(key_cells | _format_rate_cells(summary, steps))
        uncontended_steps = last_steps[last_steps["group"].isin(steps["group"])]
        if not uncontended_steps.empty:
            time_rows.append(key_cells | _format_time_cells(uncontended_steps))
    return [
        Table("The paper's claims, on the network", check_claims(summary)),
        Table(
            "The trials and the model",
            rate_rows,
            "Rates are in jobs per second, with 95% intervals over the repeats. A bracket gives the"
            " steps on either side of the sustained rate, up to the throughput, as the mean of the"
            " repeats. Bytes are those of the switch's ports to the client, headers included.",
        ),
        Table("Time per job, at the last step before contention", time_rows, "Means."),
    ]


def _format_rate_cells(summary: RaceSummary, steps: pd.DataFrame) -> dict[str, str]:
    whole_streams = steps.loc[
        steps["jobs"] == steps["jobs"].max(), ["bottleneck_bytes", "model_bytes", "jobs"]
    ]
    counted_bytes, model_bytes, job_count = whole_streams.sum()
    sustained_rate = estimate_sustained_rate(summary.ramps.loc[steps["group"].unique()])
    return {
        f"Sustained, {summary.provenance}": sustained_rate.format_cell(format_number),
        "Bracket": sustained_rate.format_bracket(format_number),
        "Sustained, model": format_number(steps["model_rate_hz"].mean()),
        "Bytes per job, counted": str(Size(counted_bytes / job_count)),
        "Bytes per job, model": str(Size(model_bytes / job_count)),
        "Difference": f"{counted_bytes / model_bytes - 1:+z.2%}",
    }


def _format_time_cells(steps: pd.DataFrame) -> dict[str, str]:
    return {
        "Jobs per second": format_number(steps["job_rate_hz"].mean()),
        **{label: str(Duration(steps[name].mean())) for name, label in JOB_TIME_LABELS.items()},
    }
