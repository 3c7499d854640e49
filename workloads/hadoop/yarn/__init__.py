"""The model of YARN: container allocation and task assignment."""
