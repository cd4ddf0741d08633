"""Data sets, loaders and metrics for masks."""
