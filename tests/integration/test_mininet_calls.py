"""A Mininet call either works, or raises before it changes anything."""

import pytest

import testbed
from topologies.errors import InputError


@pytest.fixture(scope="module")
def net():
    with testbed.up("leaf-spine,spines=1,leaves=2,hosts=1,vms=0") as net:
        yield net


@pytest.mark.parametrize(
    "call",
    [
        "net.addNAT()",
        "net.addHost('extra')",
        "net.addSwitch('s9')",
        "net.addController()",
        "net.addLink('n1', 'n2')",
        "net.delLinkBetween(net['n1'], net['leaf1'])",
        "net.delHost(net['n1'])",
        "net.staticArp()",
        "net.links[0].delete()",
        "net['n1'].intf().config(bw=10)",
        "net['n1'].intf().rename('eth9')",
        "net['n1'].setIP('10.9.9.9')",
        "net['n1'].setMAC('02:00:00:00:00:09')",
        "net['n1'].linkTo(net['n2'])",
        "net['leaf1'].stop()",
    ],
)
def test_unsupported_call_raises_and_changes_nothing(net, call):
    def get_state():
        interfaces = [(i.name, i.IP(), i.MAC()) for node in net.values() for i in node.intfList()]
        return net.keys(), list(net.links), interfaces

    before = get_state()
    with pytest.raises(NotImplementedError, match="not supported"):
        eval(call)
    assert get_state() == before


def test_link_status_ignores_letter_case(net):
    for status, is_up in (("UP", True), ("Down", False), ("UP", True)):
        net.configLinkStatus("n1", "leaf1", status)
        assert net["n1"].intf().isUp() == is_up
        assert ("UP" in net["n1"].cmd("ip -br link show ib0").split()) == is_up


def test_unknown_link_status_is_rejected(net):
    with pytest.raises(InputError, match="'on'"):
        net.configLinkStatus("n1", "leaf1", "on")
    assert net.pingAll(timeout=5) == 0
