"""The report's list of inputs, each measured, published or assumed."""

from collections import Counter
from typing import Any, get_args

from analysis.findings import Table
from topologies.calibration.citations import Status

MAX_LISTED_VALUES = 12
STATUSES = get_args(Status)


def summarize_inputs(manifest: dict[str, Any]) -> str:
    """Return a sentence with the number of inputs of each status in `manifest`."""
    if "inputs" not in manifest:
        return (
            "These results do not record where their inputs came from. Treat their rates, times and"
            " job definitions as assumed."
        )
    counts = Counter(entry["status"] for entry in manifest["inputs"])
    parts = [f"{counts[status]:,} {status}" for status in STATUSES if counts[status]]
    return f"Inputs: {', '.join(parts) or 'none'}."


def build_input_tables(manifest: dict[str, Any]) -> list[Table]:
    """Return a table of the inputs in `manifest` for each status."""
    return [
        Table(
            f"{status.capitalize()} inputs",
            [
                _build_row(entry)
                for entry in manifest.get("inputs", ())
                if entry["status"] == status
            ],
        )
        for status in STATUSES
    ]


def _build_row(entry: dict[str, Any]) -> dict[str, str]:
    values = entry["values"]
    text = "; ".join(values[:MAX_LISTED_VALUES])
    if len(values) > MAX_LISTED_VALUES:
        text += f"; and {len(values) - MAX_LISTED_VALUES:,} more"
    return {"Of": entry["scope"], "Input": entry["name"], "Value": text, "Source": entry["source"]}
