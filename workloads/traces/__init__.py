"""Read users' flow tables and job traces."""
