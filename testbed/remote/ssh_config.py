"""Resolve SSH destinations with OpenSSH: options with `ssh -G`, host keys with `ssh-keygen -F`."""

import os
import pwd
import re
import shlex
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from hashlib import sha1
from pathlib import Path

import paramiko

from testbed.errors import TestbedError
from topologies.errors import InputError

DEFAULT_PORT = 22
MAX_JUMP_HOSTS = 16
TOOL_TIMEOUT_S = 60
_DESTINATION = re.compile(r"(?:ssh://)?(?:(.+)@)?(\[.+\]|[^:]+|.*)(?::(\d+))?")
"""User, host and port. An IPv6 address needs brackets only before a port."""

type SshOptions = dict[str, list[str]]
"""The values of each lower-case keyword that `ssh -G` prints."""


@dataclass(frozen=True)
class KnownKeys:
    """The host keys that OpenSSH's files list for one host."""

    name: str
    """The name under which known_hosts lists the host."""
    trusted: dict[str, str]
    """The type of each key, by its Base64 encoding."""
    revoked: set[str]


@dataclass(frozen=True)
class Endpoint:
    """The resolved SSH options of one destination."""

    hostname: str
    port: int
    user: str
    identity_files: list[str]
    forward_agent: bool
    known_keys: KnownKeys
    jump_host: Endpoint | None
    proxy_command: str | None


@dataclass
class Resolver:
    """Caches the endpoint of each destination and jump host, because each costs subprocesses."""

    config_file: Path | None = None
    """Replaces the user's and the system's configuration, as `ssh -F` does."""
    _endpoints: dict[str, Endpoint] = field(default_factory=dict, init=False)

    def resolve_hosts(self, destinations: list[str]) -> dict[str, Endpoint]:
        """Resolve all `destinations` concurrently."""
        with ThreadPoolExecutor() as pool:
            return dict(zip(destinations, pool.map(self.resolve_host, destinations), strict=True))

    def resolve_host(self, route: str, depth: int = 0) -> Endpoint:
        """Resolve `route`: `[USER@]HOST[:PORT]`, after any jump hosts in the syntax of ProxyJump.

        `depth` is the number of jump hosts followed so far.
        """
        if depth > MAX_JUMP_HOSTS:
            raise InputError(f"the SSH configuration has a ProxyJump loop through {route}")
        if route not in self._endpoints:
            self._endpoints[route] = self._build_endpoint(route, depth)
        return self._endpoints[route]

    def _build_endpoint(self, route: str, depth: int) -> Endpoint:
        options = self._query_options(route)
        tokens = _build_tokens(options)
        jump_route, proxy_command = (
            _expand_tokens(options[keyword][0], tokens) if keyword in options else None
            for keyword in ("proxyjump", "proxycommand")
        )
        identity_files = [
            os.path.expandvars(_expand_tokens(re.sub("^~/", "%d/", path), tokens))
            for path in options.get("identityfile", [])
        ]
        return Endpoint(
            hostname=options["hostname"][0],
            port=int(options["port"][0]),
            user=options["user"][0],
            identity_files=list(filter(_is_usable_identity, identity_files)),
            forward_agent=options["forwardagent"] == ["yes"],
            known_keys=_find_known_keys(options),
            jump_host=self.resolve_host(jump_route, depth + 1) if jump_route else None,
            proxy_command=proxy_command,
        )

    def _query_options(self, route: str) -> SshOptions:
        jump_route, _, destination = route.rpartition(",")
        match = _DESTINATION.fullmatch(destination)
        assert match
        user, host, port = match.groups()
        host = host.strip("[]")
        argv = ["ssh", "-G", "-T"]
        flags = {"-F": self.config_file, "-J": jump_route, "-l": user, "-p": port}
        for flag, value in flags.items():
            if value:
                argv += [flag, str(value)]
        result = _run_tool([*argv, "--", host])
        if result.returncode:
            reason = "; ".join(result.stderr.splitlines())
            raise InputError(f"cannot use the SSH configuration for {destination}: {reason}")
        options: SshOptions = {"host": [host]}  # old releases of ssh do not print this keyword
        for line in result.stdout.splitlines():
            keyword, _, value = line.partition(" ")
            options.setdefault(keyword, []).append(value)
        return options


def _run_tool(argv: list[str], stdin: str = "") -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            argv, input=stdin, capture_output=True, errors="surrogateescape", timeout=TOOL_TIMEOUT_S
        )
    except FileNotFoundError:
        raise TestbedError(f"{argv[0]} is not on PATH: install openssh-client") from None
    except subprocess.TimeoutExpired:
        raise TestbedError(f"`{shlex.join(argv)}` timed out after {TOOL_TIMEOUT_S} s") from None


def _build_tokens(options: SshOptions) -> dict[str, str]:
    """Build the TOKENS of ssh_config(5), which `ssh -G` leaves in IdentityFile and proxy options."""
    account, local_host = pwd.getpwuid(os.getuid()), socket.gethostname()
    tokens = {
        "%": "%",
        "d": account.pw_dir,
        "h": options["hostname"][0],
        "i": str(account.pw_uid),
        "j": options.get("proxyjump", [""])[0],
        "k": options.get("hostkeyalias", options["host"])[0],
        "L": local_host.partition(".")[0],
        "l": local_host,
        "n": options["host"][0],
        "p": options["port"][0],
        "r": options["user"][0],
        "u": account.pw_name,
    }
    return tokens | {"C": sha1("".join(tokens[key] for key in "lhprj").encode()).hexdigest()}


def _expand_tokens(text: str, tokens: dict[str, str]) -> str:
    return re.sub("%(.)", lambda match: tokens.get(match[1], match[0]), text)


@cache
def _is_usable_identity(path: str) -> bool:
    """Return False if the key at `path` is missing, encrypted or unsupported by Paramiko."""
    try:
        paramiko.PKey.from_path(path)
    except Exception:  # Paramiko and cryptography raise many unrelated types
        return False
    return True


def _find_known_keys(options: SshOptions) -> KnownKeys:
    hostname, port = options["hostname"][0], int(options["port"][0])
    names = [hostname] if port == DEFAULT_PORT else [f"[{hostname}]:{port}", hostname]
    names = options.get("hostkeyalias", names)
    # `ssh -G` joins the paths with spaces, and does not quote the spaces within a path.
    paths = [
        Path(path).expanduser()
        for keyword in ("userknownhostsfile", "globalknownhostsfile")
        for value in options.get(keyword, [])
        for path in re.split(" (?=[/~])", value)
    ]
    trusted, revoked = {}, set()
    for name in names:
        for path in filter(os.path.isfile, paths):
            entries = _run_tool(["ssh-keygen", "-q", "-F", name, "-f", str(path)]).stdout
            for entry in entries.splitlines():
                match entry.split():
                    case ["@revoked", _, _, key, *_]:
                        revoked.add(key)
                    case [pattern, key_type, key, *_] if not pattern.startswith(("@", "#")):
                        trusted[key] = key_type
        if trusted:  # like ssh, use the name without the port only if the port has no entry
            break
    for filename in options.get("revokedhostkeys", []):
        revoked |= _find_revoked_keys(Path(filename).expanduser(), trusted)
    return KnownKeys(names[0], trusted, revoked)


def _find_revoked_keys(path: Path, key_types: dict[str, str]) -> set[str]:
    """Return the keys of `key_types` that `path`, a KRL or a list of public keys, revokes."""
    content = path.read_bytes()
    if not content.startswith(b"SSHKRL"):
        return {key for key in key_types if key.encode() in content}
    argv = ["ssh-keygen", "-Q", "-f", str(path), "/dev/stdin"]
    return {key for key in key_types if _run_tool(argv, f"{key_types[key]} {key}\n").returncode}
