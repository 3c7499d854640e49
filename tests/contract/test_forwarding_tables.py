"""Both back ends forward by loaded tables, and name their faults."""

import testbed
from tests.support.forwarding import format_tables, write_fabric
from topologies.units import Size
from workloads.workload import Demand, Outcome, Plan, Trial, Workload


class SingleTransfer(Workload, frozen=True, kw_only=True):
    """Sends from `src` to `dst`, and does not look for a route while it plans."""

    src: str
    dst: str

    def plan(self, topology, seed):
        async def run(lab):
            await lab.transfer(self.src, self.dst, 1e6, "test")
            return Outcome({})

        return Plan([Trial({}, run)], Demand(8e9, 8e9, Size(1e6)))


def test_bytes_cross_the_ports_of_the_tables(run_flows, tmp_path):
    results = run_flows(("a1", "b2", 10**8, 0), topology=write_fabric(tmp_path))
    sent_bytes = results.counters.groupby(["node", "port"], observed=True)["tx_bytes"].max()
    expected = {("a1", "ib0"), ("a", "port6"), ("s2", "port4"), ("x", "port2"), ("b", "port2")}
    assert set(sent_bytes[sent_bytes > 10**7].index) == expected  # acknowledgements are fewer


def test_transfer_fails_with_the_name_of_the_fault(backend, tmp_path):
    experiment = {
        "topology": write_fabric(tmp_path, format_tables({("x", "b2"): 1})),
        "backend": backend,
        "workload": "tests.contract.test_forwarding_tables:SingleTransfer",
        "repeats": 1,
        "matrix": {"src": ["a1"], "dst": ["b2"]},
    }
    reason = testbed.run(experiment, tmp_path / "results").trials["reason"].item()
    assert "switch s2 sends LID 10 (0x000a, b2) into the loop s2 > x > s2" in reason
