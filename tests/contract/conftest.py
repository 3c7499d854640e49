"""Each test runs on both back ends. The emulation needs root, or user namespaces."""

import pytest

import testbed
from testbed.backends.emulation.validation import LIMITS

TOPOLOGY = "leaf-spine,spines=1,leaves=2,hosts=2,vms=2,rate=8Gbit,loopback=16Gbit,latency=0"
TOLERANCES = {"simulation": 1e-6, "emulation": 0.06}


@pytest.fixture(autouse=True)
def ignore_cpu_load(monkeypatch):
    """`cpu_busy` counts other programs too. A trial that they delay still fails the other checks."""
    monkeypatch.setitem(LIMITS, "cpu_busy", 1.0)


@pytest.fixture(params=TOLERANCES)
def backend(request):
    return request.param


@pytest.fixture
def tolerance(backend):
    """The relative tolerance of a time on `backend`."""
    return TOLERANCES[backend]


@pytest.fixture
def run_flows(backend, tmp_path):
    """Return a function that runs one valid trial of flows, each `(src, dst, bytes, start_s)`.

    Its keyword arguments are those of `--set`, and `topology_keys` override those of `TOPOLOGY`.
    """

    def run(*flows, topology=TOPOLOGY, topology_keys=None, **settings):
        flow_table = tmp_path / "flows.csv"
        rows = [("src", "dst", "bytes", "start_s"), *flows]
        flow_table.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
        experiment = {
            "topology": topology,
            "backend": backend,
            "repeats": 1,
            "workload": "traffic",
            "settings": {"pattern": "csv", "file": str(flow_table)},
        }
        settings |= {f"topology.{key}": value for key, value in (topology_keys or {}).items()}
        results = testbed.run(experiment, tmp_path / "results", settings)
        assert results.trials["valid"].item(), results.trials["reason"].item()
        return results

    return run
