"""The pytest plug-in: the fixture `net` runs the topology of the mark `testbed`.

pytest imports this module in every run and resolves its lazy imports, so it imports only what is cheap.
"""

import inspect
from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest

import testbed

if TYPE_CHECKING:
    from testbed.mininet_api.network import EmulatedMininet


def pytest_configure(config: pytest.Config) -> None:
    """Register the mark in `config`."""
    config.addinivalue_line(
        "markers",
        "testbed(topology, **options): the arguments of testbed.up for the fixture `net`",
    )


@pytest.fixture(name="net")
def run_testbed(request: pytest.FixtureRequest) -> Iterator[EmulatedMininet]:
    """A running testbed of the topology in the test's `testbed` mark. It stops after the test."""
    from testbed.errors import TestbedError
    from topologies.errors import InputError

    mark = request.node.get_closest_marker("testbed")
    if mark is None:
        raise _create_failure(
            f"{request.node.name} uses the fixture `net`, but has no topology: mark it, as in"
            ' @pytest.mark.testbed("leaf-spine,leaves=2,hosts=2")'
        )
    try:
        inspect.signature(testbed.up).bind(*mark.args, **mark.kwargs)
    except TypeError as error:
        raise _create_failure(f"the mark `testbed` has invalid arguments: {error}") from None
    with ExitStack() as stack:
        try:
            network = stack.enter_context(testbed.up(*mark.args, **mark.kwargs))
        except (InputError, TestbedError) as error:
            lines = [f"cannot start the testbed: {error}", *getattr(error, "__notes__", ())]
            raise _create_failure("\n".join(lines)) from None
        yield network


def _create_failure(message: str) -> BaseException:
    """Return an exception that pytest reports as `message`, without a traceback."""
    return pytest.fail.Exception(message, pytrace=False)
