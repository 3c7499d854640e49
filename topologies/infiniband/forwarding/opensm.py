"""Compute a fabric's forwarding tables with one of OpenSM's routing engines."""

import re
import subprocess
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from topologies.errors import InputError
from topologies.infiniband.forwarding import ibsim
from topologies.infiniband.forwarding.matching import FabricTables, list_planes
from topologies.infiniband.forwarding.parser import NO_ENTRY, TableSet, read_tables
from topologies.infiniband.inventory import Cable, Inventory
from topologies.infiniband.machines import Site
from topologies.levels import compute_switch_levels

TIMEOUT_S = 600.0
"""For one run of OpenSM."""
MAX_LISTED_ERRORS = 2
_LOG_FLAGS = "0x43"  # errors, information, and the dump of the tables
_UNUSED_DUMPS = ("opensm.fdbs", "opensm-lid-matrix.dump", "opensm-subnet.lst")
_CONFIGURATION = "max_wire_smps 8\nmax_wire_smps2 8\nsingle_thread TRUE\n"
"""It affects only the speed, and keeps the machine's own file from applying."""


class _EngineResult(NamedTuple):
    tables: TableSet
    version: str


class _FallbackError(InputError):
    """OpenSM has configured the switches with another engine than the requested one."""


def compute_tables(
    site: Site, engine: str, switch_guids: Iterable[int], timeout_s: float = TIMEOUT_S
) -> FabricTables:
    """Return the tables of `engine` for each plane of `site` that has one of `switch_guids`."""
    if missing := ibsim.list_missing_requirements():
        raise InputError(
            f"this needs OpenSM and ibsim, and this machine lacks {', '.join(missing)}:"
            f" sudo apt-get install {ibsim.PACKAGES}"
        )
    tables = TableSet()
    for plane in list_planes(site.inventory, switch_guids):
        try:
            result = _PlaneRouter(site, plane, engine, timeout_s).compute_tables()
        except subprocess.TimeoutExpired:
            raise InputError(f"OpenSM did not finish within {timeout_s:g} s (timeout)") from None
        tables.by_guid |= result.tables.by_guid
        tables.lids |= result.tables.lids
    return FabricTables(site, tables, f"{result.version} with the {engine} engine")


def _compute_levels(site: Site, guids: set[int]) -> dict[int, int]:
    """Return the level of each switch among `guids`, as `Topology.levels` has it."""
    names = {guid: site.names[guid] for guid in sorted(guids) if site.inventory.is_switch(guid)}
    neighbors = {
        name: {names[far.guid] for _, far in site.inventory.cables_of[guid] if far.guid in names}
        - {name}
        for guid, name in names.items()
    }
    host_counts = Counter(
        names[guid]
        for machine in site.machines
        for guid in sorted({switch.guid for _, switch in machine.cables} & guids)
    )
    levels = compute_switch_levels(neighbors, host_counts)
    return {guid: levels[name] for guid, name in names.items()}


class _PlaneRouter:
    """Runs OpenSM on one connected component of `site`."""

    def __init__(self, site: Site, guids: set[int], engine: str, timeout_s: float) -> None:
        self._engine, self._timeout_s = engine, timeout_s
        inventory = site.inventory.select_devices(guids)
        cables = [
            cable for cable in inventory.cables if any(inventory.is_switch(e.guid) for e in cable)
        ]
        self._inventory = ibsim.prepare_inventory(Inventory(inventory.devices, tuple(cables)))
        self._ends = {
            end: simulated_end
            for cable, simulated_cable in zip(cables, self._inventory.cables, strict=True)
            for end, simulated_end in zip(cable, simulated_cable, strict=True)
        }
        """Each end of a cable as ibsim has it."""
        self._host_cables: list[Cable] = []
        for machine in site.machines:
            self._host_cables += [cable for cable in machine.cables if cable[1].guid in guids]
        self._levels = _compute_levels(site, guids)

    def compute_tables(self) -> _EngineResult:
        """Return the first result that connects all hosts, or else the first of the engine."""
        top_level = max(self._levels.values())
        roots = sorted(guid for guid, level in self._levels.items() if level == top_level)
        # ftree takes an impure fat-tree only with roots. Several roots may leave pairs unrouted.
        ftree_choices = [[], roots] if self._has_even_levels() else [roots]
        root_choices = {"ftree": ftree_choices, "updn": [roots, roots[:1]]}.get(self._engine, [[]])
        results, errors = [], []
        for root_guids in root_choices:
            try:
                results.append(self._run_engine(root_guids))
            except _FallbackError as error:
                errors.append(error)
            else:
                if self._connects_hosts(results[-1].tables):
                    return results[-1]
        if not results:
            raise errors[-1]
        return results[0]

    def _has_even_levels(self) -> bool:
        """Return whether the switches of each level have equally many uplinks, as in a pure fat-tree."""
        levels, cables_of = self._levels, self._inventory.cables_of
        uplink_counts = {
            (level, sum(levels.get(far.guid, 0) > level for _, far in cables_of[guid]))
            for guid, level in levels.items()
        }
        return len(uplink_counts) == len(set(levels.values()))

    def _connects_hosts(self, tables: TableSet) -> bool:
        lids = [self._ends[adapter].lid for adapter, _ in self._host_cables]
        leaves = [tables.by_guid[guid] for guid in {end.guid for _, end in self._host_cables}]
        return all(table.get_port(lid) != NO_ENTRY for table in leaves for lid in lids)

    def _run_engine(self, root_guids: list[int]) -> _EngineResult:
        with TemporaryDirectory(prefix="testbed-opensm-") as directory_name:
            directory = Path(directory_name)
            for name in _UNUSED_DUMPS:  # OpenSM skips a dump whose file it cannot create
                (directory / name).mkdir()
            (directory / "opensm.conf").write_text(_CONFIGURATION)
            with ibsim.start_simulator(self._inventory, directory, self._timeout_s) as simulator:
                process = simulator.run_program(
                    "opensm", "--config", "opensm.conf", "--once", "--routing_engine", self._engine,
                    "-D", _LOG_FLAGS, "--log_file", "opensm.log", "--dump_files_dir", ".",
                    # No real port has a switch's GUID, so OpenSM cannot take over a real fabric.
                    "--guid", hex(next(d.guid for d in self._inventory.devices if d.kind == "switch")),
                    *self._write_root_options(directory, root_guids),
                )  # fmt: skip
            log_path = directory / "opensm.log"
            log = log_path.read_text(errors="replace") if log_path.exists() else ""
            self._check_log(log, process)
            tables = read_tables(directory / "opensm-lfts.dump", reads_comments=False)
        tables.lids = {end.port_guid: self._ends[end].lid for end, _ in self._host_cables}
        version = re.search(r"OpenSM \d[\w.]*", log)
        return _EngineResult(tables, version[0] if version else "OpenSM")

    def _write_root_options(self, directory: Path, root_guids: list[int]) -> list[str]:
        """Write the files that name `root_guids` and the compute nodes. Return their options."""
        if not root_guids:
            return []
        guids = {"root_guid_file": root_guids}
        if self._engine == "ftree":  # it needs all compute nodes at one level
            guids["cn_guid_file"] = [
                self._ends[adapter].port_guid
                for adapter, switch in self._host_cables
                if self._levels[switch.guid] == 1
            ]
        for name, values in guids.items():
            (directory / name).write_text("".join(f"{guid:#018x}\n" for guid in values))
        return [word for name in guids for word in (f"--{name}", name)]

    def _check_log(self, log: str, process: subprocess.CompletedProcess[str]) -> None:
        """Raise unless `log` says that the requested engine has configured the switches."""
        engines = re.findall(r"(\w+) tables configured on all switches", log)
        if engines[-1:] == [self._engine] and not process.returncode:
            return
        errors = re.findall(r"(?m)(?:ERR \w{4}: |-> (?=Fabric (?:topology|has)))(.+)$", log)
        reason = "; ".join(list(dict.fromkeys(errors))[:MAX_LISTED_ERRORS])
        if engines and not process.returncode:
            raise _FallbackError(
                f"the {self._engine} engine cannot route this fabric, and OpenSM fell back to"
                f" {engines[-1]}: {reason or 'its log gives no reason'}"
            )
        output = (process.stdout + process.stderr).strip().rpartition("\n")[2]
        raise InputError(
            f"OpenSM configured no tables (exit status {process.returncode}): {reason or output}"
        )
