"""Mininet's API, under `testbed mininet` and through `testbed.Mininet`."""

import re
import sys

import pytest

from tests.support.mininet_scripts import RUN_SCRIPT, get_user_prefix, run_isolated
from tests.support.paths import PROJECT_ROOT

BUILD_BY_HAND = """
class Router(Node):
    def config(self, **params):
        super().config(**params)
        self.cmd("sysctl net.ipv4.ip_forward=1")

net = Mininet(autoSetMacs=True, waitConnected=True)
net.addController("c0")
h1 = net.addHost("h1", ip="10.1.0.2/24", defaultRoute="via 10.1.0.1", privateDirs=["/mnt"])
h2 = net.addHost("h2", ip="10.2.0.2/24", defaultRoute="via 10.2.0.1")
r1 = net.addHost("r1", Router, ip="10.1.0.1/24")
s1 = net.addSwitch("s1", protocols="OpenFlow10")
s2 = net.addSwitch("s2", LinuxBridge)
net.addLink(h1, s1, port2=7)
net.addLink(r1, s1)
net.addLink(r1, s2, params1={"ip": "10.2.0.1/24"})
net.addLink(h2, s2, fast=False)
net.start()
assert net.ping([h1, h2]) == 0
assert "dl_src=00:00:00:00:00:01" in s1.dpctl("dump-flows")
assert "7(s1-eth7)" in s1.dpctl("show")
assert h1.cmd("cat /sys/class/net/h1-eth0/address").strip() == "00:00:00:00:00:01"

h1.cmd("touch /mnt/private")
assert h1.pexec("test -e /mnt/private")[2] == 0 and h2.pexec("test -e /mnt/private")[2] == 1

h2.setIP("10.2.0.9", 24)
h2.setDefaultRoute("via 10.2.0.1")
assert h2.intf().updateIP() == "10.2.0.9" and net.ping([h1, h2]) == 0

h1.sendCmd("sleep 1; echo done")
assert h1.monitor(timeoutms=1) == ""
assert h1.waitOutput().strip() == "done"
h2.cmd("(sleep 0.2; echo line) &")
assert next(net.monitor()) == (h2, "line\\r")

process = h1.popen(["sh", "-c", "trap 'exit 7' INT; echo; while :; do sleep 0.05; done"])
process.stdout.readline()
process.send_signal(signal.SIGINT)
assert process.wait(60) == 7

net.configLinkStatus("h2", "s2", "down")
assert h1.pexec("ping -c1 -W0.2 10.2.0.9")[2] == 1
dumpNodeConnections([h1])
net.stop()

for _ in range(2):  # the same names again
    net = Mininet(LinearTopo(2), switch=OVSBridge, controller=None, autoStaticArp=True)
    net.start()
    assert "PERMANENT" in net["h1"].cmd("ip neigh show 10.0.0.2") and net.pingAll() == 0
    net.stop()
"""


@pytest.mark.parametrize(
    ("mode", "user"),
    [
        ("library", "unprivileged"),
        pytest.param("library", "root", marks=pytest.mark.slow),
        pytest.param("script", "root", marks=pytest.mark.slow),
        pytest.param("script", "unprivileged", marks=pytest.mark.slow),
    ],
)
def test_network_built_by_hand(write_script, mode, user):
    if mode == "script":
        argv = [*RUN_SCRIPT, write_script(BUILD_BY_HAND)]
    else:
        argv = [sys.executable, write_script(f"from testbed import Mininet\n{BUILD_BY_HAND}")]
    assert "h1 h1-eth0:s1-eth7" in run_isolated(*get_user_prefix(user), *argv)


def test_unsupported_calls_raise_and_the_prompt_continues(write_script):
    script = write_script("""
        from testbed.errors import TestbedError
        net = Mininet(SingleSwitchTopo(2), waitConnected=True)
        net.start()
        devices = sorted(os.listdir("/sys/class/net"))
        for call in (
            lambda: net.addHost("h3", CPULimitedHost, cpu=0.1),
            lambda: net.addSwitch("s2", UserSwitch),
            lambda: net.addLink("h1", "s1", cls=TCLink, bw=-1),
            lambda: net.addLink("h1", "s1", intfName1="a-name-of-16-bytes"),
            lambda: Intf("eth9", node=net["s1"]),
        ):
            try:
                call()
            except TestbedError as error:
                print(error)
        assert len(net) == 4 and len(net.links) == 2 and len(net["s1"].intfs) == 3
        assert sorted(os.listdir("/sys/class/net")) == devices
        CLI(net)
        net.addController("c1", RemoteController, ip="192.0.2.1", port=6653)
        net.start()
    """)
    output = run_isolated(*RUN_SCRIPT, script, stdin="iperf h1 s1\nh1 echo h2\npingall\n", status=1)
    for expected in (
        "CPULimitedHost is not supported",
        "UserSwitch is not supported",
        "invalid bw=-1",
        "longer than 15 bytes",
        "no interface eth9",
        "s1 is not one",
        "10.0.0.2\n",
        "(2/2 received)",
        "testbed: RemoteController c1 at 192.0.2.1 is not supported",
    ):
        assert expected in output
    assert "Traceback" not in output


@pytest.mark.slow
@pytest.mark.parametrize(("switch", "mbps"), [("OVSSwitch", 10), ("LinuxBridge", 2000)])
def test_tclink_shapes_tcp_and_udp(write_script, switch, mbps):
    script = write_script(f"""
        net = Mininet(SingleSwitchTopo(2), {switch}, link=partial(TCLink, bw={mbps}), waitConnected=True)
        net.start()
        get_mbps = lambda text: float(text.split()[0])
        print("tcp", get_mbps(net.iperf(seconds=3, fmt="m")[0]))
        net["h1"].intf().config(bw=5)
        print("udp", get_mbps(net.iperf(l4Type="UDP", udpBw="8M", seconds=3, fmt="m")[1]))
    """)
    lines = run_isolated(*RUN_SCRIPT, script).splitlines()
    rates = {line[:3]: float(line[4:]) for line in lines if line.startswith(("tcp ", "udp "))}
    payload_fraction = 1448 / 1514
    assert rates["tcp"] == pytest.approx(mbps * payload_fraction, rel=0.1)
    assert rates["udp"] == pytest.approx(5 * payload_fraction, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("user", ["root", "unprivileged"])
def test_full_queue_on_one_switch_port_drops_nothing_on_another(write_script, user):
    script = write_script("""
        net = Mininet(SingleSwitchTopo(4), link=TCLink, waitConnected=True, autoStaticArp=True)
        net.start()
        net.pingAll()
        net["s1"].intf("s1-eth2").config(bw=1)
        (server := net["h2"].popen("iperf3 -s -1 --forceflush")).stdout.readline()
        client = net["h1"].popen("iperf3 -c 10.0.0.2 -u -b 10M -t 8")
        time.sleep(2)
        backlog = re.search(r"backlog \\S+ (\\d+)p", quietRun("tc -s qdisc show dev s1-eth2"))
        assert int(backlog[1]) > 300, backlog  # a socket's buffer holds about 90
        print(net["h3"].cmd("ping -qc100 -i0.02 -s1400 10.0.0.4"))
    """)
    assert "100 received" in run_isolated(*get_user_prefix(user), *RUN_SCRIPT, script)


@pytest.mark.parametrize(
    "starts_first", [pytest.param(True), pytest.param(False, marks=pytest.mark.slow)]
)
def test_remote_controller_on_the_machines_loopback(write_script, starts_first):
    script = write_script("""
        net = Mininet(SingleSwitchTopo(2), controller=partial(RemoteController, port=6700))
        net.start()
        print(flush=True)
        assert net.waitConnected(timeout=120) and net.pingAll() == 0
    """)
    launcher = write_script(
        f"""
        import subprocess
        from testbed.mininet_api.sandbox.port_relay import is_listening
        from testbed.mininet_api.sandbox.programs import CONTROLLER_ARGV
        from testbed.polling import wait_until
        start_script = lambda: subprocess.Popen({[*RUN_SCRIPT, str(script)]}, stdout=subprocess.PIPE)
        if not {starts_first}:
            (script := start_script()).stdout.readline()
        subprocess.Popen([*CONTROLLER_ARGV, "ptcp:6700:127.0.0.1"])
        assert wait_until(lambda: is_listening("127.0.0.1", 6700), 60, 0.01)
        exit((start_script() if {starts_first} else script).wait())
        """,
        "launcher.py",
        imports="",
    )
    output = run_isolated(sys.executable, launcher)
    assert "(2/2 received)" in output
    assert ("Unable to contact" in output) != starts_first


def test_manual_example_and_a_testbed_in_one_process(write_script):
    page = (PROJECT_ROOT / "docs" / "mininet.md").read_text()
    (example,) = re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)
    source = f"""{example}
import testbed
with testbed.up("fat-tree,k=2,vms=0") as net:
    assert net.pingAll() == 0
"""
    assert (
        run_isolated(sys.executable, write_script(source, imports="")).count("(2/2 received)") == 2
    )
