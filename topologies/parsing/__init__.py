"""Read users' input: typed specs, strict YAML, tables and class names."""
