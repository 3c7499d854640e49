"""The manual's examples, run unmodified."""

import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

import analysis
import testbed
from tests.support.helpers import plan_matrix
from tests.support.mininet_scripts import run_isolated
from tests.support.paths import PROJECT_ROOT
from topologies.parsing.files import parse_yaml
from topologies.sources import load

PAGES = [PROJECT_ROOT / "README.md", *sorted((PROJECT_ROOT / "docs").glob("*.md"))]
SETUP_SECTION = "README.md", "testbed"
PICTURE_SECTION = "README.md", "Draw the picture"
PAPER_SECTION = "use-cases.md", "Reproduce a paper"
PING_REPLY = "1 packets transmitted, 1 received"
EXPECTED_PATTERNS = {
    ("README.md", "Work in a testbed"): [PING_REPLY],
    ("use-cases.md", "Analyze your fabric"): ["Hosts 8,", "bisection bandwidth", "best 4 nodes"],
    ("use-cases.md", "Run Mininet scripts"): [r" 0% dropped \(12/12 received\)", PING_REPLY],
    ("use-cases.md", "Gate a change in CI"): [r"makespan_s .* CHANGED", "exit status 4$"],
}
"""The sections that need no test of their own, with what their output must match."""
LONG_TIMEOUT_S = 1500


def read_page(page_name):
    (page,) = (page for page in PAGES if page.name == page_name)
    return page.read_text()


def read_code_blocks(page_name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", read_page(page_name), re.M | re.S)


def read_section_scripts(page_name):
    """Return the joined code blocks, of any language, of each section that has some."""
    scripts = defaultdict(str)
    heading_or_block = r"^#+ ([^\n]*)|^ *```\w*\n(.*?)^ *```"
    for heading, block in re.findall(heading_or_block, read_page(page_name), re.M | re.S):
        if heading:
            section = page_name, heading
        else:
            scripts[section] += block
    return dict(scripts)


def read_script(section):
    return read_section_scripts(section[0])[section]


def run_example(argv, working_directory, timeout_s=170):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    result = subprocess.run(
        argv,
        cwd=working_directory,
        env=env,
        capture_output=True,
        text=True,
        timeout=timeout_s,
        stdin=subprocess.DEVNULL,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def prepare_script(tmp_path):
    """Return a function that gives the argv for a script, which runs in `tmp_path` as in a clone."""
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / "setup").symlink_to(PROJECT_ROOT / "setup")

    def prepare(script):
        # The tests already have the privileges that sudo would give.
        preamble = f'cd {shlex.quote(str(tmp_path))}\n. .venv/bin/activate\nsudo() {{ "$@"; }}\n'
        (tmp_path / "script.sh").write_text(preamble + script)
        return ["bash", "-e", "-o", "pipefail", tmp_path / "script.sh"]

    return prepare


def normalize_whitespace(text):
    return " ".join(text.split())


def test_every_command_has_a_test():
    """The tests run whole sections, and the whole tutorial. They cannot run a command in prose."""
    sections = {*read_section_scripts("README.md"), *read_section_scripts("use-cases.md")}
    assert sections == {SETUP_SECTION, PICTURE_SECTION, PAPER_SECTION, *EXPECTED_PATTERNS}
    for page_name in ("README.md", "tutorial.md", "use-cases.md"):
        prose = re.sub(r"^ *```.*?^ *```", "", read_page(page_name), flags=re.M | re.S)
        assert [span for span in re.findall(r"`([^`]*)`", prose) if len(span.split()) > 1] == []
        assert not re.search(r"^ {4}", prose, re.M), f"{page_name} has an indented code block"


def test_ci_runs_the_test_command_of_the_readme():
    """`./setup test` starts this suite, so the suite cannot run it."""
    commands = [
        shlex.split(line, comments=True) for line in read_script(SETUP_SECTION).splitlines()
    ]
    assert commands == [["./setup", "run"], ["./setup", "test"]]
    assert any('/../setup" test\n' in path.read_text() for path in (PROJECT_ROOT / ".ci").iterdir())


@pytest.mark.untimed
@pytest.mark.parametrize("section", EXPECTED_PATTERNS, ids=lambda section: section[1])
def test_section_prints_expected_output(section, prepare_script):
    """In a network namespace of its own, the default testbed is not the one of the user."""
    output = normalize_whitespace(run_isolated(*prepare_script(read_script(section))))
    for pattern in EXPECTED_PATTERNS[section]:
        assert re.search(pattern, output), f"{pattern} is not in: {output}"


def test_tutorial_and_notebook_examples(prepare_script, tmp_path):
    output = run_isolated(*prepare_script("".join(read_section_scripts("tutorial.md").values())))
    assert output.count("trials are valid") == 2
    assert PING_REPLY in output
    rates_mbps = [float(rate) for rate in re.findall(r"([\d.]+) Mbits/sec +receiver", output)]
    assert rates_mbps == pytest.approx([100, 100], rel=0.2)
    # Of the four cables between leaves and spines, three are left. A switch lists each of its own.
    assert len(re.findall(r'^\[\d+\]\s+"S-.*spine', output, re.M)) == 3
    assert "<svg" in (tmp_path / "fabric.svg").read_text()
    assert (tmp_path / "my-run" / "report.html").stat().st_size
    run_example([sys.executable, "-c", *read_code_blocks("results.md", "python")], tmp_path)
    assert (tmp_path / "throughput.png").stat().st_size


@pytest.mark.slow
@pytest.mark.timeout(LONG_TIMEOUT_S)
def test_setup_run_measures_locality_and_contention(prepare_script, tmp_path):
    run_command, _ = read_script(SETUP_SECTION).splitlines()
    run_example(prepare_script(run_command), tmp_path, LONG_TIMEOUT_S)
    (results_directory,) = (tmp_path / "results").iterdir()
    trials = analysis.load(results_directory).trials
    assert set(trials["part"]) == {"locality", "locality-load", "contention"}
    assert set(trials["backend"]) == {"emulation"}
    assert trials["valid"].all()


@pytest.mark.slow
def test_picture_commands_give_the_headline_finding(prepare_script, tmp_path):
    output = run_example(prepare_script(read_script(PICTURE_SECTION)), tmp_path)
    (load_percent,) = re.findall(r"(\d+)% other load", read_page("README.md"))
    assert f"(a gap of 1.5) from a load of {load_percent}%" in normalize_whitespace(output)
    assert list((tmp_path / "gap" / "figures").glob("*gap-over-off-rack*.png"))


@pytest.mark.slow
@pytest.mark.timeout(LONG_TIMEOUT_S)
def test_papers_are_reproduced(prepare_script, tmp_path):
    run_example(prepare_script(read_script(PAPER_SECTION)), tmp_path, LONG_TIMEOUT_S)
    assert list((tmp_path / "gains" / "figures").glob("*.pdf"))
    assert list((tmp_path / "gains" / "tables").glob("*.csv"))
    assert set(analysis.load(tmp_path / "race").trusted["part"]) == {"replay", "replay-model"}
    trials = analysis.load(tmp_path / "confirmation").trials
    measured_s, computed_s = (
        trials.query(f"backend == '{backend}'")["job_s"].sum()
        for backend in ("emulation", "simulation")
    )
    assert computed_s > 0
    assert measured_s == pytest.approx(computed_s, rel=0.05)


def test_python_api_example(tmp_path):
    assert "h1-vm1" in run_example(
        [sys.executable, "-c", "".join(read_code_blocks("python.md", "python"))], tmp_path
    )


def test_pytest_example(tmp_path):
    for source in read_code_blocks("testing.md", "python"):
        (tmp_path / source.partition("\n")[0].removeprefix("# ")).write_text(source)
    assert "2 passed" in run_example(
        [sys.executable, "-m", "pytest", "test_connection.py"], tmp_path
    )


def test_custom_workload_example(cli, tmp_path):
    (tmp_path / "relay.py").write_text(*read_code_blocks("architecture.md", "python"))
    (tmp_path / "e.yaml").write_text("workload: relay:Relay\nsettings: {hops: 12}")
    assert "The relay took a measured" in cli("run", "e.yaml").stdout


def test_openflow_app_example(tmp_path):
    (tmp_path / "firewall.py").write_text(*read_code_blocks("openflow.md", "python"))
    with testbed.up(
        "leaf-spine,spines=1,leaves=2,hosts=2", switch="ovs", app=tmp_path / "firewall.py"
    ) as net:
        assert [net.ping([net["h1-vm1"], net[vm]], timeout=1) for vm in ("h3-vm1", "h3-vm2")] == [
            100,
            0,
        ]


def test_yaml_examples():
    assert "storage" in load(parse_yaml(*read_code_blocks("topologies.md", "yaml"))).workers
    for page in ("experiments.md", "faults.md"):
        assert plan_matrix(parse_yaml(*read_code_blocks(page, "yaml"))).groups


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_and_anchors_exist(page):
    link = r'(?:\]\(|<img src=")(?!http)([^)#"]*)#?([^)"]*)'
    for target, anchor in re.findall(link, page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_detection_plugin_example(cli, tmp_path):
    """The probe is replaced by one that prints two labels, because the nodes lack those files."""
    (source,) = read_code_blocks("detection.md", "python")
    source = source.replace("cat /etc/rack /etc/hypervisor", "echo rack7 $(hostname)")
    (tmp_path / "labels.py").write_text(source)
    with testbed.up("leaf-spine,spines=0,leaves=1,hosts=2,vms=0") as net:
        arguments = "--plugin", "labels:Labels", "--csv", "--name", net.client.name
        rows = cli("detect", *arguments).stdout.splitlines()
    assert rows == ["name,ip,rack,host", "n1,10.0.0.1,rack7,n1", "n2,10.0.1.1,rack7,n2"]
