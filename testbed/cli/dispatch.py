"""Select a command's module, run it, and convert its errors to exit statuses.

A command's module is imported only when that command runs. It defines `configure(parser)`, and
`main(args)`, which returns the exit status.
"""

import argparse
import os
import signal
import sys
from importlib import import_module
lazy from importlib.metadata import version

from testbed.cli.stderr import print_message
from testbed.errors import TestbedError
from testbed.exit_status import BAD_INPUT, FAILED, INTERRUPTED
lazy from topologies.errors import InputError, create_choice_error

HELP_WIDTH = 80
COMMANDS = (
    ("doctor", "doctor", "check this machine's requirements, and measure its maximum throughput"),
    ("up", "live.up", "start a testbed and leave it running"),
    ("down", "live.down", "stop a testbed"),
    ("status", "live.status", "show a running testbed and its nodes"),
    ("exec", "live.exec", "run a program in a node"),
    ("cli", "live.prompt", "open the Mininet CLI on a testbed"),
    ("mininet", "mininet", "run an unmodified Mininet script in isolated namespaces"),
    ("counters", "live.counters", "show the counters of every port"),
    ("run", "run", "run an experiment and write its report"),
    ("report", "report", "regenerate the report of a stored run"),
    ("compare", "compare", "compare two runs, and fail on a significant change"),
    ("calibrate", "calibrate", "derive an experiment's inputs from benchmark logs and job records"),
    ("analyze", "analyze", "compute where a fabric contends, and what each failure costs"),
    ("link", "live.link", "set a link down or up, or change its rate, delay or loss"),
    ("controller", "live.controller", "show the OpenFlow controller's log, or restart it"),
    ("migrate", "live.migrate", "migrate a running VM to another host"),
    ("detect", "detect", "detect each worker's rack and host, in a testbed or on a real cluster"),
    ("hadoop", "hadoop", "start, show or stop Apache Hadoop in the workers"),
    ("topology", "topology", "show or export a topology"),
)
"""Each command's name, its module in `testbed.cli.commands`, and its summary."""
INTERNAL_ENTRY_POINTS = {
    "_supervise": "testbed.supervisor.server",
    "_control": "testbed.ovs.controller",
    "_control_user_apps": "testbed.ovs.user_controllers.process",
    "_relay": "testbed.ovs.relay",
    "_work": "testbed.runner.distributed.worker",
    "_group": "testbed.runner.distributed.job",
    "_sandbox": "testbed.mininet_api.sandbox.server",
}
"""The main modules of testbed's subprocesses, by first argument. They are not for users."""


def dispatch(argv: list[str]) -> int:
    """Run the command `argv[0]` with the arguments `argv[1:]`, and return its exit status."""
    if argv and argv[0] in INTERNAL_ENTRY_POINTS:
        return int(import_module(INTERNAL_ENTRY_POINTS[argv[0]]).main(*argv[1:]))
    if not argv or argv[0] in ("-h", "--help", "help"):
        print(_format_help())
        return 0
    try:
        status = _run_command(argv[0], argv[1:])
        sys.stdout.flush()
        return status
    except SystemExit:
        raise  # before `InputError` is imported: a script may have its own `topologies`
    except KeyboardInterrupt:
        print_message("testbed: interrupted")
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output at exit, which would raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (InputError, TestbedError, OSError) as error:
        print_message("\n".join([f"testbed: {error}", *getattr(error, "__notes__", ())]))
        return BAD_INPUT if isinstance(error, InputError) else FAILED


def _run_command(command: str, arguments: list[str]) -> int:
    if command == "--version":
        print("testbed", version("testbed"))
        return 0
    module_names = {name: module_name for name, module_name, _ in COMMANDS}
    if command not in module_names:
        raise create_choice_error("command", command, module_names)
    module = import_module(f"testbed.cli.commands.{module_names[command]}")
    parser = argparse.ArgumentParser(
        f"testbed {command}",
        description=module.__doc__,
        allow_abbrev=False,
        # To find the terminal's width, argparse would import shutil on every start.
        formatter_class=lambda prog: argparse.HelpFormatter(prog, width=HELP_WIDTH),
    )
    module.configure(parser)
    # What follows `--` is a user's command line, from which argparse would remove any further `--`.
    separator_index = arguments.index("--") if "--" in arguments else len(arguments)
    args = argparse.Namespace(trailing_arguments=arguments[separator_index + 1 :])
    return int(module.main(parser.parse_args(arguments[:separator_index], args)))


def _format_help() -> str:
    summaries = "\n".join(f"  {name:<12}{summary}" for name, _, summary in COMMANDS)
    return (
        "usage: testbed COMMAND [OPTIONS]\n\n"
        "Emulate a virtualized InfiniBand cluster on this machine, and measure it.\n\n"
        f"{summaries}\n\n`testbed COMMAND --help` lists a command's options."
    )
