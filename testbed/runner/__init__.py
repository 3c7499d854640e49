"""Plan an experiment, execute its groups on a back end, and store the results."""
