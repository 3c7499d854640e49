"""One module for each command. A module's docstring is the description in its `--help`."""
