"""The `hadoop-virt` workload, from its settings to its report section."""

import re

import pytest

from analysis.report import plots
from tests.support.helpers import get_public_data, plan_matrix, simulate_parts
from tests.support.paths import PROJECT_ROOT
from topologies.errors import InputError
from workloads.hadoop.virt.comparison import compare_policies
from workloads.hadoop.virt.configuration_gain import compare_configurations
from workloads.hadoop.virt.workload import HadoopVirt

SMALL_TOPOLOGY = "leaf-spine,spines=1,leaves=1,hosts=4,vms=2,loopback=109Gbit"


def run_comparison(**settings):
    return simulate_parts("hadoop-job", **{"topology": SMALL_TOPOLOGY, "repeats": 1} | settings)[
        "hadoop-virt"
    ]


def get_baseline_jobs(part):
    jobs = part.table("hadoop_jobs")
    jobs = jobs[jobs["trial"] == 1]
    return jobs.assign(end_s=jobs["submit_s"] + jobs["job_s"])


@pytest.mark.parametrize(
    ("mode", "maps", "reduces"), [("default", 96, 48), ("distributed", 48, 24)]
)
def test_default_task_counts_match_the_paper(mode, maps, reduces):
    group = plan_matrix("hadoop-job", mode=mode, job="self-join").groups[0]
    (entry,) = group.plan.trials[0].run.args[0]
    assert (entry.job.maps, entry.job.reduces, entry.input_bytes) == (maps, reduces, 30e9)


def test_every_preset_part_has_a_report_section():
    parts = simulate_parts("hadoop-virt", topology=SMALL_TOPOLOGY, repeats=2, maps=4, reduces=2)
    sections = {name: HadoopVirt.findings(part) for name, part in parts.items()}
    published_gains = [
        row["The paper's gain"] for row in sections["distributed-mode"].tables[0].rows
    ]
    assert published_gains == ["35.5%", "34.7%", "52.6%", "30.5%", "55.7%"]
    assert "Its parts: scheduler wait" in sections["delay-scheduling"].sentences[0]
    assert list(sections["compute-rate"].figures[0].series[0].x) == [1, 10, 100]
    assert len(sections["ablation"].tables[0].rows) == 4
    assert plots.render_figure(sections["ablation"].figures[-1], "svg")
    for row in sections["distributed-mode"].tables[-1].rows:
        assert row["Baseline, by transfers"] == row["Baseline, by counters"]


def test_gain_is_saved_fraction_of_baseline_time():
    part = run_comparison(mode="distributed", job="dfsio-read", maps=16)
    baseline_s, host_aware_s = part.trials["job_s"]
    assert host_aware_s < 0.8 * baseline_s
    assert (
        f"a gain of {1 - host_aware_s / baseline_s:+.1%}" in HadoopVirt.findings(part).sentences[0]
    )


def test_parts_of_the_gain_sum_to_it():
    (comparison,) = compare_policies(run_comparison(mode="distributed", maps=16, repeats=3))
    parts = comparison.split_gain()
    assert sum(parts.values()) == pytest.approx(comparison.estimate_gain("job_s").mean)
    assert parts["scheduler wait"] > 0.1 and parts["computing"] == pytest.approx(0, abs=1e-6)


def test_configuration_gain_and_policy_gain_share_their_reference():
    part = run_comparison(mode="distributed", maps=16, locality_delay=[0, 40])
    job_s = part.trials.set_index(["locality_delay", "policy"])["job_s"]
    reference_s = job_s[40, "baseline"]
    (gain,) = compare_configurations(part, compare_policies(part))
    assert gain.reference_setting == "locality_delay 40"
    assert gain.configuration_gain.mean == pytest.approx(1 - job_s[0, "baseline"] / reference_s)
    total_gain = gain.configuration_gain.mean + gain.policy_gain.mean
    assert total_gain == pytest.approx(1 - job_s[0, "hadoop-virt"] / reference_s)


def test_gain_map_marks_where_the_published_gain_is_reached():
    sweeps = {"compute_speed": [0.01, 100], "loopback": [1, 3]}
    part = run_comparison(mode="distributed", job="wordcount", maps=24, **sweeps)
    section = HadoopVirt.findings(part)
    (heatmap,) = section.figures
    job_s = part.trials.set_index(["compute_speed", "loopback", "policy"])["job_s"]
    expected = 100 * (1 - job_s[100, 3, "hadoop-virt"] / job_s[100, 3, "baseline"])
    assert heatmap.cells.loc["loopback 3", "100"] == pytest.approx(expected)
    assert heatmap.labels.map(lambda label: "*" in label).to_numpy().tolist() == [[False, True]] * 2
    assert "reaches the paper's 35.5% at 2 of 4 points" in section.sentences[0]


@pytest.mark.parametrize(
    ("job", "task_s"), [("teragen", 256 / 21), ("terasort", 256 / 9.3 + 256 / 18.5)]
)
def test_measured_compute_rates(job, task_s):
    part = run_comparison(job=job, maps=1, reduces=1, compute_rates="measured")
    assert part.trials["path_computing_s"][0] == pytest.approx(task_s)


@pytest.mark.parametrize("preset", ["hadoop-virt", "hadoop-virt-full"])
@pytest.mark.parametrize("topology", ["default", "fat-tree,k=4,vms=0", "fat-tree,k=4,vms=3"])
def test_presets_accept_other_topologies(preset, topology):
    assert plan_matrix(preset, topology=topology, repeats=1).groups


@pytest.mark.parametrize("scope", ["cluster", "job"])
@pytest.mark.parametrize("setting", ["job_start", "task_start"])
def test_startup_time_extends_the_job_time(setting, scope):
    def measure_job_time(startup_s):
        profile = {"name": "write", "reads_input": False, "shuffle": 0}
        settings = {"job_start": 0, "task_start": 0}
        (profile if scope == "job" else settings)[setting] = startup_s
        return run_comparison(job=profile, maps=1, **settings).trials["job_s"][0]

    assert 10 - 1e-6 <= measure_job_time(10) - measure_job_time(0) <= 10.5


def test_chained_and_concurrent_jobs():
    profile = {"name": "halve", "shuffle": 0, "output": 0.5, "map_rate": "1GB/s"}
    jobs = get_baseline_jobs(run_comparison(jobs=[
        {"job": "teragen", "size": "2GB"},
        {"job": profile, "reads": "teragen", "iterations": 2},
        {"job": "wordcount", "size": "1GB", "at": "1s"},
    ]))  # fmt: skip
    assert list(jobs["name"]) == ["teragen", "halve", "halve", "wordcount"]
    assert list(jobs["submit_s"]) == pytest.approx([0, *jobs["end_s"][:2], 1])
    assert list(jobs.filter(like="locality_bytes").sum(axis=1))[:3] == [6e9, 5e9, 2.5e9]


def test_trace_range_is_replayed_at_its_submit_times(tmp_path):
    lines = ["a 5 5 9 9 9 /x", "b 100 95 600000000 2000 30 /y", "c 130 30 0 0 0 /z"]
    lines += ["d 131 1 1000 0 50 /y", "e 200 69 9 9 9 /x"]
    (tmp_path / "trace.tsv").write_text("\n".join(lines))
    part = run_comparison(trace=tmp_path / "trace.tsv", trace_start="90s", trace_end="200s")
    jobs = get_baseline_jobs(part)
    assert dict(zip(jobs["name"], jobs["submit_s"], strict=True)) == {"b": 10, "c": 40, "d": 41}
    assert list(jobs.filter(like="locality_bytes").sum(axis=1)) == [600_002_090, 0, 1150]
    assert HadoopVirt.findings(part).sentences[0].startswith("trace.tsv: ")


def test_facebook_trace_transfers_its_bytes():
    part = run_comparison(
        trace=get_public_data("swim/FB-2009_samples_24_times_1hr_0_first50jobs.tsv")
    )
    assert list(part.trials["job_count"]) == [50, 50]
    assert (
        get_baseline_jobs(part).filter(like="locality_bytes").sum().sum()
        > 16208585408 + 19133284339
    )


def test_documented_policy_keeps_replicas_in_one_rack(tmp_path, monkeypatch):
    page = (PROJECT_ROOT / "docs" / "hadoop.md").read_text()
    (tmp_path / "mine.py").write_text(re.search(r"```python\n(# mine.py.*?)```", page, re.S)[1])
    monkeypatch.syspath_prepend(tmp_path)
    part = run_comparison(topology="default", job="teragen", compare="mine:OneRack", replication=2)
    assert [bool(size) for size in part.trials["off_rack_locality_bytes"]] == [True, False]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"topology": "leaf-spine,spines=1,leaves=1,hosts=2,vms=4"}, "needs 3 hosts"),
        ({"datanodes": []}, "no DataNodes"),
        ({"job": "sotr"}, "did you mean 'sort'"),
        ({"job": "sort", "trace": "x.tsv"}, "`job` conflicts with `trace`"),
        ({"trace": "missing.tsv"}, "missing.tsv: cannot read the file"),
        ({"trace_end": "1h"}, "need a `trace`"),
        ({"compare": "baseline"}, "needs a policy"),
        ({"job": {"name": "own"}, "compute_rates": "measured"}, "needs a built-in `job`"),
        ({"size": "10PB"}, "the limit is"),
        (
            {"job": {"name": "grow", "output": 1000}, "iterations": 200},
            "grow: job size .* exceeds the limit",
        ),
        ({"jobs": [{"job": "sort", "reads": "gen"}]}, "unknown earlier job 'gen'"),
        ({"job": "dfsio-read", "iterations": 2}, "writes nothing"),
        ({"job": "teragen", "iterations": 2}, "reads no input"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        plan_matrix("hadoop-job", **settings)
