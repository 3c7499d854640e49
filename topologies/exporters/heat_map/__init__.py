"""Draw a large fabric as heat maps: a row for each switch, and a bar for each of its cables."""
