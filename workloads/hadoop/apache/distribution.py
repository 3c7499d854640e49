"""Locate Java and Hadoop's jars: in `HADOOP_HOME`, or in a cache that Maven fills once."""

import logging
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from topologies.errors import InputError

logger = logging.getLogger(__name__)

MIN_VERSION = (3, 4)
MIN_VERSION_NEEDING_JAVA_17 = (3, 5)
POM_PATH = Path(__file__).with_name("pom.xml")
DEFAULT_VERSION = "3.5.0"
MAVEN_TIMEOUT_S = 1800
_JAR_DIRECTORIES = (
    "common", "common/lib", "hdfs", "hdfs/lib", "yarn", "yarn/lib", "yarn/timelineservice",
    "mapreduce",
)  # fmt: skip


class HadoopDistribution(NamedTuple):
    java_home: Path
    jars: list[Path]
    version: str
    native_directory: Path | None
    """Hadoop's optional native libraries."""


def find_distribution() -> HadoopDistribution:
    """Locate Java and Hadoop, downloading Hadoop if necessary.

    Nodes have no route out, so the first call must be made outside them.
    """
    java_home = _find_java_home()
    if hadoop_home := os.environ.get("HADOOP_HOME"):
        home = Path(hadoop_home).absolute()
        jars = [
            jar
            for subdirectory in _JAR_DIRECTORIES
            for jar in _list_jars(home / "share/hadoop" / subdirectory)
        ]
        version = _detect_version(home, jars)
        _check_java(java_home, version)
        return HadoopDistribution(java_home, jars, version, home / "lib/native")
    _check_java(java_home, DEFAULT_VERSION)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    directory = cache / "testbed" / f"hadoop-{DEFAULT_VERSION}"
    if not directory.is_dir():
        _download_jars(directory)
    return HadoopDistribution(java_home, _list_jars(directory), DEFAULT_VERSION, None)


def _list_jars(directory: Path) -> list[Path]:
    return sorted(directory.glob("*.jar"))


def _find_java_home() -> Path:
    java_home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=f"{java_home}/bin" if java_home else None)
    if not java:
        raise InputError(
            f"JAVA_HOME is {java_home}, which has no bin/java"
            if java_home
            else "real Hadoop needs Java: apt-get install default-jre-headless"
        )
    return Path(java).resolve().parents[1]


def _parse_version(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


def _detect_version(home: Path, jars: list[Path]) -> str:
    matches = [re.fullmatch(r"hadoop-common-(\d+(?:\.\d+)+)\.jar", jar.name) for jar in jars]
    version = next((match[1] for match in matches if match), None)
    if not version:
        raise InputError(
            f"HADOOP_HOME is {home}, which has no share/hadoop/common/hadoop-common-VERSION.jar:"
            " set it to an unpacked Hadoop release, or unset it"
        )
    if _parse_version(version) < MIN_VERSION:
        raise InputError(f"HADOOP_HOME has Hadoop {version}; expected 3.4 or later")
    return version


def _check_java(java_home: Path, hadoop_version: str) -> None:
    with suppress(FileNotFoundError):  # Then the daemons' logs report a wrong version.
        release = (java_home / "release").read_text()
        java = re.search(r'JAVA_VERSION="((\d+).*)"', release)
        if (
            java
            and int(java[2]) < 17
            and _parse_version(hadoop_version) >= MIN_VERSION_NEEDING_JAVA_17
        ):
            raise InputError(
                f"Hadoop {hadoop_version} needs Java 17 or later, and {java_home} is {java[1]}:"
                " set JAVA_HOME"
            )


def _download_jars(directory: Path) -> None:
    """Download Hadoop's jars with Maven, and create `directory` atomically."""
    if not shutil.which("mvn"):
        raise InputError(
            "real Hadoop needs HADOOP_HOME, or Maven to fetch it: apt-get install maven"
        )
    logger.warning(
        "Downloading Hadoop %s into %s with Maven (first use only)", DEFAULT_VERSION, directory
    )
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory.parent) as build_directory:
        shutil.copy(POM_PATH, build_directory)
        goal = "dependency:copy-dependencies"
        argv = ["mvn", "--batch-mode", "--quiet", f"-Dhadoop.version={DEFAULT_VERSION}", goal]
        try:
            result = subprocess.run(
                argv, cwd=build_directory, capture_output=True, text=True, timeout=MAVEN_TIMEOUT_S
            )
        except subprocess.TimeoutExpired:
            raise InputError(f"Maven did not fetch Hadoop within {MAVEN_TIMEOUT_S} s") from None
        if result.returncode:
            output = result.stdout + result.stderr
            cause = next(iter(re.findall(r"\[ERROR\] (.+)", output)), output.strip())
            raise InputError(
                f"Maven could not fetch Hadoop, so set HADOOP_HOME. Maven error: {cause}"
            )
        try:
            Path(build_directory, "jars").rename(directory)
        except OSError:
            if not directory.is_dir():  # Otherwise a concurrent download finished first.
                raise
