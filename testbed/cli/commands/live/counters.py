"""Show the counters of every port, accumulated since `testbed up`.

Byte counts are the bytes on the emulated port, headers included. `rate_bps` is the link rate before
scaling.
"""

import sys
import time
from argparse import ArgumentParser, Namespace
from typing import NoReturn

from testbed.cli.options import add_name_option
from testbed.cli.output import print_csv, print_json, print_table
from testbed.client import Client
from testbed.control.counters import CounterRow, UtilizationMeter
from topologies.units import Rate

WATCH_INTERVAL_S = 1
CLEAR_SCREEN = "\033[H\033[J"


def configure(parser: ArgumentParser) -> None:
    """Add this command's arguments to `parser`."""
    format_group = parser.add_mutually_exclusive_group()
    format_group.add_argument("--csv", action="store_true", help="print CSV")
    format_group.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "--watch",
        action="store_true",
        help="repeat every second until Ctrl-C, with each port's utilization in the column `use`;"
        " the table lists only active ports, busiest first",
    )
    add_name_option(parser)


def main(args: Namespace) -> int:
    """Print the counters of the testbed `args.name`, and return the exit status."""
    client = Client(args.name)
    if args.watch:
        _watch_counters(client, args)
    rows = client.read_counter_rows()
    if args.json:
        print_json(rows)
    elif args.csv:
        print_csv(rows)
    else:
        print_table([_format_row(row) for row in rows])
    return 0


def _watch_counters(client: Client, args: Namespace) -> NoReturn:
    scale, initial_rows = client.get_setup().scale, client.read_counter_rows()
    start_time, previous_s = time.monotonic(), 0.0
    meter = UtilizationMeter(initial_rows, scale)
    while True:
        time.sleep(WATCH_INTERVAL_S)
        rows, elapsed_s = client.read_counter_rows(), time.monotonic() - start_time
        utilizations = meter.add_sample(rows, elapsed_s - previous_s)
        samples = list(zip(rows, utilizations, strict=True))
        records = [
            {"time_s": round(elapsed_s, 3), **row, "use": round(utilization, 4)}
            for row, utilization in samples
        ]
        if args.json:
            print_json(records)
        elif args.csv:
            print_csv(records, header=previous_s == 0)
        else:
            _print_active_ports(samples)
        sys.stdout.flush()
        previous_s = elapsed_s


def _print_active_ports(samples: list[tuple[CounterRow, float]]) -> None:
    """Print the rows of `samples` whose utilization is above zero, in descending order."""
    active = [(row, utilization) for row, utilization in samples if utilization]
    active.sort(key=lambda sample: sample[1], reverse=True)
    if sys.stdout.isatty():
        print(CLEAR_SCREEN, end="")
    print(f"{len(active)} of {len(samples)} ports are active")
    print_table([_format_row(row) | {"use": f"{utilization:.0%}"} for row, utilization in active])


def _format_row(row: CounterRow) -> CounterRow:
    labels = {key: row[key] for key in ("node", "port", "peer", "tier")}
    counts = {key: row[key] for key in ("tx_bytes", "rx_bytes", "drops", "queued_bytes")}
    return labels | {"rate": str(Rate(row["rate_bps"] or 0))} | counts
