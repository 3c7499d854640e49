"""Messages for the user. `exec` imports this module, so it must import little."""

import sys


def print_message(message: object) -> None:
    """Print `message` to standard error, so that standard output holds only data."""
    print(message, file=sys.stderr, flush=True)
