from testbed.hadoop import layout
from testbed.hadoop.daemons import HadoopDaemon


def test_failure_quotes_logged_errors_and_causes(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "LOGS", tmp_path)
    daemon = HadoopDaemon("datanode", "a")
    error_lines = ["12:00 ERROR DataNode: no start", "java.io.IOException: x", "Caused by: in use"]
    daemon.log_path.write_text(
        "\n\tat a.Frame\n12:01 INFO chatter\n".join([*error_lines, "the end"])
    )
    assert daemon.describe_failure("exited").split("\n  ")[1:] == error_lines
