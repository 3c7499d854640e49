title: Bigdata Replay against Hadoop, in the paper's model
workload: replay-model
repeats: 1
