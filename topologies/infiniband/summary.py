"""Summarize a dump for `topology show`."""

from typing import Any

from msgspec.structs import replace

from topologies.errors import InputError
from topologies.infiniband.counts import count_site
from topologies.infiniband.importing import Dump, DumpOptions
from topologies.summary import summarize_topology


def summarize_dump(dump: Dump) -> dict[str, Any]:
    """Return the summary of `dump`, and under `refusal` the reason if it cannot be emulated."""
    try:
        topology = dump._replace(options=replace(dump.options, incomplete=True)).build()
    except InputError as error:
        if dump.options != DumpOptions():
            raise
        return {"name": dump.name} | count_site(dump.site, has_vms=False) | {"refusal": str(error)}
    is_refused = dump.site.inventory.gaps and not dump.options.incomplete
    return summarize_topology(topology) | {
        "refusal": "only with `,incomplete=yes`" if is_refused else None
    }
