"""Result files: the manifest schema, the tables and atomic writes."""
