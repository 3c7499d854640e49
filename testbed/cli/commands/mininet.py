"""Run an unmodified Mininet script in isolated namespaces, and exit with its status."""

import os
import sys
from argparse import REMAINDER, ArgumentParser, Namespace
from pathlib import Path
from typing import NoReturn

from testbed.cli.stderr import print_message
from testbed.mininet_api.script import run_script
lazy from topologies.errors import InputError


def configure(parser: ArgumentParser) -> None:
    """Add this command's arguments to `parser`."""
    parser.add_argument("script", metavar="SCRIPT", help="a Python file")
    parser.add_argument("arguments", metavar="ARG", nargs=REMAINDER, help="the script's arguments")


def main(args: Namespace) -> NoReturn:
    """Run `args.script` with `args.arguments`, and exit with its status."""
    if not Path(args.script).is_file():
        raise InputError(f"cannot run {args.script}: no such file")
    separator = ["--"] if "--" in sys.argv else []
    arguments = [*args.arguments, *separator, *args.trailing_arguments]
    status, output_directory = run_script(args.script, arguments)
    if output_directory:
        print_message(f"testbed: the script's new files in /tmp are saved in {output_directory}")
    os._exit(status)  # nothing is buffered, and finalizing the interpreter takes 10 ms
