"""Predicting on plain images with a config's own test settings."""

from collections.abc import Mapping

from ..data.steps import without_labels
from ..data.walk import full_pipeline
from ..errors import InputError


def inference_pipeline(config: Mapping) -> list[dict]:
    """The config's test pipeline, without the steps that load or change labels."""
    loader = config.get('test_dataloader') or config.get('val_dataloader')
    pipeline = full_pipeline(loader['dataset']) if loader else config.get('test_pipeline')
    if not pipeline:
        raise InputError(
            'The config has no test_dataloader, val_dataloader or test_pipeline, so the scale at which '
            'the model is used is unknown.'
        )
    return without_labels(pipeline)
