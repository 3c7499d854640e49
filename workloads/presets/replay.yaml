title: Bigdata Replay against Hadoop under hotspots
parts:
  - workload: replay
  - workload: replay-model
    repeats: 1
