import pytest

from tests.support.dumps import SMALL_DUMP


@pytest.fixture
def small_dump_path(tmp_path):
    path = tmp_path / "small.txt"
    path.write_text(SMALL_DUMP)
    return path
