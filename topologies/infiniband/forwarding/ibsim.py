"""Run the real OpenSM on a fabric that ibsim simulates. Neither needs privileges."""

import os
import secrets
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from topologies.errors import InputError
from topologies.infiniband.inventory import MAX_UNICAST_LID, CableEnd, Inventory
from topologies.infiniband.writing import MAX_SWITCH_PORTS, format_dump

PACKAGES = "opensm ibsim-utils libumad2sim0"
PROGRAM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
POLL_INTERVAL_S = 0.01
_LIBRARY = "umad2sim/libumad2sim.so"
_simulator_numbers = count()


def list_missing_requirements() -> list[str]:
    """Return the programs and libraries that `routing=opensm-ENGINE` needs and does not find."""
    programs = ("opensm", "ibsim", "setpriv", "chrt", "taskset")
    missing = [name for name in programs if not shutil.which(name, path=PROGRAM_PATH)]
    return missing if _find_library() else [*missing, Path(_LIBRARY).name]


def _find_library() -> Path | None:
    patterns = (f"lib*/{_LIBRARY}", f"lib/*/{_LIBRARY}", f"local/lib*/{_LIBRARY}")
    return next((path for pattern in patterns for path in Path("/usr").glob(pattern)), None)


def prepare_inventory(inventory: Inventory) -> Inventory:
    """Return `inventory` as ibsim accepts it. Valid LIDs and switch GUIDs stay.

    Descriptions and speeds do not affect routes, and ibsim cannot read them all.
    """
    used_lids: set[int] = set()
    taken_lids = {end.lid for cable in inventory.cables for end in cable}
    spare_lids = (lid for lid in count(1) if lid not in taken_lids)

    def assign_lid(lid: int) -> int:
        lid = lid if 0 < lid <= MAX_UNICAST_LID and lid not in used_lids else next(spare_lids)
        used_lids.add(lid)
        return lid

    # ibsim numbers an adapter's ports from its node GUID, which may give another device's GUID.
    used_guids = {device.guid for device in inventory.devices if device.kind == "switch"}
    spare_guids = (guid for guid in count(256, 256) if guid not in inventory.by_guid)
    devices, ends = [], {}
    for device in inventory.devices:
        own_ends = [near for near, _ in inventory.cables_of[device.guid]]
        guid, lid, port_count = device.guid, 0, max(end.port for end in own_ends)
        if port_count > MAX_SWITCH_PORTS:
            raise InputError(
                f"{device.description} uses port {port_count}; an InfiniBand switch has at most"
                f" {MAX_SWITCH_PORTS}"
            )
        if device.kind == "switch":
            lid = assign_lid(device.lid)
        else:
            if any(guid + end.port in used_guids for end in own_ends):
                guid = next(spare_guids)
            used_guids.update(guid + end.port for end in own_ends)
        for end in own_ends:
            port_guid = guid if lid else guid + end.port
            ends[end] = CableEnd(guid, end.port, port_guid, lid or assign_lid(end.lid), 0, "4xQDR")
        devices.append(
            replace(
                device, guid=guid, description="node", ports=port_count, lid=lid, described=True
            )
        )
    return Inventory(tuple(devices), tuple((ends[a], ends[b]) for a, b in inventory.cables))


class Simulator:
    """Runs programs in `directory`, on the simulated fabric, until the monotonic time `deadline_s`."""

    def __init__(self, directory: Path, deadline_s: float) -> None:
        self.directory, self.deadline_s = directory, deadline_s
        self.socket_name = f"testbed-{secrets.token_hex(8)}"
        cpus = sorted(os.sched_getaffinity(0))
        cpu = cpus[(os.getpid() + next(_simulator_numbers)) % len(cpus)]
        self.launcher = f"setpriv --pdeathsig KILL chrt --batch 0 taskset -c {cpu}".split()
        """ibsim and its client exchange every packet. On one CPU and without preemption at each
        wake-up, that takes half the time."""
        self.environment = {
            "PATH": PROGRAM_PATH,
            "IBSIM_SOCKNAME": self.socket_name,
            **dict.fromkeys(("OSM_CACHE_DIR", "OSM_TMP_DIR"), str(directory)),
        }

    def run_program(self, *argv: str) -> subprocess.CompletedProcess[str]:
        """Run `argv` at the first switch. Raise `TimeoutExpired` at the deadline."""
        return subprocess.run(
            [*self.launcher, *argv],
            cwd=self.directory,
            env=self.environment | {"LD_PRELOAD": str(_find_library())},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=self.deadline_s - time.monotonic(),
        )


@contextmanager
def start_simulator(inventory: Inventory, directory: Path, timeout_s: float) -> Iterator[Simulator]:
    """Load `inventory`, from `prepare_inventory`, into ibsim for at most `timeout_s`."""
    simulator = Simulator(directory, time.monotonic() + timeout_s)
    (directory / "fabric.txt").write_text(format_dump(inventory))
    argv = [*simulator.launcher, "ibsim", "-s", "-n", *_list_limits(inventory), "fabric.txt"]
    log_path = directory / "ibsim.log"
    with (
        log_path.open("w") as log,
        subprocess.Popen(
            argv, cwd=directory, env=simulator.environment, stdin=subprocess.DEVNULL, stdout=log,
            stderr=log,
        ) as process,
    ):  # fmt: skip
        try:
            # This is the last socket that ibsim opens.
            address = f"@{simulator.socket_name}:out9".encode()
            while address not in Path("/proc/net/unix").read_bytes():
                if process.poll() is not None:
                    last_lines = log_path.read_text(errors="replace").splitlines()[-2:]
                    raise InputError(f"ibsim rejected the fabric: {' '.join(last_lines)}")
                if time.monotonic() > simulator.deadline_s:
                    raise subprocess.TimeoutExpired("ibsim", timeout_s)
                time.sleep(POLL_INTERVAL_S)
            yield simulator
        finally:
            process.kill()


def _list_limits(inventory: Inventory) -> Sequence[str]:
    """Return the options that size ibsim's arrays for `inventory`."""
    limits = {
        "-N": len(inventory.devices),
        "-S": inventory.count_devices("switch"),
        "-P": sum(device.ports + 1 for device in inventory.devices),
        "-L": MAX_UNICAST_LID,
    }
    return [word for option, limit in limits.items() for word in (option, str(limit + 1))]
