"""A model of Hadoop. Bytes that leave a node are real transfers; computation is a timed wait.

`cluster.Cluster` is the entry point. It deploys `hdfs` and `yarn` on a lab's workers and runs
`jobs` on them with `mapreduce`. A `policies.Policy` makes every placement and scheduling decision,
using only the worker locations that a `locations.LocationView` returns.
"""
