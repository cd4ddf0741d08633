"""Data sets and metrics for boxes, which match classes by name."""
