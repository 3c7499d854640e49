"""Hypothesis strategies for regular and irregular topologies."""

from hypothesis import strategies as st

from topologies.sources import load

ROUTING_MODES = st.sampled_from(["static", "ecmp"])


@st.composite
def generate_irregular_topology(draw):
    """Draw a random tree of switches with extra links, some parallel or from a switch to itself."""
    switches = [f"s{index}" for index in range(draw(st.integers(1, 8)))]
    switch = st.sampled_from(switches)
    rate = st.sampled_from(["1Gbit", "2.5Gbit", "40Gbit"])
    ends = [
        [name, draw(st.sampled_from(switches[:index]))]
        for index, name in enumerate(switches)
        if index
    ]
    ends += draw(st.lists(st.lists(switch, min_size=2, max_size=2), max_size=8))
    adapters = st.lists(switch, min_size=1, max_size=3)
    return load(
        {
            "routing": draw(ROUTING_MODES),
            "switches": switches,
            "links": [{"ends": pair, "rate": draw(rate)} for pair in ends],
            "hosts": [
                {"name": f"h{index}", "switch": draw(adapters), "vms": draw(st.integers(1, 3))}
                for index in range(draw(st.integers(1, 5)))
            ],
            "metal": [
                {"name": f"n{index}", "switch": draw(adapters)}
                for index in range(draw(st.integers(0, 3)))
            ],
        }
    )


@st.composite
def generate_multi_plane_topology(draw):
    """Draw disjoint planes of two leaves and a spine. Only plane 0 has all endpoints."""
    planes = range(draw(st.integers(2, 3)))
    leaves = [f"leaf{plane}{side}" for plane in planes for side in "ab"]

    def draw_adapters():
        others = draw(st.lists(st.sampled_from(leaves), max_size=3))
        return draw(st.permutations([draw(st.sampled_from(leaves[:2])), *others]))

    return load(
        {
            "routing": draw(ROUTING_MODES),
            "switches": [*leaves, *(f"spine{plane}" for plane in planes)],
            "links": [[leaf, f"spine{leaf[4]}"] for leaf in leaves],
            "hosts": [
                {"name": "all", "switch": leaves, "vms": 3},
                *({"name": f"h{index}", "switch": draw_adapters()} for index in range(2)),
            ],
            "metal": [{"name": f"n{index}", "switch": draw_adapters()} for index in range(2)],
        }
    )


regular_topologies = st.builds(
    lambda source, routing: load(source, {"routing": routing}),
    st.sampled_from(
        ["fat-tree,k=2", "fat-tree,k=4,vms=1,metal=1", "leaf-spine,spines=3,leaves=3,hosts=2"]
    ),
    ROUTING_MODES,
)
fabrics = generate_irregular_topology() | regular_topologies
