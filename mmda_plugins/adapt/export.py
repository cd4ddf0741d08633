"""From one of our checkpoints to a stock one, which loads without this package."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..data.atomic import atomic_path, write_atomic
from ..data.walk import kind, leaf_configs, nested
from ..engine.configs import config_text
from ..engine.safe_load import load_checkpoint, stored_config
from ..engine.weights import stock_weights
from ..errors import InputError
from ..inputs.stock import custom_imports, network_config, without_pretraining

CONFIDENCE_ARGUMENTS = ('confidence_weight', 'hint_share', 'hidden_channels', 'detach')
STOCK_TYPES = dict(
    NamedCocoDataset='CocoDataset',
    NamedCocoMetric='CocoMetric',
    NamedVOCDataset='VOCDataset',
    NamedVOCMetric='VOCMetric',
    NamedIoUMetric='IoUMetric',
    MaskFolder='BaseSegDataset',
)
OURS_ONLY = ('VGG16', 'CityscapesBoxesDataset', 'CityscapesIdsDataset', 'GTA5Dataset', 'SynthiaDataset')


def _plain(value: Any) -> Any:
    """Without numpy's types, which torch refuses to load by default."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_plain(item) for item in value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def stock_config(config: dict) -> dict[str, Any]:
    """What testing and inference need of one of our configs, in stock parts wherever there are any."""
    config = _plain(config)
    model = network_config(config['model'])
    if config.get('data_preprocessor'):
        model.setdefault('data_preprocessor', config['data_preprocessor'])
    if kind(model.get('roi_head') or {}) == 'ConfidenceBranchRoIHead':
        model['roi_head'] = {key: value for key, value in model['roi_head'].items() if key not in CONFIDENCE_ARGUMENTS}
        model['roi_head']['type'] = 'StandardRoIHead'
    kept = ('default_scope', 'test_dataloader', 'test_evaluator', 'test_cfg', 'test_pipeline', 'visualizer')
    entries = dict(
        model=without_pretraining(model), **{key: config[key] for key in kept if config.get(key) is not None}
    )
    if 'test_dataloader' in entries:
        entries.setdefault('test_pipeline', leaf_configs(entries['test_dataloader']['dataset'])[0]['pipeline'])
    for part in nested(entries):
        if kind(part) == 'MaskFolder':
            part.setdefault('data_prefix', dict(img_path='images', seg_map_path='labels'))
        if kind(part) in STOCK_TYPES:
            part['type'] = STOCK_TYPES[kind(part)]
            for ours in ('ignore_classes', 'means'):
                part.pop(ours, None)
    needs_us = any(kind(part) in OURS_ONLY for part in nested(entries))
    imports = [name for name in custom_imports(config) if needs_us or not name.startswith('mmda_plugins')]
    return dict(custom_imports=dict(imports=imports), **entries) if imports else entries


def write_weights(checkpoint: dict, config: dict, out: Path, network: str | None = None) -> None:
    """Save one network, with the class names and config that the toolboxes' inference reads, in plain types only."""
    weights = stock_weights(checkpoint, network or config['model'].get('predict_with', 'teacher'))
    meta = dict(cfg=config_text(stock_config(config)))
    if dataset_meta := checkpoint['meta'].get('dataset_meta'):
        meta['dataset_meta'] = _plain(
            {key: dataset_meta[key] for key in ('classes', 'palette') if dataset_meta.get(key)}
        )
    with atomic_path(out) as partial:
        torch.save(dict(meta=meta, state_dict=weights), partial)


def export(path: str, out: str, network: str | None = None) -> tuple[Path, Path]:
    """Write the checkpoint `out`, and a stock config beside it."""
    weights, beside = Path(out), Path(out).with_suffix('.py')
    if weights == beside:
        raise InputError(f'{out} is to be the checkpoint, so it should end in .pth.')
    for file in (weights, beside):
        if file.exists():
            raise InputError(f'{file} exists, and is not overwritten. Name another output.')
    checkpoint = load_checkpoint(path)
    config = stored_config(checkpoint, path).to_dict()
    if config.get('default_scope') not in ('mmdet', 'mmseg'):
        raise InputError(f'{path} is neither a detector nor a segmentor.')
    write_weights(checkpoint, config, weights, network)
    write_atomic(beside, config_text(stock_config(config), f'For {weights.name}.'))
    return weights, beside
