title: Replay's circuits and cache, under a flash crowd
workload: replay-stream
settings: {flash_crowd: true, window_time: 500ms}
matrix:
  circuits: [true, false]
  cache: [0, 5]
