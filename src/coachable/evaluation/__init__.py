"""`evaluate`, its results, and the further figures that a report shows."""
