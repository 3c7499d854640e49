"""A node's InfiniBand adapters, as files under /sys/class/infiniband.

All programs of a node share one directory of these files, so a running program sees a migration.
The directory is created when the node first runs a program.
"""

import os
import shutil
from functools import lru_cache
from pathlib import Path

from analysis.storage.atomic import write_atomically
from testbed.control.paths import PRIVATE_DIRECTORY
from testbed.kernel import syscalls
from testbed.supervisor.isolation import mount_tmpfs_over
from topologies.infiniband.emulated import Adapter, Subnet
from topologies.infiniband.status import build_sysfs_files
from topologies.model import Topology

ADAPTERS_DIRECTORY = PRIVATE_DIRECTORY / "infiniband"
"""Has a subdirectory for each node."""
SYS_CLASS = Path("/sys/class")


def create_files(topology: Topology, node: str) -> None:
    """Write the adapter files of `node` in `topology`, unless they exist."""
    if not (ADAPTERS_DIRECTORY / node).exists():
        _write_files(ADAPTERS_DIRECTORY / node, _get_subnet(topology).list_adapters(node))


def update_files(previous: Topology, current: Topology) -> None:
    """Rewrite the files of the nodes whose adapters differ between `previous` and `current`."""
    if previous == current or not ADAPTERS_DIRECTORY.exists():
        return
    previous_subnet, subnet = _get_subnet(previous), _get_subnet(current)
    for directory in ADAPTERS_DIRECTORY.iterdir():
        adapters = subnet.list_adapters(directory.name)
        if adapters != previous_subnet.list_adapters(directory.name):
            _write_files(directory, adapters)


def mount_files(node: str) -> None:
    """Mount the files of `node` in this mount namespace, on a tmpfs: sysfs allows no mkdir."""
    other_classes = tuple(entry.name for entry in SYS_CLASS.iterdir() if entry.name != "infiniband")
    mount_tmpfs_over(SYS_CLASS, other_classes)
    mount_point = SYS_CLASS / "infiniband"
    mount_point.mkdir()
    syscalls.mount(str(ADAPTERS_DIRECTORY / node), str(mount_point), flags=syscalls.BIND)


@lru_cache(maxsize=2)
def _get_subnet(topology: Topology) -> Subnet:
    return Subnet(topology)


def _write_files(directory: Path, adapters: list[Adapter]) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    expected_paths = set()
    for adapter in adapters:
        root = directory / adapter.name
        expected_paths |= {root, *(root / "ports" / str(port.end.port) for port in adapter.ports)}
        for relative_path, text in build_sysfs_files(adapter).items():
            path = root / relative_path
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, f"{text}\n".encode(), lambda fd: os.fchmod(fd, 0o444))
    # Remove the ports and adapters of a VM's previous host.
    port_paths = [port for root in directory.iterdir() for port in (root / "ports").iterdir()]
    for path in (*port_paths, *directory.iterdir()):
        if path not in expected_paths:
            shutil.rmtree(path)
