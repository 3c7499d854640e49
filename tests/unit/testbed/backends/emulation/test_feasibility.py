import resource

import pytest

from testbed.backends.emulation.checks.feasibility import check_feasible
from testbed.backends.emulation.setups import resolve_group_setup
from testbed.runner.planning import plan_experiment
from topologies.errors import InputError


@pytest.fixture
def check_flows(tmp_path):
    """Return a function that checks flows of `(bytes, start_s)`, and returns their scale."""

    def check(flows, **keys):
        path = tmp_path / "flows.csv"
        path.write_text("src,dst,bytes,start_s\n" + "".join(f"n1,n2,{b},{s}\n" for b, s in flows))
        experiment = {
            "topology": "leaf-spine,spines=1,leaves=1,hosts=2,vms=0",
            "workload": "traffic",
            "settings": {"pattern": "csv", "file": str(path)},
        }
        group = plan_experiment(experiment | keys, lambda spec: spec).groups[0]
        scale = resolve_group_setup(group).scale
        check_feasible(group, scale)
        return scale

    return check


def test_scale_resolves_smallest_flow_even_if_it_has_few_of_the_bytes(check_flows):
    scale = check_flows([(10**9, 0), (10**6, 0.01)])
    assert 8e6 / 54.5e9 * scale.time_dilation >= 40 * scale.step_s


def test_long_emulation_is_refused_unless_scale_is_fixed(check_flows):
    flows = [(10**10, 0), (10**5, 0.01)]
    with pytest.raises(InputError, match=r"of 100 kB.*--backend simulation"):
        check_flows(flows)
    assert check_flows(flows, scale=50).rate == 50


def test_only_concurrent_flows_count_against_descriptor_limit(check_flows, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (256, 256))
    check_flows([(10**6, second) for second in range(600)])
    with pytest.raises(InputError, match=r"600 transfers would run at once.*ulimit -Hn"):
        check_flows([(10**6, index * 1e-8) for index in range(600)])
