"""Shard popularity: generated curves, their classes, and request streams sampled from them.

The paper names its generator's four sets but omits the generator, so this one is our design.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from topologies.errors import InputError, create_choice_error

type PopularityCurve = NDArray[np.int64]
"""The number of requests for each shard."""
HotspotClass = Literal["A", "B", "C", "D", "E"]

HOTSPOT_CLASSES: tuple[HotspotClass, ...] = get_args(HotspotClass)
SHARD_COUNT = 100
MAX_REQUESTS_PER_SHARD = 1000
HOT_SHARD_FRACTION = 0.05
# The class, a position in the descending curve (%), and the minimum log10 of the value there.
# In the paper's order (A to D), A would match nearly every curve of B, C and D.
CLASSIFICATION_RULES: tuple[tuple[HotspotClass, int, float], ...] = (
    ("D", 30, 1.8),
    ("C", 40, 1.3),
    ("B", 60, 0.6),
    ("A", 80, 0.15),
)

# The generator's spreads and gains are base-10 exponents.
NORMAL_SPREAD = 0.1
POPULAR_SPREAD_RANGE = (0.1, 2.1)
HOT_GAIN_MEAN = 1.0
HOT_GAIN_DEVIATION = 0.2
FLASH_GAIN_RANGE = (0.5, 1.0)

MAX_HOT_ITEMS = 10
MAX_GENERATION_ATTEMPTS = 10_000
TYPICAL_CURVE_SAMPLE_SIZE = 101
GROWTH_STAGE_COUNT = 20


class HotspotSets(NamedTuple):
    """The four sets. `hot` and `flash` are the first items of `popular`, at two later stages."""

    normal: PopularityCurve
    popular: PopularityCurve
    hot: PopularityCurve
    flash: PopularityCurve

    def curve(self, growth: float = 0) -> PopularityCurve:
        """Return the popular set, with its first items at `growth` from hot (0) to flash (1)."""
        head = _to_request_counts(self.hot * (self.flash / self.hot) ** growth)
        return np.concatenate([head, self.popular[len(head) :]])


def generate(
    seed: int | np.random.Generator,
    hotspot_class: HotspotClass | None = None,
    hot_items: int | None = None,
    spread: float | None = None,
) -> HotspotSets:
    """Generate sets from `seed` whose curve at growth 0 is of `hotspot_class` (None: any class).

    `hot_items` and `spread` are drawn at random if None.
    """
    if hotspot_class not in (None, *HOTSPOT_CLASSES):
        raise create_choice_error("class", hotspot_class, HOTSPOT_CLASSES)
    if hot_items is not None and not 0 <= hot_items <= SHARD_COUNT:
        raise InputError(f"hot_items must be from 0 to {SHARD_COUNT}, not {hot_items}")
    rng = np.random.default_rng(seed)
    for _ in range(MAX_GENERATION_ATTEMPTS):
        sets = _sample_sets(
            rng,
            int(rng.integers(1, MAX_HOT_ITEMS + 1)) if hot_items is None else hot_items,
            rng.uniform(*POPULAR_SPREAD_RANGE) if spread is None else spread,
        )
        if hotspot_class is None or hotspot_class == classify_curve(sets.curve()):
            return sets
    raise InputError(
        f"hot_items={hot_items} and spread={spread} gave no curve of class {hotspot_class} in"
        f" {MAX_GENERATION_ATTEMPTS:,} attempts"
    )


def _sample_sets(rng: np.random.Generator, hot_items: int, spread: float) -> HotspotSets:
    z_scores = np.sort(np.abs(rng.standard_normal(SHARD_COUNT)))[::-1]
    normal = 10 ** (NORMAL_SPREAD * z_scores)
    popular = normal * 10 ** (spread * z_scores)
    hot_gains = np.maximum(rng.normal(HOT_GAIN_MEAN, HOT_GAIN_DEVIATION, hot_items), 0)
    hot = popular[:hot_items] * 10**hot_gains
    flash = hot * 10 ** rng.uniform(*FLASH_GAIN_RANGE, hot_items)
    return HotspotSets(*map(_to_request_counts, (normal, popular, hot, flash)))


def _to_request_counts(values: NDArray[np.float64]) -> PopularityCurve:
    return np.minimum(values, MAX_REQUESTS_PER_SHARD).round().astype(np.int64)


def sort_descending(curve: ArrayLike) -> PopularityCurve:
    """Return `curve` with the hottest shard first."""
    return np.sort(np.asarray(curve))[::-1]


def classify_curve(curve: ArrayLike) -> HotspotClass:
    """Return the class of the first rule that `curve` matches, or E if it matches none."""
    request_counts = sort_descending(curve)
    for hotspot_class, percent, min_log10 in CLASSIFICATION_RULES:
        if request_counts[len(request_counts) * percent // 100] >= 10**min_log10:
            return hotspot_class
    return "E"


def compute_hotness(curve: ArrayLike) -> float:
    """Return the fraction of the requests in `curve` that go to the hottest 5% of the shards."""
    request_counts = sort_descending(curve)
    hot_shard_count = math.ceil(HOT_SHARD_FRACTION * len(request_counts))
    return float(request_counts[:hot_shard_count].sum() / request_counts.sum())


def _iter_curves(seed: int) -> Iterator[PopularityCurve]:
    """Yield two curves for each draw, as in the paper: popular with hot, and popular with flash."""
    rng = np.random.default_rng(seed)
    while True:
        sets = generate(rng)
        for growth in (0, 1):
            yield sort_descending(sets.curve(growth))


def generate_curves_by_class(count: int, seed: int) -> dict[HotspotClass, list[PopularityCurve]]:
    """Generate `count` curves of each class from `seed`."""
    by_class: dict[HotspotClass, list[PopularityCurve]] = {name: [] for name in HOTSPOT_CLASSES}
    candidates = _iter_curves(seed)
    while any(len(curves) < count for curves in by_class.values()):
        curve = next(candidates)
        by_class[classify_curve(curve)].append(curve)
    return {name: curves[:count] for name, curves in by_class.items()}


@cache
def compute_typical_curves() -> dict[HotspotClass, PopularityCurve]:
    """Return each class's median at every rank. It matches the same rule, so it is of that class."""
    return {
        name: np.median(curves, axis=0).astype(np.int64)
        for name, curves in generate_curves_by_class(TYPICAL_CURVE_SAMPLE_SIZE, 0).items()
    }


def sample_requests(
    curve: PopularityCurve, job_count: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Draw a shard index for each of `job_count` jobs from `rng`, weighted by `curve`."""
    return rng.choice(len(curve), job_count, p=curve / curve.sum())


def sample_flash_crowd(
    sets: HotspotSets, job_count: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Draw shard indices for `job_count` jobs from `rng`, while `sets` grow from hot to flash."""
    stages = np.array_split(np.arange(job_count), GROWTH_STAGE_COUNT)
    growths = np.linspace(0, 1, GROWTH_STAGE_COUNT)
    requests_by_stage = [
        sample_requests(sets.curve(growth), len(stage), rng)
        for growth, stage in zip(growths, stages, strict=True)
    ]
    return np.concatenate(requests_by_stage)
