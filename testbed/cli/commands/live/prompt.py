"""Open the Mininet CLI on a running testbed. The testbed keeps running after the CLI exits."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from mininet.cli import CLI
from mininet.log import setLogLevel

from testbed.cli.options import add_name_option
from testbed.cli.stderr import print_message
from testbed.client import NotRunningError
from testbed.mininet_api.network import attach


class Prompt(CLI):
    """Mininet's CLI, adapted to a testbed."""

    def onecmd(self, line: str) -> object:
        """Run `line`. Print its error and continue, unless the testbed has stopped."""
        try:
            return super().onecmd(line)
        except NotRunningError, BrokenPipeError:
            raise
        except Exception as error:
            print_message(f"*** {str(error) or repr(error)}")
            return None

    def waitForNode(self, node: object) -> None:
        """Wait for the command in `node`. Lines from a pipe are further commands, not its input."""
        if self.isatty():
            super().waitForNode(node)
        else:
            print(node.waitOutput(), end="", flush=True)  # type: ignore[attr-defined]

    def do_iperfudp(self, _: str) -> None:
        """Not available: run iperf3 -u in the nodes."""
        print_message("*** Run `iperf3 -s` in one node and `iperf3 -u -c NODE` in another.")

    def do_dpctl(self, _: str) -> None:
        """Not available: run ovs-ofctl in a switch."""
        print_message("*** With --switch ovs, use: SWITCH ovs-ofctl ...")

    do_switch = do_dpctl


def configure(parser: ArgumentParser) -> None:
    """Add this command's arguments to `parser`."""
    add_name_option(parser)


def main(args: Namespace) -> int:
    """Run the Mininet CLI on the testbed `args.name`, and return the exit status."""
    setLogLevel("output")
    with attach(args.name) as network, suppress(EOFError):
        Prompt(network, stdin=sys.stdin)
    return 0
