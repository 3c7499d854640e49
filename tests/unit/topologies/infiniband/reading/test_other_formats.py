import pytest

from topologies.errors import InputError
from topologies.sources import read_source


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('Hca 2 "yew1"\n[1] "top"[3]\n\nSwitch\t8 "top"\n[3] "yew1"[1]\n', "ibsim net file"),
        ('vendid=0x2c9\nSwitch 8 "top"\n[3] "yew1"[1]\n', "ibsim net file"),
        (
            'Errors for 0xb1 "yew1"\n Link info: 2 1[  ] ==( 4X 10.0 Gbps Active/ LinkUp)==> 0xa 1',
            "ibqueryerrors",
        ),
        ('Ca\t: 0x0000000b00100000 ports 1 "yew1 mlx5_0"\n', "ibhosts"),
        ("SwitchName=top Nodes=yew[1-3]\n", "Slurm"),
    ],
)
def test_other_formats_are_rejected_by_name(text, name, tmp_path):
    (path := tmp_path / "fabric.txt").write_text(text)
    with pytest.raises(
        InputError, match=f"the input is .*{name}.*; expected an ibnetdiscover dump"
    ):
        read_source(path)


def test_empty_file_is_rejected_as_empty(tmp_path):
    (path := tmp_path / "fabric.txt").write_text("\n")
    with pytest.raises(InputError, match="the file is empty"):
        read_source(path)
