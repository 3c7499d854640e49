"""A script's process interface, and what it can do to the machine."""

import sys

import pytest

from tests.support.mininet_scripts import RUN_SCRIPT, run_isolated


def test_arguments_streams_and_exit_status(write_script):
    write_script("NAME = 'the neighbor module'", "topologies.py", imports="")
    script = write_script("""
        import topologies
        print(sys.argv[1:], __name__, input(), topologies.NAME)
        sys.exit(42)
    """)
    output = run_isolated(*RUN_SCRIPT, script, "--help", "--", "-x", stdin="a line\n", status=42)
    assert output == "['--help', '--', '-x'] __main__ a line the neighbor module\n"


@pytest.mark.parametrize(
    ("mode", "signal_name", "status"),
    [
        ("script", "SIGKILL", -9),
        pytest.param("library", "SIGKILL", -9, marks=pytest.mark.slow),
        pytest.param("script", "SIGINT", 130, marks=pytest.mark.slow),
        pytest.param("script", "SIGTERM", 143, marks=pytest.mark.slow),
    ],
)
def test_machine_is_unchanged_after_cleanup_and_signal(write_script, mode, signal_name, status):
    script = write_script(f"""
        if {mode == "library"}:
            from testbed import Mininet
        fixLimits()
        net = Mininet(SingleSwitchTopo(2))
        net.start()
        cleanup()
        assert "s1" not in quietRun("ovs-vsctl list-br") + quietRun("ip link")
        net = Mininet(SingleSwitchTopo(2))
        root = net.addHost("root", inNamespace=False)
        net.addLink(root, "s1")
        net.start()
        assert "default" not in root.cmd("ip route")
        net["h1"].cmd("setsid -f sleep 170; trap '' HUP; sleep 170 &")
        print("started", flush=True)
        time.sleep(170)
    """)
    argv = [*(RUN_SCRIPT if mode == "script" else [sys.executable]), str(script)]
    launcher = write_script(
        f"""
        import signal, socket, subprocess
        from pathlib import Path
        from testbed.polling import wait_until

        def list_programs():
            command_lines = subprocess.check_output(["ps", "-eo", "stat=,args="], text=True)
            return [line.split(None, 1)[1] for line in command_lines.splitlines() if line[0] != "Z"]

        def read_state():
            limits = [Path("/proc/sys", key).read_text() for key in ("kernel/pty/max", "net/ipv4/tcp_rmem")]
            files = {{path: path.read_text() for path in Path("/tmp").iterdir() if path.is_file()}}
            return socket.if_nameindex(), limits, files

        Path("/tmp/c0.log").write_text("another user's log")
        subprocess.Popen(["mininet:bystander", "170"], executable="sleep")
        state, programs = read_state(), list_programs()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        script = subprocess.Popen({argv}, stdout=subprocess.PIPE)
        assert script.stdout.readline() == b"started\\n"
        assert read_state() == state
        assert wait_until(lambda: list_programs().count("sleep 170") == 2, 60, 0.05)
        script.send_signal(signal.{signal_name})
        assert script.wait() == {status}
        assert wait_until(lambda: list_programs() == programs, 60, 0.05), list_programs()
        assert read_state() == state
        """,
        "launcher.py",
        imports="",
    )
    run_isolated(sys.executable, launcher)


def test_new_files_in_tmp_are_saved_and_overwrite_nothing(write_script):
    script = write_script("""
        Path("/tmp/c0.log").write_text(Path("/tmp/input.txt").read_text())
    """)
    shell = 'echo old >/tmp/c0.log; echo new >/tmp/input.txt; "$@"; cat /tmp/c0.log /tmp/testbed-mininet-*/c0.log'
    output = run_isolated("sh", "-c", shell, "-", *RUN_SCRIPT, script)
    assert "saved in /tmp/testbed-mininet-" in output
    assert output.endswith("old\nnew\n")
