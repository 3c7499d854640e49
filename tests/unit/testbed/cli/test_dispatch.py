import pytest

from testbed.cli.dispatch import COMMANDS


@pytest.mark.parametrize("command", [name for name, _, _ in COMMANDS])
def test_command_has_help(cli, command):
    assert f"usage: testbed {command} " in cli(command, "--help").stdout


def test_overview_separates_names_from_summaries(cli):
    assert "\n  controller  show " in cli("--help").stdout


def test_unknown_command_is_bad_input(cli):
    assert "did you mean 'status'" in cli("statsu", status=2).stderr
