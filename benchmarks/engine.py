"""The rate of small transfers, and the CPU cost of sampling counters."""

import asyncio
import time
from pathlib import Path

from testbed.backends.emulation.recording import record_trial
from testbed.backends.emulation.session import open_session
from testbed.cli.output import print_table
from testbed.control.address import get_peer_credentials
from testbed.control.messages import Setup
from testbed.control.scale import Scale
from topologies.sources import load
from workloads.lab import Lab
from workloads.workload import Outcome, Trial

TRANSFER_COUNT = 30_000
TRANSFER_BYTES = 10_000
SENDER_COUNT = 32
SAMPLE_COUNT = 50
SAMPLE_RATE_HZ = 10


async def send_small_transfers(lab: Lab) -> Outcome:
    """Send from `SENDER_COUNT` workers of `lab` concurrently, each to its peers round-robin."""
    workers = lab.topology.workers

    async def run_sender(sender_index: int) -> None:
        for transfer_index in range(TRANSFER_COUNT // SENDER_COUNT):
            offset = 1 + transfer_index % (len(workers) - 1)
            peer = workers[(sender_index + offset) % len(workers)]
            await lab.transfer(workers[sender_index], peer, TRANSFER_BYTES, "benchmark")

    await asyncio.gather(*map(run_sender, range(SENDER_COUNT)))
    return Outcome({})


def measure_transfer_rate() -> float:
    """Return the number of small transfers completed per second."""
    with open_session(Setup(load("fat-tree,k=4,vms=2,rate=1Gbit"), Scale())) as session:
        lab = record_trial(session, Trial({}, send_small_transfers)).lab
    return sum(not transfer.error for transfer in lab.transfers) / lab.duration_s


def read_cpu_seconds(supervisor_pid: int) -> float:
    """Return the total CPU time of the process `supervisor_pid` and of this process."""
    supervisor_ns = int(Path(f"/proc/{supervisor_pid}/schedstat").read_text().split()[0])
    return supervisor_ns / 1e9 + time.process_time()


def measure_sampling_utilization() -> float:
    """Return the fraction of a core that sampling costs, in the supervisor and in this process."""
    with open_session(Setup(load("fat-tree,k=8,vms=0,rate=1Gbit"), Scale())) as session:
        supervisor_pid, _ = get_peer_credentials(session.engines[0].socket)
        start_s, start_cpu_s = time.monotonic(), read_cpu_seconds(supervisor_pid)
        for sample_number in range(1, SAMPLE_COUNT + 1):
            session.client.read_counters(thorough=False)
            time.sleep(max(0, start_s + sample_number / SAMPLE_RATE_HZ - time.monotonic()))
        return (read_cpu_seconds(supervisor_pid) - start_cpu_s) / (time.monotonic() - start_s)


def main() -> None:
    """Print the results of both benchmarks."""
    rows = [
        {
            "benchmark": "transfers of 10 kB per second",
            "measured": f"{measure_transfer_rate():,.0f}",
            "target": "3,000",
        },
        {
            "benchmark": "core utilization, sampling k=8 at 10 Hz",
            "measured": f"{measure_sampling_utilization():.1%}",
            "target": "10%",
        },
    ]
    print_table(rows)


if __name__ == "__main__":
    main()
