"""Predictions as files: in the user's own format, and as CVAT and Label Studio import them.

Each writer is a context manager that gives a function to call with every image, so memory stays flat.
"""
