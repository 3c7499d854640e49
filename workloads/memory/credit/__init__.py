"""Steady-state rates under credit-based flow control, as a fluid model.

A switch has a queue for each pair of input and output, and an output serves its queues round robin.
The queues of one input share its credits. So do the flows of one source (the flows with the same
first port), which therefore have one rate. A source is limited if a chain of queues leads from it to
a saturated port, and each queue has the highest load at its output. The chain may leave the paths of
the source's own flows.

The *pressure* of a port states this as an equation. It is the maximum of the port's utilization and,
for each queue that the port feeds, of

    pressure of the queue's output * load of the queue / highest queue load at that output

In a steady state every source has pressure 1. Then no utilization exceeds 1, unless the busiest queues
form a cycle: that is a credit deadlock, and counts as non-convergence. There can be several steady
states, and they can be unstable. Each connected component of the flows goes through up to three methods:

1. Fixed-point iteration from line rate, which finds a stable steady state.
2. Newton's method, for an iteration that oscillates or converges slowly.
3. Homotopy continuation. Each maximum becomes a p-norm, with *smoothing* 1/p, and the solution is
   followed from p = 1 towards infinity.

The last two work on a *point*: the logarithm of each source's rate, then that of the smoothing.
"""
