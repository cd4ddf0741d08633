"""What `mmda adapt` does differently for boxes and for masks."""

from .base import Task


def task_of(scope: str) -> Task:
    """Only the toolbox of that scope is imported."""
    if scope == 'mmdet':
        from .detection import Detection

        return Detection()
    from .segmentation import Segmentation

    return Segmentation()
