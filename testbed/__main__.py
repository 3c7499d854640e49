"""The entry point of `python -m testbed` and of the `testbed` command."""

import os
import sys

lazy from testbed.cli.dispatch import dispatch  # resolved after `main` has set sys.path


def main() -> None:
    """Set the module search path, run the command in `sys.argv`, and exit with its status."""
    # Our packages have generic names, which a user's `analysis.py` must not shadow, and a results
    # directory may hold untrusted code. So only `load_class` searches the working directory.
    if not sys.flags.safe_path:
        del sys.path[0]
    # Find our other packages even if they are not installed. pathlib is slow to import.
    sys.path.append(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))  # noqa: PTH100, PTH120
    sys.exit(dispatch(sys.argv[1:]))


if __name__ == "__main__":
    main()
