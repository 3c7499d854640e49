"""Benchmark logs and job records in the tools' formats, with figures that tests choose."""

import io
import json

import fastavro

SUBMIT_MS = 1_700_000_000_000


def format_perftest_bandwidth(
    title="RDMA_Write BW Test", local="LID 0x01", remote="LID 0x02", unit="MB/sec", average=5000
):
    """Return a log in which 1 MiB messages reach 5,000 a second."""
    return f"""\
-----------------------------------------
                    {title}
 Dual-port       : OFF\t\tDevice         : mlx5_0
-----------------------------------------
 local address: {local}
 remote address: {remote}
-----------------------------------------
 #bytes     #iterations    BW peak[{unit}]    BW average[{unit}]   MsgRate[Mpps]
Conflicting CPU frequency values detected: 1200.000000 != 2400.000000. CPU Frequency is not max.
 1048576    5000             0.00            {average}\t\t   0.005000
-----------------------------------------
"""


def format_perftest_latency(title):
    return f"""\
                    {title}
 #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]    t_stdev[usec]   99% percentile[usec]   99.9% percentile[usec]
 2       1000          2.90           9.00         3.00               3.10           0.10            4.00                   9.00
 4096    1000          4.90           9.00         5.00               5.10           0.10            6.00                   9.00
"""


def format_osu(
    title="Bandwidth", unit="Bandwidth (MB/s)", rows="8 50.00\n65536 900.00\n1048576 1000.00"
):
    return f"# OSU MPI {title} Test v7.5\n# Datatype: MPI_CHAR.\n# Size      {unit}\n{rows}\n"


def build_job(job_id="job_1_0001", submit_s=0, outcome="SUCCESS", map_bytes=200_000_000):
    """Return a Rumen job of 40 s on three hosts.

    It is launched after 3 s. After 5 s, three maps read `map_bytes` each in 20 s.
    One reducer, which starts before their end, fetches half of those bytes and writes a
    tenth of them by 15 s after it.
    """
    submit_ms = SUBMIT_MS + 1000 * submit_s

    def build_task(host, start_s, end_s, read=-1, written=-1, shuffle=-1):
        attempt = {
            "result": "SUCCESS",
            "hostName": f"/rack/{host}",
            "startTime": submit_ms + 1000 * start_s,
            "finishTime": submit_ms + 1000 * end_s,
            "hdfsBytesRead": read,
            "hdfsBytesWritten": written,
            "reduceShuffleBytes": shuffle,
        }
        return {"outputBytes": 77, "attempts": [attempt | {"result": "KILLED"}, attempt]}

    return {
        "jobID": job_id,
        "jobName": "example",
        "outcome": outcome,
        "submitTime": submit_ms,
        "launchTime": submit_ms + 3000,
        "finishTime": submit_ms + 40_000,
        "mapTasks": [build_task(host, 5, 25, read=map_bytes) for host in "abc"],
        "reduceTasks": [
            build_task("a", 10, 40, written=3 * map_bytes // 10, shuffle=3 * map_bytes // 2)
        ],
    }


def format_rumen(*jobs):
    return "\n".join(json.dumps(job, indent=2) for job in jobs)


def encode_history(job, encoding):
    """Return the Rumen `job` as a job history file in `encoding`, `Json` or `Binary`."""

    def build_record(name, /, **types):
        fields = [{"name": key, "type": value} for key, value in types.items()]
        return {"type": "record", "name": name, "fields": fields}

    def build_array(items):
        return {"type": "array", "items": items}

    counts = build_array(build_record("Counter", name="string", value="long"))
    groups = build_array(build_record("Group", name="string", counts=counts))
    event_types = [
        build_record("Submitted", jobid="string", jobName="string", submitTime="long"),
        build_record("Inited", launchTime="long"),
        build_record("Started", taskid="string", attemptId="string", startTime="long"),
        build_record(
            "Finished",
            taskid="string",
            attemptId="string",
            finishTime="long",
            hostname="string",
            counters=build_record("Counters", groups=groups),
        ),
        build_record("Ended", finishTime="long"),
    ]
    schema = build_record("Event", type="string", event=event_types)
    submitted = {"jobid": job["jobID"], "jobName": job["jobName"], "submitTime": job["submitTime"]}
    events = [("JOB_SUBMITTED", "Submitted", submitted)]
    events.append(("JOB_INITED", "Inited", {"launchTime": job["launchTime"]}))
    for kind in ("map", "reduce"):
        for index, task in enumerate(job[f"{kind}Tasks"]):
            attempt, name = task["attempts"][-1], f"{kind}{index}"
            counters = {
                "FileSystemCounter": {
                    "FILE_BYTES_WRITTEN": 77,
                    "HDFS_BYTES_READ": attempt["hdfsBytesRead"],
                    "HDFS_BYTES_READ_EC": 77,
                    "S3A_BYTES_WRITTEN": attempt["hdfsBytesWritten"],
                },
                "TaskCounter": {"REDUCE_SHUFFLE_BYTES": attempt["reduceShuffleBytes"]},
            }
            counter_groups = [
                {"name": group, "counts": [{"name": k, "value": v} for k, v in values.items()]}
                for group, values in counters.items()
            ]
            started = {"taskid": name, "attemptId": name, "startTime": attempt["startTime"]}
            finished = {
                "taskid": name,
                "attemptId": name,
                "finishTime": attempt["finishTime"],
                "hostname": attempt["hostName"].removeprefix("/rack/"),
                "counters": {"groups": counter_groups},
            }
            events.append((f"{kind.upper()}_ATTEMPT_STARTED", "Started", started))
            events.append((f"{kind.upper()}_ATTEMPT_FINISHED", "Finished", finished))
    events.append(("JOB_FINISHED", "Ended", {"finishTime": job["finishTime"]}))
    stream = io.BytesIO()
    stream.write(f"Avro-{encoding}\n{json.dumps(schema)}\n".encode())
    for event_type, name, fields in events:
        if encoding == "Binary":
            fastavro.schemaless_writer(
                stream, schema, {"type": event_type, "event": (name, fields)}
            )
        else:
            stream.write(
                json.dumps({"type": event_type, "event": {name: fields}}).encode() + b"\n\n"
            )
    return stream.getvalue()
