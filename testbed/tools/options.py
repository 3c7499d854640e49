"""The argument parser that the emulated InfiniBand tools share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress
from typing import NoReturn

from topologies.errors import InputError


class ToolArgumentParser(ArgumentParser):
    def __init__(
        self, tool: str, has_port_options: bool = True, has_address_options: bool = False
    ) -> None:
        super().__init__(tool, description=f"The emulated {tool}.", allow_abbrev=False)
        if has_port_options:
            self.add_argument("-C", "--Ca", help="the adapter to use")
            self.add_argument("-P", "--Port", type=int, help="the adapter port to use")
            self.add_argument("-t", "--timeout", type=int, help="in ms; has no effect")
        if has_address_options:
            self.add_flag("G", "Guid", "addresses are port GUIDs")
            self.add_flag("L", "Lid", "addresses are LIDs (the default)")

    def add_flag(self, short: str, long: str, help_text: str) -> None:
        """Add the boolean option `-short`, `--long`."""
        self.add_argument(f"-{short}", f"--{long}", action="store_true", help=help_text)

    def parse_supported_args(self, arguments: list[str]) -> Namespace:
        """Parse `arguments`, and raise InputError for the first that is not emulated."""
        args, unsupported = self.parse_known_args(arguments)
        if unsupported:
            kind = "option" if unsupported[0].startswith("-") else "argument"
            self.error(f"the {kind} {unsupported[0]} is not emulated")
        return args

    def error(self, message: str) -> NoReturn:
        """Raise InputError with `message` instead of exiting."""
        raise InputError(f"{message} (see `{self.prog} --help`)")


def parse_number(text: str) -> int:
    """Convert the argument `text`, a decimal or hexadecimal number without a sign."""
    if not text.startswith("-"):
        with suppress(ValueError):
            return int(text, 0)
    raise ArgumentTypeError(f"invalid number value: {text!r}")
