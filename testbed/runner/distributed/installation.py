"""Package the running installation, so that another machine can verify or unpack it."""

import hashlib
import io
import zipfile
from functools import cache
from importlib import import_module, metadata
from pathlib import Path

from packaging.requirements import Requirement

PACKAGES = ("analysis", "testbed", "topologies", "workloads")


def read_package_files() -> dict[str, bytes]:
    """Return the content of every file in PACKAGES, by relative path."""
    directories = [Path(import_module(package).__path__[0]) for package in PACKAGES]
    return {
        str(path.relative_to(directory.parent)): path.read_bytes()
        for directory in directories
        for path in sorted(directory.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }


@cache
def compute_fingerprint() -> str:
    """Return the SHA-256 hash of the package files."""
    return hashlib.sha256(repr(read_package_files()).encode()).hexdigest()


def build_archive() -> bytes:
    """Return a ZIP archive of the package files, with metadata that gives the version."""
    version = metadata.version("testbed")
    metadata_file = f"Metadata-Version: 2.1\nName: testbed\nVersion: {version}\n".encode()
    files = read_package_files() | {f"testbed-{version}.dist-info/METADATA": metadata_file}
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def get_pinned_dependencies() -> dict[str, str]:
    """Return the installed version of every transitive dependency of `testbed[cluster]`."""
    versions: dict[str, str] = {}
    queue = [("testbed", "cluster")]
    for name, extra in queue:
        for requirement in map(Requirement, metadata.requires(name) or ()):
            applies = not requirement.marker or requirement.marker.evaluate({"extra": extra})
            if applies and requirement.name not in versions:
                versions[requirement.name] = metadata.version(requirement.name)
                queue += [
                    (requirement.name, required_extra)
                    for required_extra in requirement.extras or {""}
                ]
    return versions
