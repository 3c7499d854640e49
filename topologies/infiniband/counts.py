"""The counts of a dump, shared by `topology show` and the report."""

from typing import Any

from topologies.infiniband.degraded import find_degraded_cables
from topologies.infiniband.machines import Site


def count_site(site: Site, *, has_vms: bool) -> dict[str, Any]:
    """Return the summary keys of `site`, unemulated devices included. `has_vms` zeroes `metal`."""
    inventory = site.inventory
    return {
        "switches": inventory.count_devices("switch"),
        "racks": len(site.racks),
        "leaves": len({far.guid for machine in site.machines for _, far in machine.cables}),
        "hosts": len(site.machines),
        "metal": 0 if has_vms else len(site.machines),
        "adapters": inventory.count_devices("adapter"),
        "sharp_nodes": len(site.sharp_nodes),
        "routers": inventory.count_devices("router"),
        "cables": len(inventory.cables),
        "degraded": find_degraded_cables(site),
        "incomplete": bool(inventory.gaps),
        "gaps": list(inventory.gaps),
    }
