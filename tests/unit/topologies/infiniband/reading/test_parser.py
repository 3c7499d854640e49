import re
from contextlib import suppress

import pytest

from tests.support.dumps import SMALL_DUMP, get_cable_set, parse_dump
from topologies.errors import InputError
from topologies.infiniband.reading import read_dump
from topologies.infiniband.writing import format_port_rows
from topologies.sources import read_source


@pytest.mark.parametrize(
    "transform",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: f"Our fabric:\n[root@head ~]# ibnetdiscover\n[1] 4242\n{text}[root@head ~]# ",
        lambda text: re.sub(r"(?m)^", "> ", text.expandtabs()),
        lambda text: re.sub(r"\n+", "\n", text).replace("\t", "\xa0 "),
        lambda text: text.replace("\n", " \n\n"),
        lambda text: re.sub(r'"(.*?)"', "\u201c\\1\u201d", text),
        lambda text: re.sub(r"(?m)(x[A-Z]DR)$", r"\1 s=4 w=2 v=4", text),
        lambda text: re.sub(r"(\[\d\])", r"\1[ext 4]", text),
        lambda text: text + text,
    ],
)
@pytest.mark.parametrize(
    "text", [SMALL_DUMP, format_port_rows(read_dump(SMALL_DUMP))], ids=["default", "-p"]
)
def test_pasted_dump_equals_the_original(text, transform, tmp_path):
    (path := tmp_path / "pasted").write_bytes(transform(text).encode())
    assert read_source(path).site.inventory == read_dump(text)


@pytest.mark.parametrize(
    "text", [SMALL_DUMP, format_port_rows(read_dump(SMALL_DUMP))], ids=["default", "-p"]
)
def test_lost_lines_never_change_cables_silently(text):
    lines, expected_cables = text.splitlines(keepends=True), get_cable_set(read_dump(text))
    truncations = [lines[:n] for n in range(len(lines))] + [lines[n:] for n in range(len(lines))]
    truncations += [lines[:n] + lines[n + 1 :] for n in range(len(lines))]
    for remaining_lines in truncations:
        with suppress(InputError):
            topology = parse_dump("".join(remaining_lines)).build()
            assert get_cable_set(topology.origin.inventory) == expected_cables


def test_truncated_description_makes_a_dump_incomplete():
    text = SMALL_DUMP.replace('# "store HCA-1"\n', '# "sto\n')
    assert "is malformed" in read_dump(text).gaps[0]
