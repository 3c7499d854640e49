"""Typed messages over a socket pair."""

import socket

import pytest

from testbed.control.channel import Channel, ErrorReply, SuccessReply
from testbed.control.engine_protocol import CancelTransfer, CloseConnections
from testbed.errors import TestbedError
from topologies.errors import InputError


@pytest.fixture
def channels():
    sender, receiver = socket.socketpair()
    with sender, receiver:
        receiver.settimeout(20)
        yield Channel(sender), Channel(receiver)


def test_batch_keeps_types_fields_and_order(channels):
    sender, receiver = channels
    sender.send_messages(CancelTransfer(transfer_id=7), CloseConnections())
    messages, _ = receiver.receive_messages()
    assert [type(message) for message in messages] == [CancelTransfer, CloseConnections]
    assert messages[0].transfer_id == 7


@pytest.mark.parametrize(
    ("reply", "error_type", "text"),
    [
        (ErrorReply(text="planted", is_input_error=True), InputError, "planted"),
        (ErrorReply(text="planted", is_input_error=False), TestbedError, "planted"),
        (CloseConnections(), TypeError, "expected one SuccessReply"),
    ],
)
def test_reply_of_another_type_raises(channels, reply, error_type, text):
    sender, receiver = channels
    sender.send_messages(reply)
    with pytest.raises(error_type, match=text):
        receiver.receive_message(SuccessReply)
