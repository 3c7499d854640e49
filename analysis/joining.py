"""Join the findings of a part's subsets, such as its topologies or back ends, into one section."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from analysis.findings import Figure, Section, Table


def join_sections(by_subset: Mapping[str, Section]) -> Section:
    """Join the sections in `by_subset`. Its keys are phrases such as `in the simulation`."""
    items = by_subset.items()
    return replace(
        next(iter(by_subset.values())),
        sentences=[
            f"{subset[0].upper()}{subset[1:]}: {text}"
            for subset, section in items
            for text in section.sentences
        ],
        figures=_interleave_by_title({subset: section.figures for subset, section in items}),
        tables=_interleave_by_title({subset: section.tables for subset, section in items}),
        method=list(dict.fromkeys(text for _, section in items for text in section.method)),
    )


def _interleave_by_title[T: Figure | Table](by_subset: Mapping[str, Sequence[T]]) -> list[T]:
    """Return the items of `by_subset` with the subset in their titles, corresponding ones adjacent.

    Items correspond if their titles are equal but for the provenance. Those that some subsets lack
    come last, so that the others stay aligned in the report's columns.
    """
    matches: dict[tuple[str, int], list[T]] = {}
    for subset, items in by_subset.items():
        title_counts: Counter[str] = Counter()
        for item in items:
            title = item.title.replace("measured", "computed")
            title_counts[title] += 1
            labelled_item = replace(item, title=f"{item.title}, {subset}")
            matches.setdefault((title, title_counts[title]), []).append(labelled_item)
    return [item for match in sorted(matches.values(), key=len, reverse=True) for item in match]
