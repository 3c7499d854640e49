"""Parsing of SWIM traces."""

import pytest

from tests.support.helpers import get_public_data
from topologies.errors import InputError
from workloads.traces.swim import MAX_JOBS, SwimJob, read_swim, select_time_range

TRACE_TEXT = "job0\t5\t5\t1000\t200\t30\njob1\t9\t4\t4000\t0\t60\n"
JOBS = [SwimJob("job0", 5, 1000, 200, 30), SwimJob("job1", 9, 4000, 0, 60)]


@pytest.fixture
def read_trace(tmp_path):
    def write_and_read(text):
        (tmp_path / "trace.tsv").write_bytes(text.encode())
        return read_swim(tmp_path / "trace.tsv")

    return write_and_read


def format_jobs_with_paths(*paths):
    return "".join(f"job{n}\t{n}\t1\t10\t0\t0\t{path}\t\t\n" for n, path in enumerate(paths))


@pytest.mark.parametrize(
    "text",
    [
        TRACE_TEXT,
        "\ufeff" + TRACE_TEXT.replace("\n", "\r\n\r\n"),
        "Jobs of May 2009\nname\tsubmit\tgap\tinput\tshuffle\toutput\n" + TRACE_TEXT + "# the end",
        *(TRACE_TEXT.replace("\t", separator) for separator in (",", "; ", "  ")),
        TRACE_TEXT + "Total\t14\t9\t5000\t200\t90\n",
        TRACE_TEXT.replace("4000", "4.0E+3"),
        "".join(reversed(TRACE_TEXT.splitlines(keepends=True))),
    ],
)
def test_equivalent_formats_give_same_jobs(read_trace, text):
    assert read_trace(text) == JOBS


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("job\t1\t1\t10\t0", "found 5 columns"),
        ("job\tsoon\t1\t10\t0\t0", "the submit time 'soon'"),
        ("job\t1\t1\t-10\t0\t0", "the input size '-10'"),
        ("job\t1\t1\t10\t1,000\t0", "the shuffle size '1,000'"),
        ("job\t1\t1\t10\t0\t256.000", "the output size '256.000'"),
        ("job\t1\t1\t1e999\t0\t0", "the input size '1e999'"),
    ],
)
def test_error_names_malformed_line(read_trace, line, cause):
    for text, number in ((f"{line}\n{TRACE_TEXT}", 1), (f"{TRACE_TEXT}\n{line}\n", 4)):
        with pytest.raises(InputError, match=f"trace.tsv: line {number}: .*{cause}"):
            read_trace(text)


def test_repeated_path_number_is_incremented(read_trace):
    jobs = read_trace(format_jobs_with_paths(*(f"inputPath{n}" for n in (1, 2, 0, 3, 2, 1))))
    assert [job.path for job in jobs] == [f"inputPath{n}" for n in (1, 2, 1, 3, 3, 2)]


def test_unnumbered_paths_are_unchanged(read_trace):
    assert [job.path for job in read_trace(format_jobs_with_paths("/a1", "/a2", "/a1"))] == [
        "/a1",
        "/a2",
        "/a1",
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (format_jobs_with_paths("inputPath1", "inputPath1"), "line 2: inputPath1 breaks"),
        (format_jobs_with_paths("inputPath7"), "line 1: inputPath7 breaks"),
        (TRACE_TEXT + format_jobs_with_paths("/a"), "line 3: either every job"),
        ("A title\n", "no jobs"),
        ("\n" * MAX_JOBS + TRACE_TEXT, "more lines than the limit"),
    ],
    ids=range(5),
)
def test_inconsistent_empty_or_oversized_trace_is_rejected(read_trace, text, cause):
    with pytest.raises(InputError, match=cause):
        read_trace(text)


def test_submit_times_are_relative_to_range_start():
    assert select_time_range(JOBS, 5, 9) == [JOBS[0]._replace(submit_s=0)]
    assert select_time_range(JOBS, 6, None) == [JOBS[1]._replace(submit_s=3)]
    with pytest.raises(InputError, match="no job from 10 s on"):
        select_time_range(JOBS, 10, None)


@pytest.mark.parametrize(
    ("name", "totals"),
    [
        ("FB-2009_samples_24_times_1hr_0", (5894, 26886497357605, 22216712306762, 0)),
        (
            "FB-2010_samples_24_times_1hr_withInputPaths_0",
            (25428, 1205910635046222, 413132647980993, 17158),
        ),
    ],
)
def test_facebook_trace_totals(name, totals):
    jobs = read_swim(get_public_data(f"swim/{name}.tsv"))
    assert totals == (
        len(jobs),
        sum(job.input_bytes for job in jobs),
        sum(job.shuffle_bytes for job in jobs),
        len({job.path for job in jobs} - {None}),
    )


@pytest.mark.parametrize(
    "text",
    [
        "output,job,shuffle,input,submit\n30,job0,200,1000,5\n60,job1,0,4000,9\n",
        "# job submit gap input output shuffle\njob0 5 5 1000 30 200\njob1 9 4 4000 60 0\n",
        "submit_ms;Input (kB);shuffle_bytes;outputSize;notes\n5000;1;200;30;x\n9000;4;0;60;\n",
        "# sizes of input and output are in bytes\n" + TRACE_TEXT,
        TRACE_TEXT.replace("\n", "\t\toutputPath1\t\n"),
    ],
)
def test_header_determines_column_order_and_units(read_trace, text):
    assert read_trace(text) == JOBS


def test_output_path_column_is_accepted(read_trace):
    text = format_jobs_with_paths("inputPath1\toutputPath1", "inputPath0\toutputPath2")
    assert [job.path for job in read_trace(text)] == ["inputPath1", "inputPath1"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("job,submit,gap,input,shuffle,output,unit\nj,1,1,1,1,1,GB", "unknown column 'unit'"),
        ("a,b,c,d,e,f\nj,1,1,1,1,1", "line 1: unknown column 'a'"),
        ("job,submit,gap,input,shuffle,output\n,s,s,MB,MB,MB\nj,1,1,1,1,1", "line 2"),
        ("j,1600000000000,0,1,1,1", "timestamps in ms"),
    ],
)
def test_column_that_could_change_the_result_is_named(read_trace, text, cause):
    with pytest.raises(InputError, match=cause):
        read_trace(text)


def test_trace_starts_at_its_first_job(read_trace):
    jobs = read_trace("a,1600000000,0,1,1,1\nb,1600000007,7,1,1,1")
    assert [job.submit_s for job in select_time_range(jobs, None, None)] == [0, 7]
