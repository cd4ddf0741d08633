"""The loss terms of a segmentor."""
