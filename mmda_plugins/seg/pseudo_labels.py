"""Stored pseudo-labels: writing them with a checkpoint, and training on them."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.dataset import pseudo_collate
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmseg.registry import DATASETS, MODELS

from ..data.derived import derived_folder, problems
from ..data.folder import ImageFolder, same_images
from ..data.images import write_image
from ..data.owned import file_digest, refuse_inside
from ..data.transforms import inference_pipeline
from ..data.walk import nested, records
from ..data.workers import prefetched
from ..engine.differences import as_json
from ..engine.precision import half_type
from ..engine.safe_load import load_checkpoint
from ..engine.sharding import fill_folder
from ..engine.weights import check_fit, plain_weights
from ..errors import InputError, raise_if_any


def _label_name(image_name: str) -> str:
    return f'{image_name}.png'  # the extension stays, since a.jpg and a.png may lie side by side


def _inputs(images: ImageFolder) -> dict[str, str]:
    return {_label_name(record['name']): record['img_path'] for record in records(images)}


def _predicting_digest(*parts: Any) -> str:
    """Of the parts of a config that decide predictions: without their losses, or how they were initialised."""
    plain = as_json(parts)
    for part in nested(plain):
        for key in [key for key in part if key.startswith(('loss_', 'train_cfg', 'init_cfg', 'pretrained'))]:
            del part[key]
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()


@DATASETS.register_module()
class PseudoLabelledFolder(ImageFolder):
    """An `ImageFolder` with the label maps that `mmda label` wrote for it.

    Args:
        labels: their folder.

    Example:
        target=dict(type='PseudoLabelledFolder', root='new_images/', labels='round1/pseudo_labels', pipeline=...)
    """

    def __init__(self, root: str, labels: str, **folder: Any) -> None:
        self.labels = labels
        super().__init__(root, **folder)

    def load_data_list(self) -> list[dict]:
        return [
            dict(record, pseudo_label_path=os.path.join(self.labels, _label_name(record['name'])))
            for record in super().load_data_list()
        ]

    def check_derived(self, config: str) -> None:
        """Refuse labels that are unfinished, or whose images or checkpoint have changed since."""
        folder, found = derived_folder(self.labels), list(problems(self.labels, _inputs(self)))
        if not folder.has_manifest:
            found = found[:1] or [f'{self.labels} has no manifest, so `mmda label` did not write it']
        elif (checkpoint := folder.path / folder.notes['checkpoint']).exists() and (
            file_digest(checkpoint) != folder.recipe['sha256']
        ):
            found.append(f'{checkpoint.resolve()} has changed since it made these labels')
        raise_if_any(
            'The pseudo-labels are not ready',
            found,
            f'Make them with: mmda label {config} CHECKPOINT_OF_THE_STAGE_BEFORE, or use mmda rounds',
        )


def label_target(config: Config, checkpoint: str | Path, overwrite: bool = False) -> Path:
    """Write the pseudo-labels that a round's `config` trains on: the argmax at the test scale, at each image's size."""
    target = (config.get('train_dataloader') or {}).get('dataset', {}).get('target') or {}
    if 'labels' not in target:
        raise InputError(f"{config.filename} stores no pseudo-labels: its target is not a 'PseudoLabelledFolder'.")
    refuse_inside(target['labels'], target['root'])
    pipeline = inference_pipeline(config)
    images = same_images(target, pipeline)
    inputs = _inputs(images)
    index_of = {name: index for index, name in enumerate(inputs)}
    model = revert_sync_batchnorm(
        MODELS.build(config.model, default_args=dict(data_preprocessor=config.get('data_preprocessor')))
    )
    model.predict_with = 'teacher' if model.mopl else 'student'
    network, weights = (
        getattr(model, model.predict_with),
        plain_weights(load_checkpoint(checkpoint), model.predict_with),
    )
    check_fit(network, weights, f'{checkpoint} does not fit the model of {config.filename}')
    network.load_state_dict(weights, strict=False)
    device = get_device()
    model.to(device).eval()
    half = half_type((config.get('train_cfg') or {}).get('amp', False), device)

    def predicted(names: list[str]) -> Iterator[tuple[str, np.ndarray]]:
        """One image at a time, so that no label depends on where an earlier start stopped."""
        for name, data in zip(names, prefetched(lambda name: images[index_of[name]], names), strict=True):
            with torch.no_grad(), torch.autocast(device, half, bool(half)), model.precision.confined(model, device):
                result = model.test_step(pseudo_collate([data]))[0]
            yield name, result.pred_sem_seg.data[0].to('cpu', torch.uint8).numpy()

    def save(labelled: tuple[str, np.ndarray]) -> str:
        write_image(Path(target['labels']) / labelled[0], labelled[1])
        return labelled[0]

    fill_folder(
        target['labels'],
        {
            'sha256': file_digest(checkpoint),
            'network': model.predict_with,
            'model config': _predicting_digest(config.model.segmentor, config.get('data_preprocessor')),
            'test pipeline': _predicting_digest(pipeline),
        },
        inputs,
        lambda names: prefetched(save, predicted(names)),
        'Labelling',
        overwrite,
        notes=dict(checkpoint=os.path.relpath(os.path.realpath(checkpoint), os.path.realpath(target['labels']))),
        trust_unknown=not overwrite,
    )
    return Path(target['labels'])
