"""Predicting on plain images with a config's own test settings."""

import copy

from mmengine.config import Config

from ..data.walk import leaf_configs
from ..errors import InputError


def inference_pipeline(config: Config) -> list[dict]:
    """The config's test pipeline, without the steps that read labels."""
    loader = config.get('test_dataloader') or config.get('val_dataloader')
    pipeline = leaf_configs(loader['dataset'])[0]['pipeline'] if loader else config.get('test_pipeline')
    if not pipeline:
        raise InputError(
            'The config has no test_dataloader, val_dataloader or test_pipeline, so the scale at which '
            'the model is used is unknown.'
        )
    return [copy.deepcopy(step) for step in pipeline if 'Annotations' not in str(step['type'])]
