"""The command line: dispatch, shared options, output and one module for each command."""
