"""The exit statuses of the command line and of the programs inside a node."""

FAILED, BAD_INPUT, INVALID_TRIALS, CHANGED, INCONCLUSIVE, INTERRUPTED = 1, 2, 3, 4, 5, 130
