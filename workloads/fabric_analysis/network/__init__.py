"""A topology, its routes and its traffic as arrays."""
