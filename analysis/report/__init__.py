"""The HTML report: template, plots, link utilization and validity."""
