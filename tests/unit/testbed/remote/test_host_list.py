import pytest

from testbed.remote.host_list import read_hosts
from topologies.errors import InputError


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("hostname,slots\nash,8\nelm,8\n", ["ash", "elm"]),
        ("Hostname\nash\nelm\n", ["ash", "elm"]),
        ("Our host list\n\nPort;User;Host\n2222;kim;ash\n;;elm\n", ["kim@ash:2222", "elm"]),
        ("node\tuser\nash\tkim\n", ["kim@ash"]),
        ("host  port\nash   2222\n", ["ash:2222"]),
        ("# hosts\nworker # first, of two\nash, elm\n", ["worker", "ash", "elm"]),
    ],
)
def test_header_determines_host_user_and_port(tmp_path, text, expected):
    (tmp_path / "hosts").write_text(text)
    assert read_hosts(tmp_path / "hosts") == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("host,jump\nash,gate\n", "unknown column 'jump'"),
        ("hostname,ip\nash,192.0.2.1\n", "two columns give `host`"),
        ("ash,8\n", "'8' is not a host"),
        ("ash\nhost,user\nelm,kim\n", "line 2: 'host' is not a host"),
        ("host,port\nash,70000\n", "line 2: the port '70000'"),
        ("host,port\nfe80::1,22\n", "cannot add port 22"),
        ("host,user\nash,-oProxyCommand\n", "is not a host"),
    ],
)
def test_ambiguous_host_table_is_rejected(tmp_path, text, cause):
    (tmp_path / "hosts").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_hosts(tmp_path / "hosts")


def test_plain_list_with_bom_comments_and_duplicates(tmp_path):
    path = tmp_path / "hosts"
    path.write_bytes(b"\xef\xbb\xbf# ours\r\n a \r\n\r\nme@b:2222, A;fe80::1 # again\r\n")
    assert read_hosts(path) == ["a", "me@b:2222", "fe80::1"]
    for text in ("a\n-oProxyCommand=x", "a\n$(id)", "a\nb slots=4"):
        path.write_text(text)
        with pytest.raises(InputError, match="line 2"):
            read_hosts(path)


@pytest.mark.parametrize(
    "text", ["kim@n[08-09,11]:22\n", "host,user,port\nn[08-09,11],kim,22\n", None]
)
def test_host_list_in_file_or_argument(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    source = "kim@n[08-09,11]:22"
    if text:
        source = "hosts[1]"
        (tmp_path / source).write_text(text)
    assert read_hosts(source) == ["kim@n08:22", "kim@n09:22", "kim@n11:22"]


def test_missing_file_is_not_taken_for_a_host(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="cannot read the file"):
        read_hosts("workers")


def test_reading_stops_at_the_first_host_above_the_limit(tmp_path):
    (tmp_path / "hosts").write_text("n[1-50000]\nN1\nextra\nnot a host\n")
    with pytest.raises(InputError, match=r"line 3: .* the limit is 50,000 hosts"):
        read_hosts(tmp_path / "hosts")
