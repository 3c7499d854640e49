"""Turn a user's request into the `Setup` that the supervisor builds."""

from weakref import WeakKeyDictionary

from testbed.control.messages import RemoteController, Setup
from testbed.control.scale import Scale
from topologies.errors import add_error_context
from topologies.model import Topology
from topologies.units import Rate, format_count
lazy from testbed.backends.emulation.scale import choose_interactive_scale, choose_trial_scale
lazy from topologies.parsing.spec import Factor, convert
lazy from topologies.sources import TopologySource, load
lazy from workloads.experiments.data_plane import DataPlaneSpec, parse_remote_address, resolve_app
lazy from workloads.experiments.matrix import Group

_group_setups: WeakKeyDictionary[Group, Setup] = WeakKeyDictionary()


def resolve_group_setup(group: Group) -> Setup:
    """Return the setup of the first attempt at `group`. Its scale is chosen once."""
    if group not in _group_setups:
        scale = choose_trial_scale(
            group.plan.demand,
            group.topology,
            group.fixed_scale,
            group.fixed_byte_scale,
            group.backend_spec.switch,
        )
        _group_setups[group] = _build_setup(group.topology, scale, group.backend_spec)
    return _group_setups[group]


def build_interactive_setup(
    source: TopologySource | Topology, scale: float | str | None, **data_plane_options: object
) -> Setup:
    """Return the setup for `up`: `source` at `scale`, with `data_plane_options`."""
    topology = source if isinstance(source, Topology) else load(source)
    with add_error_context("scale"):
        rate_scale = None if scale in (None, "auto") else convert(str(scale), Factor)
    data_plane = convert(data_plane_options, DataPlaneSpec)
    return _build_setup(
        topology, choose_interactive_scale(topology, rate_scale, data_plane.switch), data_plane
    )


def describe_setup(setup: Setup) -> str:
    """Return a sentence on the size and the scale of `setup`."""
    topology = setup.topology
    real_bps = topology.get_host_link(topology.workers[0]).rate_bps
    return (
        f"{topology.name}, with {format_count(len(topology.workers), 'worker')} on"
        f" {format_count(len(topology.endpoints), 'machine')} in"
        f" {format_count(len(topology.racks), 'rack')}. At scale {setup.scale.rate:g}, a link of"
        f" {Rate(real_bps)} runs at {Rate(setup.scale.to_emulated_bps(real_bps))}."
    )


def _build_setup(topology: Topology, scale: Scale, data_plane: DataPlaneSpec) -> Setup:
    scale.check(topology)
    app = resolve_app(data_plane.app) if data_plane.app else None
    controller: str | RemoteController | None = None
    if data_plane.controller:
        address = parse_remote_address(data_plane.controller)
        controller = RemoteController(*address) if address else resolve_app(data_plane.controller)
    return Setup(topology, scale, data_plane.switch, app, controller)
