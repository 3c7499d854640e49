"""The conversion of OpenFlow port statistics."""

from types import SimpleNamespace

from testbed.control.counters import MISSING
from testbed.ovs.agent import UNSUPPORTED_COUNTER, convert_port_statistics


def test_unsupported_counter_is_missing():
    port = SimpleNamespace(tx_bytes=5, tx_packets=1, tx_dropped=UNSUPPORTED_COUNTER, rx_dropped=0)
    assert convert_port_statistics(port) == (5, 1, MISSING)
