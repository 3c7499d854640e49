"""Write a topology as YAML, SVG, or configuration for Slurm and Hadoop."""
