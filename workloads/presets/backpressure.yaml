title: What victim flows lose as an incast grows
workload: backpressure
backend: simulation
repeats: 5  # results vary with the selected machines
matrix:
  sharing: [max-min, credit]
