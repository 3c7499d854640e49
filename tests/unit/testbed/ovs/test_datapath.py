"""The lookup of generic netlink families."""

from testbed.ovs.datapath import has_family


def test_netlink_family_lookup():
    assert [has_family("nlctrl"), has_family("no_such_family")] == [True, False]
