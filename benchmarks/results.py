"""The time to store, load and report a run with a million transfers.

The rows are resampled from a short real run, so only the time is meaningful.
"""

import tempfile
import time
from pathlib import Path

import testbed
from analysis.storage import store
from analysis.storage.table_files import TableSet
from testbed.cli.output import print_table
from testbed.runner.reporting import REPORT, write_report

TRANSFER_COUNT = 1_000_000


def main() -> None:
    """Print the elapsed time and the size of the report."""
    experiment = {"workload": "traffic", "settings": {"pattern": "permutation"}, "repeats": 1}
    with tempfile.TemporaryDirectory() as temporary_directory:
        small_run = testbed.run(experiment, Path(temporary_directory, "small"))
        transfers = small_run.transfers.sample(TRANSFER_COUNT, replace=True, random_state=1)
        tables = small_run.tables | {"transfers": transfers}
        output_directory = Path(temporary_directory, "large")
        output_directory.mkdir()

        start_s = time.monotonic()
        store.write_manifest(output_directory, small_run.manifest)
        store.add_groups(output_directory, [TableSet(small_run.trials, tables)])
        store.merge_pending_groups(output_directory)
        results = store.load(output_directory)
        write_report(output_directory, results)
        elapsed_s = time.monotonic() - start_s
        report_bytes = (output_directory / REPORT).stat().st_size
    rows = [
        {
            "benchmark": f"store, load and report {len(results.transfers):,} transfers",
            "measured": f"{elapsed_s:.1f} s",
            "target": "30 s",
        },
        {"benchmark": "report size", "measured": f"{report_bytes / 1e6:.2f} MB", "target": "5 MB"},
    ]
    print_table(rows)


if __name__ == "__main__":
    main()
