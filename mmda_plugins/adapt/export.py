"""From one of our checkpoints to a plain one, which loads without this package and holds only what inference needs."""

import contextlib
import copy
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.registry import init_default_scope

from .. import __version__
from ..data.atomic import atomic_path, write_atomic
from ..data.transforms import tested_pipeline
from ..data.walk import build_dataset, kind, levels, nested, records
from ..engine.configs import config_text
from ..engine.provenance import trained_on
from ..engine.safe_load import load_checkpoint, stored_config
from ..engine.weights import plain_weights
from ..errors import InputError
from ..inputs.user_config import custom_imports, network_config, without_pretraining
from ..task import Task, task_of
from .origins import PACKAGES, named_class, package_of
from .redaction import LEFT_OUT, AllowList, relative_places, without_locations

CONFIDENCE_ARGUMENTS = ('confidence_weight', 'hint_share', 'hidden_channels', 'detach')
TOOLBOX_TYPES = dict(
    NamedCocoDataset='CocoDataset',
    NamedCocoMetric='CocoMetric',
    NamedVOCDataset='VOCDataset',
    NamedVOCMetric='VOCMetric',
    NamedIoUMetric='IoUMetric',
    MaskFolder='BaseSegDataset',
)
DEFAULT_PREFIXES = dict(  # ours, which the toolboxes' types do not share
    MaskFolder=dict(img_path='images', seg_map_path='labels'), NamedVOCDataset=dict(sub_data_root='')
)


def _plain(value: Any) -> Any:
    """Without numpy's types, which torch refuses to load by default."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_plain(item) for item in value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def plain_network(config: Mapping) -> dict[str, Any]:
    """The config of the user's network inside one of our configs."""
    model = _plain(network_config(config['model']))
    if config.get('data_preprocessor'):
        model.setdefault('data_preprocessor', _plain(config['data_preprocessor']))
    if kind(model.get('roi_head') or {}) == 'ConfidenceBranchRoIHead':
        model['roi_head'] = {key: value for key, value in model['roi_head'].items() if key not in CONFIDENCE_ARGUMENTS}
        model['roi_head']['type'] = 'StandardRoIHead'
    return model


def _task(config: Mapping) -> Task:
    task = task_of(config['default_scope'])
    assert task
    return task


def _dataset_meta(checkpoint: dict) -> dict[str, Any]:
    meta = checkpoint['meta'].get('dataset_meta') or {}
    return _plain({key: meta[key] for key in ('classes', 'palette') if meta.get(key) is not None})


def _inference_entries(config: Mapping, checkpoint: dict) -> dict[str, Any]:
    """All that the toolboxes' inference reads. It takes the pipeline from a data set, which names no files here."""
    entries = dict(model=without_pretraining(plain_network(config)))
    if pipeline := _plain(tested_pipeline(config)):
        dataset = dict(type=_task(config).dataset_type, metainfo=_dataset_meta(checkpoint), pipeline=pipeline)
        entries.update(test_pipeline=_plain(config.get('test_pipeline')) or pipeline)
        entries.update(test_dataloader=dict(dataset=dataset))
    return entries


def _shareable_config(config: Mapping, checkpoint: dict, test: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The entries for inference and those of `test`, with their imports and nothing private. Also notes on them."""
    scope, task = config['default_scope'], _task(config)
    allow = AllowList(scope, _dataset_meta(checkpoint).get('classes', ()))
    inference = {key: value for key, value in _inference_entries(config, checkpoint).items() if key not in test}
    inference, test = allow(inference), allow(test)
    places, links = relative_places(test)
    entries = dict(default_scope=scope, **without_locations(inference), **without_locations(test, places))
    entries.update(visualizer=dict(type=task.visualizer_type, name='visualizer'))
    imports = [name for name in custom_imports(config) if not name.startswith('mmda_plugins')]
    if allow.needs_us:
        imports.append(task.package)
    if imports:  # a module may be there for the training data alone; if the model needs it, building the model says so
        entries = dict(custom_imports=dict(imports=imports, allow_failed_imports=True), **entries)
    notes = [f'It names no absolute path: for `mim test`, link {link} to {root}' for link, root in links.items()]
    if allow.left_out:
        notes.append(
            f"Text given to classes that are not a toolbox's may be private, so the exported config has '{LEFT_OUT}' "
            f'for {", ".join(sorted(allow.left_out))}. Load the weights with your own config, or fill these in.'
        )
    return entries, notes


def _save(checkpoint: dict, out: Path) -> None:
    with atomic_path(out) as partial, open(partial, 'wb') as file:  # given a path, torch would store its name
        torch.save(checkpoint, file)


def write_weights(
    checkpoint: dict,
    config: Mapping,
    out: Path,
    network: str | None = None,
    method: str | None = None,
    start_digest: str | None = None,
    labelled: Collection[str] = (),
) -> list[str]:
    """Save one network, with the class names and config that the toolboxes' inference reads, in plain types only.

    Returns what the user should be told.
    """
    weights = plain_weights(checkpoint, network or config['model'].get('predict_with', 'teacher'))
    entries, notes = _shareable_config(config, checkpoint, {})
    meta: dict[str, Any] = dict(
        cfg=config_text(entries),
        mmda=dict(
            version=__version__,
            method=method or (config.get('adaptation') or {}).get('method') or kind(config['model']),
            start_sha256=start_digest or checkpoint['meta'].get('start_sha256'),
            labelled=sorted(labelled),  # the digests of the images whose labels it has learned from
        ),
    )
    if dataset_meta := _dataset_meta(checkpoint):
        meta['dataset_meta'] = dataset_meta
    _save(dict(meta=meta, state_dict=weights), out)
    return notes


def _in_toolbox_types(entries: dict[str, Any]) -> dict[str, Any]:
    entries = copy.deepcopy(entries)
    for part in nested(entries):
        if kind(part) in DEFAULT_PREFIXES:
            part.setdefault('data_prefix', DEFAULT_PREFIXES[kind(part)])
        if kind(part) in TOOLBOX_TYPES:
            part['type'] = TOOLBOX_TYPES[kind(part)]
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
    """What `mim test` reads. Our readers give way to the plain ones only where those are seen to give the same."""
    keys = ('test_dataloader', 'test_evaluator', 'test_cfg')
    if any(config.get(key) is None for key in keys):
        return {}
    ours = _plain({key: config[key] for key in keys})
    ours['test_cfg'] = dict(type='TestLoop')
    for metric in nested(ours['test_evaluator']):
        for key in () if metric.get('format_only') else ('outfile_prefix', 'output_dir'):
            metric.pop(key, None)
    plain = _in_toolbox_types(ours)
    if plain['test_dataloader'] == ours['test_dataloader']:
        return plain
    init_default_scope(config['default_scope'])
    datasets = levels(ours['test_dataloader']['dataset'])
    if any(package_of(named_class(dataset, config['default_scope'])) not in PACKAGES for dataset in datasets):
        return ours  # comparing the readers would run whatever the checkpoint names
    try:
        expected = _labels(ours['test_dataloader']['dataset'])
    except (InputError, OSError):
        notes.append('The test set is not found from this folder, so the config is for inference only.')
        return {}
    with contextlib.suppress(Exception):  # whatever a toolbox's reader raises on files that only ours can read
        if _labels(plain['test_dataloader']['dataset']) == expected:
            return plain
    notes.append(
        "The toolbox's own reader would give the test set other labels, so the config keeps ours and needs this "
        'package. The checkpoint does not.'
    )
    return ours


def export(path: str, out: str, network: str | None = None) -> list[str]:
    """Write the checkpoint `out`, and a plain config beside it. Returns what the user should be told."""
    weights, beside = Path(out), Path(out).with_suffix('.py')
    if weights == beside:
        raise InputError(f'{out} is to be the checkpoint, so it should end in .pth.')
    for file in (weights, beside):
        if os.path.lexists(file):
            raise InputError(f'{file} exists, and is not overwritten. Name another output.')
    checkpoint, notes = load_checkpoint(path), [f'Wrote {weights} and {beside}']
    if checkpoint['state_dict'].keys() >= {'feature_extractor', 'classifier'}:
        from ..seg.published import from_transda  # which needs mmseg

        _save(from_transda(checkpoint['state_dict']), weights)
        return [f"Wrote {weights} from TransDA's layout. The config in configs/transda for its backbone tests it."]
    config = stored_config(checkpoint, path).to_dict()
    if not task_of(config.get('default_scope')) or 'model' not in config:
        raise InputError(f'{path} is neither a detector nor a segmentor.')
    entries, config_notes = _shareable_config(config, checkpoint, _test_entries(config, notes))
    text, earlier = config_text(entries, f'For {weights.name}.'), checkpoint['meta'].get('mmda') or {}
    method, start = earlier.get('method'), earlier.get('start_sha256')
    write_weights(checkpoint, config, weights, network, method, start, trained_on(checkpoint))
    write_atomic(beside, text)
    return notes + config_notes
