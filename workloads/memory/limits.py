"""What the simulator does not model."""

from topologies.errors import InputError
from topologies.model import Topology


class NeedsEmulationError(InputError):
    """An experiment needs `feature`, which only the emulation has."""

    def __init__(self, feature: str) -> None:
        super().__init__(f"the simulation does not support {feature}: use --backend emulation")


def check_lossless(topology: Topology) -> None:
    """Raise `NeedsEmulationError` if a link of `topology` has `loss`, which the simulator does not model."""
    for link in topology.links:
        if link.loss:
            raise NeedsEmulationError(f"`loss`, which the link from {link.a} to {link.b} has")
