"""Determine which values of a topology are measured, published or assumed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from topologies.calibration.citations import (
    DEFAULT_ASSUMPTION,
    USER_ASSUMPTION,
    Basis,
    Citation,
    Input,
    Provenance,
)
from topologies.errors import add_error_context, create_choice_error
from topologies.graph import DEFAULT_LATENCY, DEFAULT_RATE, Fabric
from topologies.model import TIER_NAMES, TIERS, Topology
from topologies.parsing.spec import Spec, normalize_key
from topologies.units import Duration, Quantity, Rate
lazy from topologies.infiniband.speeds import get_cable_speed

CALIBRATION_MTU = Fabric().mtu
"""A calibrated rate gives the measured goodput only at this MTU."""
SIGNIFICANT_DIGITS = 5
MEASURABLE_KEYS: dict[str, type[Quantity]] = {"rate": Rate, "loopback": Rate, "latency": Duration}

DEFAULT_RATE_BASIS = Basis("published", "the data rate of 4xFDR InfiniBand")
DEFAULT_LATENCY_BASIS = Basis(
    "published", "osu_latency on 100 Gbit/s InfiniBand, in stackhpc/hpc-tests"
)
DEFAULT_LOOPBACK_BASIS = Basis(
    "published",
    "equal to the host link's rate, as with ib_write_bw from a port to itself in"
    " microsoft/superbenchmark and Azure/azurehpc-health-checks",
)
UPLINK_BASIS = Basis("assumed", "equal to the measured rate of the host links")


class MeasuredValues(Spec, frozen=True):
    """An item of the key `measured`: the values that `calibrate` derived from `source`.

    A key counts as measured only while it has the value that is recorded here.
    """

    source: str
    values: dict[str, Any]


def format_quantity(value: Quantity) -> str:
    """Return `value` with `SIGNIFICANT_DIGITS` and a unit, as text that its type parses."""
    unit = str(value).split()[1] if value else "s"
    return f"{float(f'{value / value.units[unit]:.{SIGNIFICANT_DIGITS}g}'):g} {unit}"


def build_provenance(
    topology: Topology,
    user_keys: Mapping[str, Any],
    measured: Sequence[MeasuredValues],
    dump_name: str = "",
) -> Provenance:
    """Cite the values of `topology` that are in `measured`, or that `user_keys` leaves unset.

    `dump_name` is the file from which `topology` was imported, if any.
    """
    with add_error_context("measured"):
        citations = list(_cite_measurements(topology, measured))
    defaults = [
        *_cite_default_rates(topology, dump_name),
        *_cite_default_loopbacks(topology),
        Citation("latency", float(DEFAULT_LATENCY), DEFAULT_LATENCY_BASIS),
        Citation("mtu", CALIBRATION_MTU, DEFAULT_ASSUMPTION),
    ]
    set_keys = set(_list_nested_keys(user_keys))
    if set_keys & {"rate", "core", "oversubscription"}:
        set_keys.add("uplink")
    citations += [citation for citation in defaults if citation.key not in set_keys]
    return Provenance(tuple(citations))


def _cite_measurements(
    topology: Topology, measured: Sequence[MeasuredValues]
) -> Iterator[Citation]:
    for item in measured:
        for key, text in item.values.items():
            if key not in MEASURABLE_KEYS:
                raise create_choice_error("key", key, MEASURABLE_KEYS)
            value = float(MEASURABLE_KEYS[key].parse(text))
            if key == "latency" or topology.mtu == CALIBRATION_MTU:
                yield Citation(key, value, Basis("measured", item.source))
                if key == "rate":
                    yield Citation("uplink", value, UPLINK_BASIS)


def _cite_default_rates(topology: Topology, dump_name: str) -> Iterator[Citation]:
    rates, basis = {float(DEFAULT_RATE)}, DEFAULT_RATE_BASIS
    if topology.origin:
        rates = {link.rate_bps for link in topology.links}
        basis = Basis("measured", f"{dump_name} (the data rates of the negotiated link speeds)")
        cables = topology.origin.inventory.cables
        if not all(map(get_cable_speed, cables)):
            basis = Basis("assumed", f"{dump_name}, in which some cables have no known speed")
    for rate in sorted(rates):
        yield Citation("rate", rate, basis)
        yield Citation("uplink", rate, basis)


def _cite_default_loopbacks(topology: Topology) -> Iterator[Citation]:
    link_rates = {link.rate_bps for link in topology.links}
    for rate in sorted({node.loopback_bps for node in topology.nodes if node.loopback_bps}):
        yield Citation(
            "loopback", rate, DEFAULT_LOOPBACK_BASIS if rate in link_rates else DEFAULT_ASSUMPTION
        )


def _list_nested_keys(data: object) -> Iterator[str]:
    """Yield the keys of `data` and of the mappings in it, such as a host's own `rate`."""
    if isinstance(data, Mapping):
        yield from (normalize_key(str(key)) for key in data)
        data = list(data.values())
    if isinstance(data, list | tuple):
        for item in data:
            yield from _list_nested_keys(item)


def list_topology_inputs(topology: Topology) -> Iterator[Input]:
    """Yield the rates, times and MTU of `topology`, each with its basis."""

    def create_input(name: str, key: str, value: float) -> Input:
        text = format_quantity(value) if isinstance(value, Quantity) else f"{value:g}"
        return Input(name, text, topology.provenance.find_basis(key, value) or USER_ASSUMPTION)

    for tier in TIERS:
        key = {"loopback": "loopback", "host": "rate"}.get(tier, "uplink")
        for rate in sorted({port.rate_bps for port in topology.ports if port.tier == tier}):
            yield create_input(TIER_NAMES[tier].capitalize(), key, Rate(rate))
    yield create_input("Latency", "latency", Duration(topology.latency_s))
    for delay_s in sorted({link.delay_s for link in topology.links} - {0}):
        yield create_input("Link delay", "delay", Duration(delay_s))
    for loss in sorted({link.loss for link in topology.links} - {0}):
        yield create_input("Link loss", "loss", loss)
    yield create_input("MTU", "mtu", topology.mtu)
