"""A running testbed as subclasses of the Mininet classes."""
