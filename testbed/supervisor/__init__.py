"""The supervisor process, and the code that it runs inside a testbed's namespaces."""
