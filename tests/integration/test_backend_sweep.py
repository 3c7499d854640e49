"""A run that sweeps `backend` reports both back ends."""

import testbed
from testbed.runner.reporting import build_sections


def test_swept_backends_are_reported_side_by_side(tmp_path):
    experiment = {
        "topology": "leaf-spine,spines=1,leaves=1,hosts=3,vms=0",
        "workload": "traffic",
        "repeats": 1,
        "settings": {"pattern": "incast", "senders": 2},
        "matrix": {"backend": ["simulation", "emulation"]},
    }
    section = build_sections(testbed.run(experiment, tmp_path))["traffic"]
    assert [table.title for table in section.tables] == [
        "The emulation and the simulation, side by side",
        "Flows, measured, in the emulation",
        "Flows, computed, in the simulation",
    ]
    assert "makespan_s" in [row["Metric"] for row in section.tables[0].rows]
    assert "Data plane linux in the emulation" in (tmp_path / "report.html").read_text()
