"""Seeded mutation of input files. A parser may raise only InputError, and must detect lost data."""

import os
import random
import re
import time
from itertools import product

import pytest

from testbed.remote.host_list import read_hosts
from tests.support import forwarding, measurements
from tests.support.dumps import SMALL_DUMP
from tests.support.helpers import get_public_data
from tests.unit.topologies.calibration.test_logs import IPERF_TEXT
from tests.unit.topologies.infiniband.reading.test_link_info import (
    ADAPTERS,
    FOURTH_PORT,
    LINE_FORM,
    SWITCHES,
)
from topologies.calibration.keys import build_topology_keys, select_measurements
from topologies.calibration.logs import read_log
from topologies.errors import InputError
from topologies.infiniband.reading import read_dump
from topologies.parsing.files import read_text
from topologies.sources import load
from workloads.experiments.matrix import Matrix
from workloads.experiments.spec import read_experiment
from workloads.traces import job_definitions
from workloads.traces.flow_table import read_flows
from workloads.traces.job_files import has_job_records, read_job_records
from workloads.traces.swim import read_swim

pytestmark = pytest.mark.slow

MUTATION_COUNT = int(os.environ.get("TESTBED_MUTATION_COUNT", "300"))
MAX_PARSE_CPU_S = 2
TOKENS = [
    *b'0 -1 1e999 nan 0.0 255 65536 null true {} [] [[ "" " \' , ; # : 0x [9-1] [1-3] ~ *a'.split(),
    b"", b"\n", b"\t", b"\0", b"\xff", b"9" * 30, b"9" * 5000, b'"\\ud800"', "²".encode(),
]  # fmt: skip
TOPOLOGY = load("leaf-spine")
JOB = measurements.build_job()
CALIBRATED_GRAPH = """\
rate: 40 Gbit/s
measured: [{source: a.log, values: {rate: 40 Gbit/s}}]
switches: [s[1-2], {name: top, datapath_id: 7}]
hosts: [{name: h[1-2], switch: s1, vms: 2}]
metal: [{name: n1, switch: s2, ip: 192.168.1.7/24}]
links:
  - [s1:9, top]
  - {ends: [s2, top], delay: 1ms, loss: 1%}
"""
EXPERIMENT = """\
topology: {kind: leaf-spine, leaves: 2, hosts: 2}
backend: simulation
repeats: 1
seed: 7
scale: auto
events: [{at: 1s, link: [leaf1, spine1], state: down}]
parts:
  - name: a
    workload: locality
    settings: {size: 1MB}
    matrix:
      pairs: [1, 2]
      topology.vms: [2]
"""


def parse_shorthand(path):
    return load(os.fsdecode(path.read_bytes().replace(b"\0", b"")))  # as a program's argument


def parse_experiment(path):
    return Matrix(*read_experiment(path))


def parse_log(path):
    selected = select_measurements(read_log(path).measurements)
    build_topology_keys(selected)
    return {key: item.bandwidth_bps or item.latency_s for key, item in selected.items()}


def parse_jobs(path):
    records = read_job_records([path]) if has_job_records(path) else []
    usable_records = [item for item in records if not job_definitions.find_exclusion_reason(item)]
    if not usable_records:
        raise InputError("no job is usable")
    job_definitions.build_settings(usable_records)
    job_definitions.build_cluster_keys(usable_records)
    return [(job.input_bytes, job.shuffle_bytes, job.output_bytes) for job in usable_records]


def parse_dump(path):
    inventory = read_dump(read_text(path))
    if inventory.gaps or not inventory.cables:  # the import refuses a dump without cables
        raise InputError("the dump is incomplete")
    return sorted(
        (min(end.port for end in cable), max(end.port for end in cable), cable[0].speed)
        for cable in inventory.cables
    )


def parse_tables(path):
    topology = load(path.with_name("fabric.txt"), {"tables": path})
    if topology.tables.faults:
        raise InputError("the tables are incomplete")
    pairs = product(topology.endpoints, repeat=2)
    return [forwarding.format_path(topology, src, dst) for src, dst in pairs if src != dst]


def parse_flows(path):
    flows = read_flows(path, TOPOLOGY)
    assert all(0 < flow.bytes < float("inf") and flow.start_s >= 0 for flow in flows)
    return flows


SAMPLES = {
    "perftest-bandwidth": (parse_log, measurements.format_perftest_bandwidth()),
    "perftest-latency": (parse_log, measurements.format_perftest_latency("RDMA_Read Latency Test")),
    "osu-bandwidth": (parse_log, measurements.format_osu(rows="8 50.00\n65536 912.34")),
    "osu-latency": (parse_log, measurements.format_osu("Latency", "Latency (us)", "0 12.34")),
    "iperf3": (parse_log, IPERF_TEXT),
    "rumen": (parse_jobs, measurements.format_rumen(JOB)),
    "json-history": (parse_jobs, measurements.encode_history(JOB, "Json")),
    "binary-history": (parse_jobs, measurements.encode_history(JOB, "Binary")),
    "ibnetdiscover": (parse_dump, SMALL_DUMP),
    # Adapters come first: a file that ends before them is valid output of `--switches-only`.
    "iblinkinfo": (parse_dump, ADAPTERS + SWITCHES + FOURTH_PORT),
    "iblinkinfo-l": (parse_dump, "".join(reversed(LINE_FORM.splitlines(keepends=True)))),
    **{form: (parse_tables, forwarding.format_tables(form=form)) for form in forwarding.FORMS},
    "flows": (parse_flows, 'src,dst,size (MB),start_ms\nh[1-2]-vm1,"h3-vm1",2.5,7\n'),
    "swim": (read_swim, "a\t1\t1\t90\t8\t7\tinputPath1\nb\t3\t2\t90\t0\t7\tinputPath0\n"),
    "host-table": (read_hosts, 'host,user,port\nn[01-03,7],me,22\n"::1",you,\n'),
    "host-file": (read_hosts, "# workers\nn[01-03,7]-ib[0-1]\nme@a.example:22, b\n"),
    "graph": (load, CALIBRATED_GRAPH),
    "flow-style-graph": (
        load,
        '{switches: [a, "b"], metal: [{name: n[1,2], switch: a}], links: [[a, b]]}',
    ),
    "fat-tree": (
        load,
        "kind: fat-tree\nk: 4\nvms: 1\noversubscription: 2:1\nmtu: 2044\ndelay: 1us\n",
    ),
    "shorthand": (parse_shorthand, "leaf-spine,spines=2,leaves=3,vms=1,rate=4xFDR,routing=ecmp"),
    "experiment": (parse_experiment, EXPERIMENT),
}
PUBLIC_SAMPLES = {
    "perftest/loopback-write-8M.log": parse_log,
    "perftest/azure-read-lat.txt": parse_log,
    "osu/alaska-latency.out": parse_log,
    "iperf3/tcp-bidir.json": parse_log,
    "iperf3/udp.json": parse_log,
    "jhist/teragen-2maps.jhist": parse_jobs,
    "jhist/teragen-2maps.binary.jhist": parse_jobs,
    "rumen/wordcount.json": parse_jobs,
    "iblinkinfo/iblinkinfo.txt": parse_dump,
    "iblinkinfo/iblinkinfo-l.txt": parse_dump,
}
REDUNDANT_FORMAT_PARSERS = (parse_log, parse_jobs, parse_dump, parse_tables)
"""Their formats show whether a file is complete. A table or a list may end after any row.

So may a sweep of message sizes, which is why each log has one size that determines its figure.
"""


def mutate_data(data, rng):
    """Return `data` with a token, a byte or a span changed."""
    start = rng.randrange(len(data) + 1)
    end = start + rng.choice([1, 10, 200])
    words = [*re.finditer(rb'[\w.]+|"[^"\n]*"', data[start : start + 200])]
    match rng.randrange(6):
        case 0:
            return data[:start] + data[end:]
        case 1:
            return data[:start] + rng.randbytes(1) + data[start + 1 :]
        case 2:
            offset = rng.randrange(len(data) + 1)
            return data[:offset] + data[start:end] + data[offset:]
        case 3 | 4 if words:
            word = rng.choice(words)
            return data[: start + word.start()] + rng.choice(TOKENS) + data[start + word.end() :]
    return data[:start] + rng.choice(TOKENS) + data[start:]


def parse_data(parser, path, data):
    """Return the result of `parser` for `data`, or None if it is refused."""
    path.write_bytes(data)
    start_s = time.process_time()
    try:
        return parser(path)
    except InputError:
        return None
    finally:
        assert time.process_time() - start_s < MAX_PARSE_CPU_S


@pytest.mark.parametrize("sample_name", [*SAMPLES, *PUBLIC_SAMPLES])
def test_mutated_file(sample_name, tmp_path):
    """After a failure, the file `input.txt` in `tmp_path` is the input that caused it."""
    if sample_name in SAMPLES:
        parser, data = SAMPLES[sample_name]
    else:
        parser, data = PUBLIC_SAMPLES[sample_name], get_public_data(sample_name).read_bytes()
    data = data.encode() if isinstance(data, str) else data
    forwarding.write_fabric(tmp_path)
    path, rng = tmp_path / "input.txt", random.Random(sample_name)
    path.write_bytes(data)
    expected = parser(path)
    for _ in range(MUTATION_COUNT):
        mutated = data
        for _ in range(rng.randint(1, 3)):
            mutated = mutate_data(mutated, rng)
        parse_data(parser, path, mutated)
    if parser not in REDUNDANT_FORMAT_PARSERS:
        return
    for size in rng.sample(range(len(data)), min(len(data), MUTATION_COUNT)):
        assert parse_data(parser, path, data[:size]) in (None, expected), f"{size} bytes"
    if parser is parse_log or "rumen" in sample_name:  # each row or counter is optional
        return
    lines = data.splitlines(keepends=True)
    for index in rng.sample(range(len(lines)), min(len(lines), MUTATION_COUNT)):
        remainder = b"".join(lines[:index] + lines[index + 1 :])
        assert parse_data(parser, path, remainder) in (None, expected), f"without {lines[index]}"
