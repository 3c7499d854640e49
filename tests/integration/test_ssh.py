"""`detect --hosts` against real sshd, from a node of a testbed. The ssh client is the reference."""

import json
import subprocess

import pytest

from testbed.backends.emulation.setups import build_interactive_setup
from testbed.capture import run_in_node
from testbed.client import start_testbed
from testbed.control import address
from testbed.detection.inside import detect
from testbed.detection.sshd import SSH_DIRECTORY
from tests.support.ssh_home import build_home_prefix
from topologies.exporters.yaml_graph import FORMATS
from workloads.detecting import DetectionRequest

DEFAULTS = f"Host *\nUser testbed\nIdentityFile {SSH_DIRECTORY}/id_ed25519\n"


@pytest.fixture(scope="module")
def client():
    """sshd runs in n1 to n4. In n4 it accepts only two unauthenticated connections at a time."""
    with start_testbed(
        build_interactive_setup("leaf-spine,spines=0,leaves=1,hosts=4,vms=0", None)
    ) as client:
        detect(
            client, DetectionRequest(method="script", workers=("n1", "n2", "n3"))
        ).get_complete_locations()
        script = f"""
            ssh-keygen -qt ecdsa -N '' -f {SSH_DIRECTORY}/ecdsa_key
            printf 'MaxStartups 2\\nHostKey {SSH_DIRECTORY}/ecdsa_key\\n' >>{SSH_DIRECTORY}/sshd_config
        """
        assert run_in_node(client, "n1", ["sh", "-ec", script], 60).status == 0
        detect(client, DetectionRequest(method="script", workers=("n4",))).get_complete_locations()
        yield client


class User:
    """A user on n1 with a separate home directory."""

    def __init__(self, client, home):
        self.client, self.home, self.ssh_directory = client, home, home / ".ssh"
        self.prefix = build_home_prefix(home, home / "passwd")
        self.ssh_directory.mkdir()
        (home / "dump").write_text(FORMATS["ibnetdiscover"](client.get_setup().topology))
        self.host_key, self.ecdsa_key, self.other_key = (
            self.run_command("cat", f"{SSH_DIRECTORY}/{name}.pub").stdout
            for name in ("host_key", "ecdsa_key", "id_ed25519")
        )

    def write_files(self, **contents):
        for name, text in contents.items():
            (self.ssh_directory / name).write_text(text)

    def run_command(self, *argv):
        return run_in_node(self.client, "n1", [*self.prefix, *argv], 100)

    def can_log_in(self, host):
        options = ["-oBatchMode=yes", "-oStrictHostKeyChecking=yes", "-oUpdateHostKeys=no"]
        return self.run_command("ssh", *options, host, "true").status == 0

    def detect_hosts(self, hosts, *options):
        """Return the names of the detected `hosts`, and standard error."""
        (self.home / "hosts").write_text("\n".join(hosts))
        files = f"--hosts={self.home}/hosts", f"--dump={self.home}/dump"
        result = self.run_command(*address.build_command_line("detect", "--json", *files, *options))
        assert "Traceback" not in result.stderr, result.stderr
        return [row["name"] for row in json.loads(result.stdout or "[]")], result.stderr


@pytest.fixture
def user(client, tmp_path):
    return User(client, tmp_path)


@pytest.mark.parametrize("proxy", ["ProxyJump n4", "ProxyCommand ssh -W %h:%p n4"])
def test_connections_dropped_by_max_startups_are_retried(user, proxy):
    user.write_files(
        config=f"Host worker*\nHostName n2\n{proxy}\n{DEFAULTS}", known_hosts=f"* {user.host_key}"
    )
    hosts = [f"worker{index}" for index in range(12)]
    detected, stderr = user.detect_hosts(hosts, "--timeout=60s")
    assert detected == hosts, stderr


ACCEPTED_OPTIONS = {
    "missing-identity": "HostName n2\nIdentityFile ~/.ssh/missing",
    "proxy-jump-none": "HostName n2\nProxyJump none\nHost target\nProxyJump unknown",
    "trailing-comments": "HostName n2 # rack 1\nPort 22 # default",
    "conditional-include": "HostName n2\nHost other\nInclude wrong_port",
    "jump-chain": "HostName n2\nProxyJump testbed@n3:22,ssh://n1",
}


@pytest.mark.parametrize("case", ACCEPTED_OPTIONS)
def test_configuration_accepted_by_openssh(user, case):
    user.write_files(
        config=f"Host target\n{ACCEPTED_OPTIONS[case]}\n{DEFAULTS}",
        wrong_port="Host *\nPort 9\n",
        known_hosts=f"n1,n2,n3 {user.host_key}",
    )
    assert user.can_log_in("target")
    detected, stderr = user.detect_hosts(["target"])
    assert detected == ["target"], stderr


def test_known_hosts_entries_accepted_by_openssh(user):
    user.write_files(hashed=f"n3 {user.host_key}")
    subprocess.run(["ssh-keygen", "-Hf", user.ssh_directory / "hashed"], check=True)
    (user.ssh_directory / "hashed").rename(user.ssh_directory / "hashed hosts")
    user.write_files(
        config=f'Host n3\nUserKnownHostsFile /missing "~/.ssh/hashed hosts"\n'
        f"Host aliased\nHostName n3\nHostKeyAlias rack1\n{DEFAULTS}",
        known_hosts=f"n1 {user.host_key}n1 {user.other_key}n2 {user.other_key}n2 {user.host_key}"
        f"n4 {user.ecdsa_key}rack1 {user.host_key}",
    )
    hosts = ["n1", "n2", "n3", "n4", "aliased"]
    assert all(map(user.can_log_in, hosts))
    detected, stderr = user.detect_hosts(hosts)
    assert detected == hosts, stderr


@pytest.mark.parametrize(
    ("entries", "option", "expected_error"),
    [
        ("", "", "'n3' not found in known_hosts"),
        ("@cert-authority n3 {good}", "", "'n3' not found in known_hosts"),
        ("n3 {good}", "HostKeyAlias rack1", "'rack1' not found in known_hosts"),
        ("n3 {bad}", "", "of 'n3' is not the one in known_hosts"),
        ("n3 {good}@revoked n3 {good}", "", "of 'n3' is revoked"),
        ("n3 {good}", "RevokedHostKeys {directory}/revoked", "of 'n3' is revoked"),
        ("n3 {good}", "RevokedHostKeys {directory}/krl", "of 'n3' is revoked"),
    ],
    ids=["unknown", "authority", "alias", "changed", "revoked", "revoked-list", "revoked-krl"],
)
def test_untrusted_host_key_is_refused_for_worker_and_jump_host(
    user, entries, option, expected_error
):
    directory = user.ssh_directory
    user.write_files(
        config=f"Host n3\n{option.format(directory=directory)}\n"
        f"Host n2\nRevokedHostKeys {directory}/other_krl\n"
        f"Host behind\nHostName n2\nProxyJump n3\nHost *\nStrictHostKeyChecking no\n{DEFAULTS}",
        known_hosts=f"n2 {user.host_key}" + entries.format(good=user.host_key, bad=user.other_key),
        revoked=user.host_key,
        other=user.other_key,
    )
    for krl, keys in (("krl", "revoked"), ("other_krl", "other")):
        subprocess.run(["ssh-keygen", "-qkf", krl, keys], cwd=directory, check=True)
    assert not user.can_log_in("n3")
    detected, stderr = user.detect_hosts(["n2", "n3", "behind"])
    assert detected == ["n2"], stderr
    assert "cannot locate n3, behind:" in stderr and expected_error in stderr


@pytest.mark.parametrize("proxy", ["ProxyJump {}", "ProxyCommand ssh -W %h:%p {}"])
def test_authentication_failure_is_not_retried(user, proxy):
    user.write_files(
        config=f"Host n2\n{proxy.format('stranger@n3')}\n{DEFAULTS}BatchMode yes\n",
        known_hosts=f"* {user.host_key}",
    )

    def count_logins():
        return user.run_command("cat", f"{SSH_DIRECTORY}/n3.log").stdout.count(
            "Invalid user stranger"
        )

    initial_count = count_logins()
    detected, stderr = user.detect_hosts(["n2"])
    assert (detected, count_logins() - initial_count) == ([], 1), stderr
