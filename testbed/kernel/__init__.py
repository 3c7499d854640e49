"""Thin access to Linux: namespaces, mounts, sysctls and rtnetlink."""
