"""The namespaces that stand in for the machine, for networks that Mininet's own classes build."""
