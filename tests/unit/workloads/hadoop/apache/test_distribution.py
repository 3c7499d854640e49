import pytest

from topologies.errors import InputError
from workloads.hadoop.apache.distribution import find_distribution


@pytest.fixture
def create_installation(tmp_path, monkeypatch):
    """Return a function that creates stub Java and Hadoop installations of input_text versions."""

    def create(hadoop, java="17.0.2"):
        for name in ("java/bin/java", f"share/hadoop/common/hadoop-common-{hadoop}.jar"):
            (tmp_path / name).parent.mkdir(parents=True)
            (tmp_path / name).touch(0o755)
        (tmp_path / "java/release").write_text(f'JAVA_VERSION="{java}"\n')
        monkeypatch.setenv("JAVA_HOME", str(tmp_path / "java"))
        monkeypatch.setenv("HADOOP_HOME", str(tmp_path))

    return create


def test_hadoop_home_takes_precedence(create_installation):
    create_installation("3.4.1", java="1.8.0_402")
    distribution = find_distribution()
    assert (distribution.version, [jar.name for jar in distribution.jars]) == (
        "3.4.1",
        ["hadoop-common-3.4.1.jar"],
    )


@pytest.mark.parametrize(
    ("hadoop", "java", "message"),
    [("3.3.6", "17", "3.4 or later"), ("3.5.0", "11.0.2", "Java 17"), ("x", "17", "unpacked")],
)
def test_unsupported_release_is_rejected(create_installation, hadoop, java, message):
    create_installation(hadoop, java)
    with pytest.raises(InputError, match=message):
        find_distribution()


def test_failed_download_leaves_no_cache(create_installation, tmp_path, monkeypatch):
    create_installation("3.5.0")
    maven = tmp_path / "mvn"
    maven.write_text("#!/bin/sh\n/bin/mkdir jars; echo '[ERROR] no route'; exit 1\n")
    maven.chmod(0o755)
    monkeypatch.delenv("HADOOP_HOME")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with pytest.raises(InputError, match="Maven error: no route"):
        find_distribution()
    assert not list((tmp_path / "cache/testbed").iterdir())
