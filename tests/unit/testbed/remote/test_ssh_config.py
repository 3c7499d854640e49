"""Resolving destinations with `ssh -G`, which opens no connection."""

import subprocess

import pytest

from testbed.remote.ssh_config import Resolver
from topologies.errors import InputError


def resolve_host(directory, config, destination):
    (directory / "config").write_text(f"{config}\nHost *\nUserKnownHostsFile {directory}/known\n")
    return Resolver(directory / "config").resolve_host(destination)


def test_includes_and_identity_tokens(tmp_path):
    key = tmp_path / "key of me@a"
    subprocess.run(["ssh-keygen", "-qN", "", "-t", "ed25519", "-f", key], check=True)
    (tmp_path / "more").write_text(f'Host a\nPort 2222\nIdentityFile "{tmp_path}/key of %r@%h"\n')
    endpoint = resolve_host(tmp_path, f"Include {tmp_path}/mor*", "me@a")
    assert (endpoint.port, endpoint.identity_files) == (2222, [str(key)])


@pytest.mark.parametrize(
    ("destination", "expected"),
    [
        ("me@a:23", ("me", "a", 23)),
        ("fe80::1", ("default", "fe80::1", 22)),
        ("ssh://me@[fe80::1]:23", ("me", "fe80::1", 23)),
    ],
)
def test_destination_syntax(tmp_path, destination, expected):
    endpoint = resolve_host(tmp_path, "User default", destination)
    assert (endpoint.user, endpoint.hostname, endpoint.port) == expected


def test_jump_hosts_are_chained_in_order(tmp_path):
    last_hop = resolve_host(tmp_path, "Host a\nProxyJump first,%h-gateway", "a").jump_host
    assert (last_hop.jump_host.hostname, last_hop.hostname) == ("first", "a-gateway")


@pytest.mark.parametrize(
    ("config", "expected_error"),
    [
        ("Prot 22", "line 1: Bad configuration"),
        ("Host a\nProxyJump b\nHost b\nProxyJump a", "loop"),
    ],
)
def test_invalid_configuration(tmp_path, config, expected_error):
    with pytest.raises(InputError, match=expected_error):
        resolve_host(tmp_path, config, "a")
