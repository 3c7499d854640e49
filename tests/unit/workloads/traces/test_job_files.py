import gzip

import pytest

from tests.support.helpers import get_public_data, simulate_parts
from tests.support.measurements import build_job, encode_history, format_rumen
from topologies.errors import InputError
from workloads.traces.job_costs import JobCosts, derive_costs
from workloads.traces.job_files import read_job_records
from workloads.traces.job_trace import read_job_trace

ENCODERS = {
    "rumen": lambda job: format_rumen(job).encode(),
    "gzip": lambda job: gzip.compress(format_rumen(job).encode()),
    "json": lambda job: encode_history(job, "Json"),
    "binary": lambda job: encode_history(job, "Binary"),
}


@pytest.fixture
def read_job(tmp_path):
    def read(data):
        (tmp_path / "job").write_bytes(data)
        (record,) = read_job_records([tmp_path / "job"])
        return record

    return read


@pytest.mark.parametrize("encoding", ENCODERS)
def test_formats_give_the_same_job(read_job, encoding):
    record = read_job(ENCODERS[encoding](build_job()))
    assert (record.map_count, record.reduce_count, record.duration_s) == (3, 1, 40)
    assert (record.input_bytes, record.shuffle_bytes, record.output_bytes) == (600e6, 300e6, 60e6)
    assert derive_costs(record) == JobCosts(8 * 200e6 / 20, 8 * 300e6 / 15, 3, 0)


@pytest.mark.parametrize("encoding", ENCODERS)
def test_truncated_file_is_refused(read_job, encoding):
    with pytest.raises(InputError, match=r"truncated|not valid JSON"):
        read_job(ENCODERS[encoding](build_job())[:-4])


def test_rumen_trace_that_ends_before_the_first_key_of_a_job_is_refused(read_job):
    with pytest.raises(InputError, match="not valid JSON"):
        read_job(ENCODERS["rumen"](build_job()) + b"\n{\n  ")


def test_small_maps_give_a_startup_time_and_no_rate(read_job):
    record = read_job(ENCODERS["rumen"](build_job(map_bytes=5000)))
    assert derive_costs(record) == JobCosts(None, None, 3, 20)


def test_queueing_is_not_startup(read_job):
    job = build_job()
    job["submitTime"] -= 600_000
    assert derive_costs(read_job(ENCODERS["rumen"](job))).job_start_s is None


def test_clock_skew_gives_no_costs(read_job):
    job = build_job()
    job["submitTime"] += 6000
    assert "clocks disagree" in derive_costs(read_job(ENCODERS["rumen"](job))).mismatch


def test_trace_omits_failed_jobs_with_a_note(tmp_path):
    path = tmp_path / "trace.json"
    path.write_text(format_rumen(build_job("b", 9), build_job("c", 3, "FAILED"), build_job("a")))
    jobs, notes = read_job_trace(path)
    assert [job.name for job in jobs] == ["a", "b"]
    assert "Omitted 1 of the 3 jobs" in notes[0]


def test_history_directory_runs_as_a_trace(tmp_path):
    for name, submit_s, encoding in (("a", 0, "Json"), ("b", 100, "Binary")):
        (tmp_path / f"{name}.jhist").write_bytes(
            encode_history(build_job(name, submit_s), encoding)
        )
    (part,) = simulate_parts(
        "hadoop-job", trace=str(tmp_path), topology="leaf-spine,spines=0,leaves=1,vms=0", repeats=1
    ).values()
    jobs = part.table("hadoop_jobs")
    assert set(jobs["submit_s"].round()) == {0, 100}
    assert list(jobs["job_s"]) == pytest.approx([40] * 4, abs=3)  # heartbeats add up to 3 s


def test_public_binary_history_equals_its_json():
    json_record, binary_record = (
        read_job_records([get_public_data(f"jhist/sleep-10maps{suffix}.jhist")])[0]._replace(
            file=""
        )
        for suffix in ("", ".binary")
    )
    assert json_record == binary_record
    assert (json_record.map_count, json_record.reduce_count) == (10, 2)
    assert (json_record.duration_s, json_record.first_attempt_s) == (25.374, 7.258)


def test_public_rumen_trace():
    records = read_job_records([get_public_data("rumen/19-jobs.trace.json.gz")])
    assert (len(records), sum(not record.has_succeeded for record in records)) == (19, 5)
    assert sum(record.map_count for record in records) == 8573
    assert sum(record.reduce_count for record in records) == 3256


def test_job_that_lost_a_finished_attempt_is_incomplete(tmp_path):
    lines = encode_history(build_job(), "Json").splitlines(keepends=True)
    lines.remove(next(line for line in lines if b"MAP_ATTEMPT_FINISHED" in line))
    (tmp_path / "a.jhist").write_bytes(b"".join(lines))
    with pytest.raises(InputError, match="1 of its tasks have no finished attempt"):
        read_job_trace(tmp_path / "a.jhist")


def test_json_collections_are_counted_before_they_are_parsed(tmp_path):
    (tmp_path / "a.json").write_text('{"jobID": ' + "[" * 8_000_000)
    with pytest.raises(InputError, match="more objects and arrays than the limit of 8,000,000"):
        read_job_records([tmp_path / "a.json"])
