import textwrap

import pytest

from tests.support.dumps import (
    build_dump,
)
from topologies.infiniband.reading import read_dump
from topologies.infiniband.writing import format_port_rows


def wrap_at_spaces(line, width):
    return textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False)


def wrap_at_column(line, width):
    return [line[start : start + width] for start in range(0, len(line), width)]


def wrap_like_terminal(line, width):
    return [piece.rstrip() for piece in wrap_at_column(line.expandtabs(), width)]


@pytest.mark.parametrize(("before", "after"), [("", ""), ("> ", ""), ("", "> > ")])
@pytest.mark.parametrize("wrap", [wrap_at_spaces, wrap_at_column, wrap_like_terminal])
@pytest.mark.parametrize("form", ["default", "-p"])
def test_wrapped_dump_equals_the_original(form, wrap, before, after):
    text = build_dump({n: (n, f"yew{n} HCA-1 (rack 12)", "4xFDR10") for n in (1, 2, 11)})
    if form == "-p":
        text = "".join(format_port_rows(read_dump(text)).splitlines(keepends=True)[50:])
    expected = read_dump(text)
    for width in range(40, 135):
        lines = [after + piece for line in text.split("\n") for piece in wrap(before + line, width)]
        assert read_dump("\n".join([*lines, 'Is "yew1" slow?'])) == expected, width
