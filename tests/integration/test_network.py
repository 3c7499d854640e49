"""The emulated network, as users' programs see it."""

import pytest

import testbed
from testbed.errors import TestbedError
from testbed.ovs.datapath import has_kernel_datapath
from tests.support.helpers import get_bytes_by_port, measure_iperf_rates
from topologies.routing import routes

RATE_BPS = 50e6
TOPOLOGY = "fat-tree,k=4,vms=2,rate=50Mbit,loopback=80Mbit"


@pytest.fixture(scope="module", params=["linux", "ovs"])
def net(request):
    """At twice these rates, Open vSwitch's userspace datapath can fall behind on the longest path."""
    with testbed.up(
        TOPOLOGY, scale=1 if request.param == "linux" else 8, switch=request.param
    ) as net:
        yield net


def test_first_ping_between_all_pairs_has_no_loss(net):
    assert net.pingAll(timeout=5) == 0


def test_hostname_name_resolution_and_devices(net):
    assert net["h2-vm1"].cmd("hostname").strip() == "h2-vm1"
    assert net["h2-vm1"].cmd("getent hosts h9-vm2").split() == [net["h9-vm2"].IP(), "h9-vm2"]
    assert net["h2-vm1"].cmd("ls /sys/class/net").split()[:2] == ["ib0", "lo"]


def test_iperf3_throughput_at_each_locality(net):
    rates = measure_iperf_rates(
        net, [("h1-vm1", "h1-vm2"), ("h3-vm1", "h4-vm1"), ("h5-vm1", "h16-vm1")], 3
    )
    for rate, configured_bps in zip(rates, (80e6, RATE_BPS, RATE_BPS), strict=True):
        assert 0.94 <= rate * net.scale / configured_bps <= 1.02


@pytest.mark.parametrize(
    ("pairs", "bottleneck_bps"),
    [
        ([("h1-vm1", "h1-vm2"), ("h1-vm2", "h1-vm1")], 80e6),
        ([("h1-vm1", "h2-vm1"), ("h1-vm2", "h3-vm1")], RATE_BPS),
        ([("h1-vm1", "h3-vm1"), ("h2-vm1", "h3-vm2")], RATE_BPS),
    ],
    ids=["loopback", "host link", "switch port"],
)
def test_two_flows_share_a_bottleneck_equally(net, pairs, bottleneck_bps):
    # The two flows do not start at exactly the same time.
    assert [rate * net.scale for rate in measure_iperf_rates(net, pairs)] == pytest.approx(
        [bottleneck_bps / 2] * 2, rel=0.2
    )


def test_popen_kill_terminates_the_command(net):
    with net["h1-vm1"].popen(["sh", "-c", "echo started; exec sleep 1000"]) as process:
        assert process.stdout.readline() == b"started\n"
        process.kill()
        # This returns only once `sleep` has closed the pipe.
        assert process.stdout.read() == b""


def test_shell_exit_raises_and_shell_restarts(net):
    with pytest.raises(TestbedError, match="has exited"):
        net["h7-vm1"].cmd("exit")
    assert net["h7-vm1"].cmd("echo again").strip() == "again"


def test_routes_follow_link_down_and_up(net):
    uplink = routes(net.topology).path("h1-vm1", "h9-vm1")[1]
    for state, is_used in (("down", False), ("up", True)):
        net.configLinkStatus(uplink.node, uplink.peer, state)
        before = get_bytes_by_port(net)
        assert net.ping([net["h1-vm1"], net["h9-vm1"]], timeout=5) == 0
        key = uplink.node, uplink.interface
        assert (get_bytes_by_port(net)[key] > before[key]) == is_used


def test_links_above_a_gigabit_are_shaped():
    with testbed.up("fat-tree,k=2,hosts=2,vms=2,rate=1.5Gbit,loopback=2.5Gbit") as net:
        for dst, configured_bps in (("h1-vm2", 2.5e9), ("h2-vm1", 1.5e9), ("h3-vm1", 1.5e9)):
            # A busy machine can only lower a rate, so the best of three attempts counts.
            ratios = (
                measure_iperf_rates(net, [("h1-vm1", dst)], 1)[0] / configured_bps for _ in range(3)
            )
            assert next(ratio for ratio in ratios if ratio >= 0.94) <= 1.02


@pytest.mark.parametrize("switch", ["linux", "ovs"])
def test_64_vms_on_a_host_long_names_and_several_adapters(switch):
    leaf, host, metal = ("leaf" + "x" * 36, "host" + "y" * 36, "n" * 40)
    graph = {
        "switches": [leaf, "other"],
        "hosts": [{"name": host, "switch": [leaf, "other"], "vms": 64}],
        "metal": [{"name": metal, "switch": "other"}, {"name": "m", "switch": leaf}],
        "links": [[leaf, "other"], [leaf, leaf]],
    }
    with testbed.up(graph, switch=switch) as net:
        names = " ".join([*net.topology.workers, host])
        for name in (f"{host}-vm64", metal, "m"):
            script = 'for name; do ping -qc1 -W5 "$name" >/dev/null || echo "$name"; done; hostname'
            assert net[name].pexec(["sh", "-c", script, "-", *names.split()])[0] == f"{name}\n"
        if switch == "ovs":
            assert "nw_dst=10.0.0.0/24" in net[leaf].cmd("ovs-ofctl dump-flows", leaf)


def start_with_netem(topology, **options):
    """Yield a testbed of `topology`, or skip the test if the kernel has no netem."""
    try:
        with testbed.up(topology, scale=1, **options) as net:
            yield net
    except TestbedError as error:
        if "netem" not in str(error):
            raise
        pytest.skip("this kernel has no netem")


@pytest.fixture(params=["linux", "ovs"])
def delayed_net(request):
    yield from start_with_netem(
        "leaf-spine,spines=0,leaves=1,hosts=2,vms=0,rate=4Mbit,delay=50ms", switch=request.param
    )


def test_link_delay_and_loss(delayed_net, cli):
    def measure_round_trip_ms():
        return float(delayed_net["n1"].cmd("ping -qc3 -i.3 n2").split(" = ")[1].split("/")[0])

    assert 200 <= measure_round_trip_ms() <= 240
    assert 0.8 <= measure_iperf_rates(delayed_net, [("n1", "n2")], 6)[0] / 4e6 <= 1.02
    cli("link", "delay", "n1", "leaf1", "0", "--name", delayed_net.client.name)
    assert 100 <= measure_round_trip_ms() <= 140
    cli("link", "loss", "n1", "leaf1", "0.3", "--name", delayed_net.client.name)
    received = int(
        delayed_net["n1"].cmd("ping -qc100 -i.01 -W1 n2").split(" received")[0].split()[-1]
    )
    assert 25 <= received <= 75  # 49 on average, with a standard deviation of 5
    assert sum(row["drops"] for row in delayed_net.counters()) == 100 - received


def test_ovs_kernel_datapath_forwards():
    if not has_kernel_datapath():
        pytest.skip("this kernel has no Open vSwitch module")
    with testbed.up(
        "leaf-spine,leaves=2,hosts=1,vms=1,rate=4Mbit,routing=ecmp", switch="ovs"
    ) as net:
        assert net.pingAll(timeout=5) == 0
        assert 0.9 <= measure_iperf_rates(net, [("h1-vm1", "h2-vm1")], 4)[0] / 4e6 <= 1.02
        assert "system@ovs-system" in net["leaf1"].cmd("ovs-dpctl show")
