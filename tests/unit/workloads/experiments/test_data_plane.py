from pathlib import Path

import pytest

from topologies.errors import InputError
from topologies.parsing.spec import convert
from workloads.experiments.data_plane import DataPlaneSpec, parse_remote_address


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("remote", ("127.0.0.1", 6653)),
        ("remote,port=6633,ip=127.0.1.1", ("127.0.1.1", 6633)),
        ("remote,ip=localhost", ("127.0.0.1", 6653)),
        ("remote.py", None),
    ],
)
def test_remote_address(text, expected):
    assert parse_remote_address(Path(text)) == expected


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"controller": "remote,ip=192.0.2.1"}, "not an IPv4 loopback address"),
        ({"controller": "remote,ip=0.0.0.0"}, "not an IPv4 loopback address"),
        ({"controller": "remote,ip=host.invalid"}, "not an IPv4 loopback address"),
        ({"controller": "remote,port=65536"}, "port: .* <= 65535"),
        ({"controller": "remote,prot=1"}, "prot"),
        ({"controller": "remote,port=1,port=2"}, "twice"),
        ({"controller": "remote", "app": "reroute"}, "beside a remote controller"),
        ({"app": "remote"}, "not for `app`"),
        ({"app": "rerout"}, "neither a Python file, nor a module"),
        ({"app": "json.py"}, "neither a Python file, nor a module"),
    ],
)
def test_invalid_option_is_rejected(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        convert({"switch": "ovs"} | options, DataPlaneSpec, tmp_path)
