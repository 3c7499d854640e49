"""Start-up time, teardown time and throughput, compared with stock Mininet in the same run.

Usage: python benchmarks/side_by_side.py [linux] [ovs] [traffic]

Requires root, and Debian's `mininet` package for `mnexec`.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from testbed.backends.emulation import capacity
from testbed.backends.emulation.session import open_session
from testbed.cli.output import print_table
from testbed.control.messages import Setup
from testbed.control.scale import Scale
from testbed.ovs.datapath import has_kernel_datapath
from topologies.model import Topology
from topologies.routing import routes
from topologies.sources import load

K8_TOPOLOGY = "fat-tree,k=8,vms=0,rate=1Gbit"
LINK_MBPS = (*range(100, 1000, 100), 1000, 1250, 1500, *range(2000, 8001, 500))
MIN_TESTBED_MBPS = 1000
MIN_RATE_FRACTIONS = (0.95, 0.9)
WARM_UP_S = 0.2
"""The first access to a memory page is slow in a VM."""
NAMESPACE_CLEANUP_S = 3
"""The kernel frees namespaces after their owner exits. That must not slow the next start."""
NAMESPACE_SETUP_SCRIPT = """
mount -t tmpfs run /run; mount -t sysfs sys /sys; ip link set lo up
if [ -n "$1" ]; then
  mkdir /run/openvswitch; ovsdb-tool create /run/openvswitch/db
  ovsdb-server /run/openvswitch/db --remote=punix:/run/openvswitch/db.sock --detach
  ovs-vsctl --no-wait init; ovs-vswitchd --detach
fi >/dev/null 2>&1
shift; echo; exec "$@"
"""


class StockResult(NamedTuple):
    """The measurements of one run of `stock.py`."""

    up_s: float
    down_s: float
    rate_fractions: dict[int, float]
    """The slowest flow's goodput as a fraction of the link rate, by link rate in Mbit/s."""


def measure_stock(
    topology: Topology, datapath: str = "", probe_mbps: Sequence[int] = ()
) -> StockResult:
    """Build `topology` on stock Mininet, and measure throughput at each rate in `probe_mbps`.

    `datapath` selects Open vSwitch, whose daemons start before the timing does.
    """
    fabric = {
        "switches": topology.list_names("switch"),
        "hosts": {name: topology.node(name).ip for name in topology.workers},
        "links": [(link.a, link.a_port, link.b, link.b_port) for link in topology.links],
        "tables": routes(topology).tables,
        "pairs": capacity.list_cross_pod_pairs(topology),
        "initial_mbps": 99 if probe_mbps else 1000,
        "mtu": topology.mtu,
        "datapath": datapath,
        "probe_mbps": list(probe_mbps),
    }
    script = [sys.executable, str(Path(__file__).with_name("stock.py"))]
    unshare = ["unshare", "-mnpf", "--mount-proc", "--kill-child"]
    argv = ["timeout", "600", *unshare, "sh", "-ec", NAMESPACE_SETUP_SCRIPT, "-", datapath, *script]
    with subprocess.Popen(
        argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        assert process.stdin and process.stdout
        process.stdout.readline()  # the namespace setup is complete
        start_s = time.monotonic()
        json.dump(fabric, process.stdin)
        process.stdin.close()
        up_s = json.loads(process.stdout.readline()) - start_s
        goodputs_bps = json.loads(process.stdout.readline())
        start_s = time.monotonic()
    down_s = time.monotonic() - start_s
    time.sleep(NAMESPACE_CLEANUP_S)
    fractions = {int(mbps): bps / int(mbps) / 1e6 for mbps, bps in goodputs_bps.items()}
    return StockResult(up_s, down_s, fractions)


def measure_command(*arguments: str) -> float:
    """Return the seconds that `testbed` takes with `arguments`."""
    argv = [sys.executable, "-m", "testbed", *arguments, "--name", f"benchmark-{os.getpid()}"]
    start_s = time.monotonic()
    subprocess.run(argv, check=True, capture_output=True, timeout=300)
    return time.monotonic() - start_s


def measure_up_and_down(switch: str, repeat_count: int) -> tuple[float, float]:
    """Return the median seconds of `up` and of `down` with `switch`, over `repeat_count` cycles."""
    up_times_s, down_times_s = [], []
    for _ in range(repeat_count):
        up_times_s.append(measure_command("up", K8_TOPOLOGY, "--switch", switch))
        down_times_s.append(measure_command("down"))
        time.sleep(NAMESPACE_CLEANUP_S)
    return median(up_times_s), median(down_times_s)


def measure_rate_fractions(topology: Topology) -> dict[int, float]:
    """Return testbed's equivalent of `StockResult.rate_fractions` on `topology`, if valid."""
    fractions = {}
    with open_session(Setup(topology, Scale())) as session:
        for mbps in LINK_MBPS:
            if mbps < MIN_TESTBED_MBPS:
                continue
            capacity.measure_throughput(session, mbps * 1e6, WARM_UP_S)
            result = capacity.measure_throughput(session, mbps * 1e6, 3)
            if result.goodput_ratio < min(MIN_RATE_FRACTIONS):
                break
            if not result.validation.reasons:
                fractions[mbps] = result.goodput_ratio
    return fractions


def compute_max_gbps(rate_fractions: dict[int, float], min_fraction: float) -> float:
    """Return the total traffic at the highest rate in `rate_fractions` that has `min_fraction`."""
    max_mbps = max(mbps for mbps, fraction in rate_fractions.items() if fraction >= min_fraction)
    return capacity.FLOW_COUNT / 1000 * max_mbps


def build_row(
    benchmark: str, stock_value: float, testbed_value: float, unit: str, target: int
) -> dict[str, object]:
    """Return the row for `benchmark`: both values in `unit`, the speedup, and its `target`."""
    speedup = stock_value / testbed_value if unit == "s" else testbed_value / stock_value
    return {
        "benchmark": benchmark,
        "stock": f"{stock_value:.3g} {unit}",
        "testbed": f"{testbed_value:.3g} {unit}",
        "speedup": f"{speedup:.1f}",
        "target": target,
    }


def compare_linux_startup() -> Iterator[dict[str, object]]:
    """Yield rows for `up` and `down` with Linux routers."""
    stock = measure_stock(load(K8_TOPOLOGY))
    up_s, down_s = measure_up_and_down("linux", 5)
    yield build_row("k=8 up", stock.up_s, up_s, "s", 8)
    yield build_row("k=8 up and down", stock.up_s + stock.down_s, up_s + down_s, "s", 30)


def compare_ovs_startup() -> Iterator[dict[str, object]]:
    """Yield a row for `up` and `down` with Open vSwitch."""
    stock = measure_stock(load(K8_TOPOLOGY), "kernel" if has_kernel_datapath() else "user")
    cycle_s = sum(measure_up_and_down("ovs", 3))
    yield build_row("k=8 up and down, Open vSwitch", stock.up_s + stock.down_s, cycle_s, "s", 4)


def compare_throughput() -> Iterator[dict[str, object]]:
    """Yield the maximum traffic at which the slowest of 16 flows gets a fraction of its link."""
    topology = capacity.load_probe_topology()
    testbed_fractions = measure_rate_fractions(topology)
    probe_mbps = [mbps for mbps in LINK_MBPS if mbps <= max(testbed_fractions)]
    stock_fractions = measure_stock(topology, probe_mbps=probe_mbps).rate_fractions
    percentages = {mbps: f"{fraction:.1%}" for mbps, fraction in stock_fractions.items()}
    print("stock's slowest flow:", percentages)
    for min_fraction in MIN_RATE_FRACTIONS:
        stock_gbps = compute_max_gbps(stock_fractions, min_fraction)
        testbed_gbps = compute_max_gbps(testbed_fractions, min_fraction)
        benchmark = f"traffic at {min_fraction:.0%} of link rate"
        yield build_row(benchmark, stock_gbps, testbed_gbps, "Gbit/s", 4)


COMPARISONS = {
    "linux": compare_linux_startup,
    "ovs": compare_ovs_startup,
    "traffic": compare_throughput,
}


def main() -> None:
    """Print the rows of each comparison on the command line, or of all comparisons."""
    print_table([row for name in sys.argv[1:] or COMPARISONS for row in COMPARISONS[name]()])


if __name__ == "__main__":
    main()
