"""The flow hash, which selects a flow's adapters and one of its equal-cost paths."""

from collections import Counter
from hashlib import blake2b

from topologies.model import Topology
from topologies.routing.adapters import AdapterGraph, AdapterPair, Rail
from topologies.routing.shortest_paths import routes


class FlowHasher:
    """With the same seed, the same sequence of flows always gets the same hashes.

    A hash is a mixed-radix number. From the lowest, its digits are the source's adapter address,
    the destination's, and the choice at each ECMP hop. A node with one address has no digit.
    """

    def __init__(self, topology: Topology, seed: int) -> None:
        self._is_ecmp, self._seed = topology.routing == "ecmp", seed
        self._adapter_ips = topology.adapter_ips
        self._flow_counts: Counter[tuple[str, str]] = Counter()
        self.set_topology(topology)

    def set_topology(self, topology: Topology) -> None:
        """Spread the flows from now on over the adapters that are up in the changed `topology`."""
        self._topology = topology
        self._graph: AdapterGraph | None = None
        self._tx_counts: Counter[tuple[str, int]] = Counter()
        self._rx_counts: Counter[tuple[str, int]] = Counter()

    def get_next_hash(
        self, src: str, dst: str, spread: bool = True, adapters: AdapterPair | None = None
    ) -> int:
        """Return the hash of the next flow from `src` to `dst`: unless `spread`, on their first adapters.

        `adapters` selects the two adapters instead.
        Without ECMP it is below the product of the two nodes' adapter counts, and 0 unless one
        is a bare-metal node with several adapters.
        """
        flow_hash = 0
        if self._is_ecmp:
            self._flow_counts[src, dst] += 1
            key = f"{self._seed} {src} {dst} {self._flow_counts[src, dst]}"
            flow_hash = int.from_bytes(blake2b(key.encode(), digest_size=32).digest())
        if src in self._adapter_ips or dst in self._adapter_ips:
            src_adapter, dst_adapter = adapters or (
                self._select_adapters(src, dst) if spread else (0, 0)
            )
            for name, adapter in ((dst, dst_adapter), (src, src_adapter)):
                if ips := self._adapter_ips.get(name):
                    flow_hash = flow_hash * len(ips) + adapter
        return flow_hash

    def _select_adapters(self, src: str, dst: str) -> tuple[int, int]:
        """Return the adapters of the rail that has had the fewest flows relative to its rates."""

        def compute_loads(rail: Rail) -> list[float]:
            sender, receiver = rail
            tx_load = (self._tx_counts[src, sender.adapter] + 1) / sender.rate_bps
            rx_load = (self._rx_counts[dst, receiver.adapter] + 1) / receiver.rate_bps
            return sorted((tx_load, rx_load), reverse=True)

        self._graph = self._graph or routes(self._topology).adapter_graph
        rails = self._graph.list_rails(src, dst)
        if not rails:
            return 0, 0
        sender, receiver = min(rails, key=compute_loads)
        self._tx_counts[src, sender.adapter] += 1
        self._rx_counts[dst, receiver.adapter] += 1
        return sender.adapter, receiver.adapter
