"""The back ends, sharing models and data planes that stored trials ran on."""

import pandas as pd

from analysis.results import Part, Results

BACKENDS = ("emulation", "simulation")
BACKEND_DEFAULTS = {"backend": "emulation", "sharing": "max-min"}
"""The values that hold where a manifest or a trial has none, as in results of release 0.1.0."""


def sweeps_backend(part: Part) -> bool:
    """Return whether `part` sweeps the back end. In 0.1.0 a workload's setting could use the name."""
    return "backend" in part.swept and bool(part.trials["backend"].isin(BACKENDS).all())


def fill_backend_defaults(trials: pd.DataFrame) -> pd.DataFrame:
    """Return `trials` with a value in each column of `BACKEND_DEFAULTS`."""
    columns = trials.reindex(columns=list(BACKEND_DEFAULTS)).astype(object)
    other_columns = trials.drop(columns=columns.columns, errors="ignore")
    return pd.concat([other_columns, columns.fillna(BACKEND_DEFAULTS)], axis=1)


def select_network_trials(trials: pd.DataFrame, backend: str) -> pd.DataFrame:
    """Return the `trials` that ran on the links of `backend`, and not those that only compute."""
    trials = fill_backend_defaults(trials)
    has_counters = trials.reindex(columns=["duration_s"])["duration_s"].notna()
    return trials[has_counters & trials["backend"].eq("simulation").eq(backend == "simulation")]


def list_sharing_models(trials: pd.DataFrame) -> list[str]:
    """Return the sharing models of the simulated `trials`, in order of first occurrence."""
    return list(select_network_trials(trials, "simulation")["sharing"].unique())


def describe_backends(trials: pd.DataFrame) -> str:
    """Name the back ends and sharing models of `trials`. Return "" if none used a network."""
    clauses = []
    if len(select_network_trials(trials, "emulation")):
        clauses.append("emulation (measured)")
    if sharing_models := sorted(list_sharing_models(trials)):
        clauses.append(f"simulation with {' and '.join(sharing_models)} sharing (computed)")
    return " and ".join(clauses)


def list_data_planes(results: Results) -> list[str]:
    """Return the values of `switch` for the emulated trials of `results`."""
    experiment = results.manifest["experiment"]
    switch_by_part = {
        part["name"]: part.get("settings", {}).get("switch", experiment["switch"])
        for part in experiment["parts"]
    }
    trials = select_network_trials(results.trials, "emulation").reindex(columns=["part", "switch"])
    switches = trials["switch"].astype(object).fillna(trials["part"].map(switch_by_part))
    return list(switches.unique())
