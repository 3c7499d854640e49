"""Where a fabric contends, computed from its routes with the simulator's solvers."""
