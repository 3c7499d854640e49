"""The time, memory and report size of `testbed analyze`, on a generated fabric and on dumps.

usage: python benchmarks/analyze.py [--seed N] [--write FILE] [DUMP ...]
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from testbed.cli.output import print_table
from topologies.exporters.yaml_graph import FORMATS
from topologies.sources import load

ADAPTER_COUNT = 4000
LEAF_COUNT, SPINE_COUNT, CORE_COUNT = 800, 450, 150
POD_COUNT = 50
MISSING_CABLE_FRACTION, SLOW_CABLE_FRACTION = 0.05, 0.005
CHAINED_LEAF_COUNT, SHORTCUT_COUNT = 40, 200


def generate_dump(seed: int) -> str:
    """Return the dump of an irregular fabric of 4,000 adapters and 1,400 switches, from `seed`.

    It has three levels in pods, uneven racks, missing and slow cables, leaves that hang off other
    leaves, and cables between random switches.
    """
    rng = random.Random(seed)
    leaves, spines, cores = (
        [f"{prefix}{index}" for index in range(count)]
        for prefix, count in (("leaf", LEAF_COUNT), ("spine", SPINE_COUNT), ("core", CORE_COUNT))
    )
    chained, attached = leaves[:CHAINED_LEAF_COUNT], leaves[CHAINED_LEAF_COUNT:]
    cables = [[leaf, rng.choice(attached)] for leaf in chained]
    cables += [
        [leaf, spine]
        for index, leaf in enumerate(attached)
        for spine in spines[index % POD_COUNT :: POD_COUNT]
        if rng.random() > MISSING_CABLE_FRACTION
    ]
    cables += [[spine, core] for spine in spines for core in rng.sample(cores, rng.randint(4, 8))]
    cables += [rng.sample(attached + spines, 2) for _ in range(SHORTCUT_COUNT)]
    host_leaves = leaves + rng.choices(leaves, k=ADAPTER_COUNT - LEAF_COUNT)
    graph = {
        "rate": "100Gbit",
        "switches": leaves + spines + cores,
        "metal": [
            {"name": f"n{index}", "switch": [leaf]}
            for index, leaf in enumerate(sorted(host_leaves))
        ],
        "links": [
            {"ends": ends, "rate": "25Gbit" if rng.random() < SLOW_CABLE_FRACTION else "100Gbit"}
            for ends in cables
        ],
    }
    return FORMATS["ibnetdiscover"](load(graph))


def measure_command(dump: Path, output_directory: Path) -> dict[str, str]:
    """Run `analyze` on `dump`, and return what it took."""
    command = [sys.executable, "-m", "testbed", "analyze", str(dump), f"--out={output_directory}"]
    start_s = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    elapsed_s = time.monotonic() - start_s
    if status:
        sys.exit(f"analyze {dump} exited with {os.waitstatus_to_exitcode(status)}")
    return {
        "fabric": dump.name,
        "elapsed": f"{elapsed_s:.1f} s",
        "cpu": f"{usage.ru_utime + usage.ru_stime:.1f} s",
        "largest process": f"{usage.ru_maxrss * 1024 / 1e6:,.0f} MB",
        "report": f"{(output_directory / 'report.html').stat().st_size / 1e6:.2f} MB",
    }


def main() -> None:
    """Print the measurements for each dump, and for the generated fabric."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dumps", nargs="*", type=Path, metavar="DUMP")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--write", type=Path, help="only write the generated dump to this file")
    args = parser.parse_args()
    if args.write:
        args.write.write_text(generate_dump(args.seed))
        return
    with tempfile.TemporaryDirectory() as directory:
        generated = Path(directory, "irregular.txt")
        generated.write_text(generate_dump(args.seed))
        print_table([
            measure_command(dump, Path(directory, str(index)))
            for index, dump in enumerate([*args.dumps, generated])
        ])  # fmt: skip
    print("Targets for irregular.txt: 60 s, 2,000 MB, and a report of 5 MB.")


if __name__ == "__main__":
    main()
