"""From one of our checkpoints to a stock one, which loads without this package and holds only what inference needs."""

import contextlib
import copy
import importlib
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.registry import init_default_scope

from .. import __version__
from ..data.atomic import atomic_path, write_atomic
from ..data.walk import build_dataset, full_pipeline, kind, levels, nested, records
from ..engine.configs import config_text
from ..engine.safe_load import load_checkpoint, stored_config
from ..engine.weights import stock_weights
from ..errors import InputError
from ..inputs.stock import custom_imports, network_config, without_pretraining
from .redaction import redacted, relative_places

CONFIDENCE_ARGUMENTS = ('confidence_weight', 'hint_share', 'hidden_channels', 'detach')
STOCK_TYPES = dict(
    NamedCocoDataset='CocoDataset',
    NamedCocoMetric='CocoMetric',
    NamedVOCDataset='VOCDataset',
    NamedVOCMetric='VOCMetric',
    NamedIoUMetric='IoUMetric',
    MaskFolder='BaseSegDataset',
)
DEFAULT_PREFIXES = dict(  # ours, which the stock types do not share
    MaskFolder=dict(img_path='images', seg_map_path='labels'), NamedVOCDataset=dict(sub_data_root='')
)
OURS_ONLY = ('VGG16', 'CityscapesBoxesDataset', 'CityscapesIdsDataset', 'GTA5Dataset', 'SynthiaDataset')
TOOLBOXES = dict(  # our package, and the toolbox's plainest data set and visualizer
    mmdet=('mmda_plugins.det', 'BaseDetDataset', 'DetLocalVisualizer'),
    mmseg=('mmda_plugins.seg', 'BaseSegDataset', 'SegLocalVisualizer'),
)


def _plain(value: Any) -> Any:
    """Without numpy's types, which torch refuses to load by default."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_plain(item) for item in value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def stock_network(config: Mapping) -> dict[str, Any]:
    """The config of the stock network inside one of our configs."""
    model = _plain(network_config(config['model']))
    if config.get('data_preprocessor'):
        model.setdefault('data_preprocessor', _plain(config['data_preprocessor']))
    if kind(model.get('roi_head') or {}) == 'ConfidenceBranchRoIHead':
        model['roi_head'] = {key: value for key, value in model['roi_head'].items() if key not in CONFIDENCE_ARGUMENTS}
        model['roi_head']['type'] = 'StandardRoIHead'
    return model


def _with_imports(entries: dict[str, Any], config: Mapping) -> dict[str, Any]:
    needs_us = any(kind(part) in (*OURS_ONLY, *STOCK_TYPES) for part in nested(entries))
    kept = [name for name in custom_imports(config) if not name.startswith('mmda_plugins')]
    kept += [TOOLBOXES[config['default_scope']][0]] * needs_us
    # A module may be there for the training data alone. If the model needs it, building the model says so.
    return dict(custom_imports=dict(imports=kept, allow_failed_imports=True), **entries) if kept else entries


def _dataset_meta(checkpoint: dict) -> dict[str, Any]:
    meta = checkpoint['meta'].get('dataset_meta') or {}
    return _plain({key: meta[key] for key in ('classes', 'palette') if meta.get(key) is not None})


def _inference_entries(config: Mapping, checkpoint: dict) -> dict[str, Any]:
    """All that the toolboxes' inference reads. It takes the pipeline from a data set, which names no files here."""
    _, dataset, visualizer = TOOLBOXES[config['default_scope']]
    entries = dict(default_scope=config['default_scope'], model=redacted(without_pretraining(stock_network(config))))
    loader = config.get('test_dataloader') or config.get('val_dataloader')
    if pipeline := redacted(_plain(full_pipeline(loader['dataset']) if loader else config.get('test_pipeline'))):
        entries['test_pipeline'] = redacted(_plain(config.get('test_pipeline'))) or pipeline
        entries['test_dataloader'] = dict(
            dataset=dict(type=dataset, metainfo=_dataset_meta(checkpoint), pipeline=pipeline)
        )
    return dict(entries, visualizer=dict(type=visualizer, name='visualizer'))


def write_weights(
    checkpoint: dict,
    config: Mapping,
    out: Path,
    network: str | None = None,
    method: str | None = None,
    start_digest: str | None = None,
    labelled: Collection[str] = (),
) -> None:
    """Save one network, with the class names and config that the toolboxes' inference reads, in plain types only."""
    weights = stock_weights(checkpoint, network or config['model'].get('predict_with', 'teacher'))
    meta: dict[str, Any] = dict(
        cfg=config_text(_with_imports(_inference_entries(config, checkpoint), config)),
        mmda=dict(
            version=__version__,
            method=method or (config.get('adaptation') or {}).get('method') or kind(config['model']),
            start_sha256=start_digest or checkpoint['meta'].get('start_sha256'),
            labelled=sorted(labelled),  # the digests of target images whose labels it has learned from
        ),
    )
    if dataset_meta := _dataset_meta(checkpoint):
        meta['dataset_meta'] = dataset_meta
    with atomic_path(out) as partial, open(partial, 'wb') as file:  # given a path, torch would store its name
        torch.save(dict(meta=meta, state_dict=weights), file)


def _in_stock_types(entries: dict[str, Any]) -> dict[str, Any]:
    entries = copy.deepcopy(entries)
    for part in nested(entries):
        if kind(part) in DEFAULT_PREFIXES:
            part.setdefault('data_prefix', DEFAULT_PREFIXES[kind(part)])
        if kind(part) in STOCK_TYPES:
            part['type'] = STOCK_TYPES[kind(part)]
            for ours in ('ignore_classes', 'means'):
                part.pop(ours, None)
    return entries


def _labels(dataset: dict) -> dict[str, Any]:
    """What a data set gives for each image."""
    dataset = copy.deepcopy(dataset)
    for level in levels(dataset):
        if 'pipeline' in level:
            level['pipeline'] = []
    return {
        os.path.normpath(record['img_path']): (
            [[item.get(key) for key in ('bbox', 'bbox_label', 'ignore_flag')] for item in record.get('instances', ())],
            os.path.normpath(record.get('seg_map_path') or '.'),
            record.get('label_map') or None,
        )
        for record in records(build_dataset(dataset))
    }


def _test_entries(config: Mapping, notes: list[str]) -> dict[str, Any]:
    """What `mim test` reads. Our readers give way to the stock ones only where those are seen to give the same."""
    keys = ('test_dataloader', 'test_evaluator', 'test_cfg')
    if any(config.get(key) is None for key in keys):
        return {}
    ours = _plain({key: config[key] for key in keys})
    ours['test_cfg'] = dict(type='TestLoop')
    for metric in nested(ours['test_evaluator']):
        for key in () if metric.get('format_only') else ('outfile_prefix', 'output_dir'):
            metric.pop(key, None)
    stock = _in_stock_types(ours)
    if stock['test_dataloader'] == ours['test_dataloader']:
        return stock
    importlib.import_module(TOOLBOXES[config['default_scope']][0])
    init_default_scope(config['default_scope'])
    try:
        expected = _labels(ours['test_dataloader']['dataset'])
    except (InputError, OSError):
        notes.append('The test set is not found from this folder, so the config is for inference only.')
        return {}
    with contextlib.suppress(Exception):  # whatever a stock reader raises on files that only ours can read
        if _labels(stock['test_dataloader']['dataset']) == expected:
            return stock
    notes.append(
        "The toolbox's own reader would give the test set other labels, so the config keeps ours and needs this "
        'package. The checkpoint does not.'
    )
    return ours


def export(path: str, out: str, network: str | None = None) -> list[str]:
    """Write the checkpoint `out`, and a stock config beside it. Returns what the user should be told."""
    weights, beside = Path(out), Path(out).with_suffix('.py')
    if weights == beside:
        raise InputError(f'{out} is to be the checkpoint, so it should end in .pth.')
    for file in (weights, beside):
        if os.path.lexists(file):
            raise InputError(f'{file} exists, and is not overwritten. Name another output.')
    checkpoint, notes = load_checkpoint(path), [f'Wrote {weights} and {beside}']
    config = stored_config(checkpoint, path).to_dict()
    if config.get('default_scope') not in TOOLBOXES or 'model' not in config:
        raise InputError(f'{path} is neither a detector nor a segmentor.')
    test = _test_entries(config, notes)
    places, links = relative_places(test)
    notes += [f'It names no absolute path: for `mim test`, link {link} to {root}' for link, root in links.items()]
    entries = _with_imports({**_inference_entries(config, checkpoint), **redacted(test, places)}, config)
    text, earlier = config_text(entries, f'For {weights.name}.'), checkpoint['meta'].get('mmda') or {}
    write_weights(
        checkpoint,
        config,
        weights,
        network,
        earlier.get('method'),
        earlier.get('start_sha256'),
        earlier.get('labelled', ()),
    )
    write_atomic(beside, text)
    return notes
