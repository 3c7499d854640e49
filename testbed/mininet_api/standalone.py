"""`testbed.Mininet`: a network that Mininet's own classes build, in a sandbox.

After this module is imported, all of Mininet's classes in the process use the sandbox.
"""

from typing import Any, Self

from testbed.mininet_api.patches import links, network, nodes, prompt  # noqa: F401

_open_networks: set[Mininet] = set()


class Mininet(network.Mininet):  # type: ignore[name-defined]
    """Takes the arguments of `mininet.net.Mininet`. As a context manager, it stops on exit.

    The networks of a process share one sandbox, which closes when the last of them stops.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        _open_networks.add(self)
        try:
            super().__init__(*args, **kwargs)
        except BaseException:
            if hasattr(self, "built"):
                self.stop()
            _open_networks.discard(self)
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        """Stop the network. If it is the last one, kill every process of the sandbox."""
        try:
            super().stop()
        finally:
            _open_networks.discard(self)
            if not _open_networks:
                nodes.release_sandbox()
