"""The loss terms of a detector."""
