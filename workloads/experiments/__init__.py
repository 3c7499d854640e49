"""From an experiment file to planned groups of trials."""
