"""The rate error against CPU utilization, from which the validation limits are set."""

from testbed.backends.emulation import capacity
from testbed.backends.emulation.session import open_session
from testbed.cli.output import print_table
from testbed.control.messages import Setup
from testbed.control.scale import Scale
from topologies.units import Rate

LINK_GBPS = (0.25, 0.5, 1, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 8, 12, 16, 24, 32)
CHECK_COLUMNS = ("cpu_busy", "held_up", "rate_shortfall", "counter_error")
MIN_RATE_FRACTION = 0.8
WARM_UP_S = 0.2
"""The first access to a memory page is slow in a VM."""


def main() -> None:
    """Print a row for each link rate, until the slowest flow is below `MIN_RATE_FRACTION`."""
    topology = capacity.load_probe_topology()
    rows = []
    with open_session(Setup(topology, Scale())) as session:
        for gbps in LINK_GBPS:
            capacity.measure_throughput(session, gbps * 1e9, WARM_UP_S)
            result = capacity.measure_throughput(session, gbps * 1e9, 1)
            checks = result.validation.columns
            rate_error = max(0, 1 - result.goodput_ratio / topology.efficiency)
            row = {
                "traffic": Rate(result.offered_bps),
                "slowest flow's error": f"{rate_error:.1%}",
                **{column: f"{checks[column] or 0:.1%}" for column in CHECK_COLUMNS},
                "valid": checks["valid"],
            }
            rows.append(row)
            if result.goodput_ratio < MIN_RATE_FRACTION:
                break
    print_table(rows)


if __name__ == "__main__":
    main()
