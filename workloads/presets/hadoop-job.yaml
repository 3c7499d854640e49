# One comparison, for a job or a trace that --set names.
title: Host-aware Hadoop against the baseline
topology: hadoop-virt
workload: hadoop-virt
