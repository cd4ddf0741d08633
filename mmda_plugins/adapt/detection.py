"""What `mmda adapt` does differently for a detector."""

import copy
import os
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..data.names import name_key
from ..data.walk import leaf_configs
from ..det import SoftDistillHead
from ..det.coco import read_coco
from ..det.detector import box_classes as count_classes
from ..det.readers import named_reader
from ..det.voc import names_in
from ..errors import InputError
from .drawing import colour_of
from .recipe import Recipe
from .stock import dataset_class, declared_classes, kind, nested

__all__ = ['count_classes']
NAME, WRAPPER, NETWORK, UNIT = 'det', 'UnbiasedMeanTeacher', 'detector', 'pseudo-boxes'
SHOWN_ABOVE = 0.3  # the score from which the report draws a box, as in mmdet's demos


def _reader(leaf: dict) -> str | None:
    return named_reader(dataset_class(leaf))


def _file_names(leaf: dict) -> list[str]:
    """The class names in a leaf's annotations; for COCO, in the file's order."""
    root = leaf.get('data_root') or ''
    if _reader(leaf) == 'NamedCocoDataset':
        return [category['name'] for category in read_coco(os.path.join(root, leaf['ann_file']))['categories']]
    below = (leaf.get('data_prefix') or {}).get('sub_data_root', '')
    return sorted(names_in(os.path.join(root, below, leaf.get('ann_subdir', 'Annotations'))))


def source_classes(source: dict) -> list[str]:
    """The classes, numbered as stock training numbers them: a COCO file's own order beats `metainfo`'s."""
    leaf = leaf_configs(source)[0]
    declared = declared_classes(leaf)
    if _reader(leaf) != 'NamedCocoDataset' or kind(leaf) == 'NamedCocoDataset':
        return declared
    numbered = list(dict.fromkeys(name for name in _file_names(leaf) if name in declared))
    return numbered + [name for name in declared if name not in numbered]


def by_name(dataset: dict, classes: list[str], notes: list[str]) -> dict:
    """The data set's config, reading classes by name. Names that the config leaves out are listed, and noted."""
    dataset, known = copy.deepcopy(dataset), {name_key(name) for name in classes}
    for leaf in leaf_configs(dataset):
        if not _reader(leaf):
            if (own := declared_classes(leaf)) != classes:
                raise InputError(f'{kind(leaf)} numbers its classes {own}, and the source {classes}.')
            continue
        if not kind(leaf).startswith('Named') and (
            others := [name for name in _file_names(leaf) if name_key(name) not in known]
        ):
            leaf['ignore_classes'] = others
            notes.append(
                f'Left out, as the config does not list them: {others} in '
                f'{os.path.join(leaf.get("data_root") or "", leaf.get("ann_file", ""))}.'
            )
        leaf.update(type=_reader(leaf), metainfo=dict(leaf.get('metainfo') or {}, classes=tuple(classes)))
    return dataset


def evaluator_for(evaluator: Any, dataset: dict) -> list[dict]:
    """The config's metrics, for the data set that `by_name` made, with a score for each class."""
    leaf, metrics = leaf_configs(dataset)[0], []
    for metric in copy.deepcopy([evaluator] if isinstance(evaluator, dict) else list(evaluator)):
        if kind(metric) in ('CocoMetric', 'NamedCocoMetric') and kind(leaf) == 'NamedCocoDataset':
            metric.update(
                type='NamedCocoMetric',
                classwise=True,
                ignore_classes=leaf.get('ignore_classes', []),
                ann_file=metric.get('ann_file') or os.path.join(leaf.get('data_root') or '', leaf['ann_file']),
            )
        elif kind(metric) == 'VOCMetric':
            metric['type'] = 'NamedVOCMetric'
        metrics.append(metric)
    return metrics


def labelled_target(
    paths: list[str], classes: list[str], pipeline: list[dict], source: dict
) -> tuple[dict, list[dict]]:
    """The data set and metrics for `--target-val`: a COCO file and its images' folder, or a folder in VOC's layout."""
    given = Path(paths[0]).absolute()
    ignored = sorted({name for leaf in leaf_configs(source) for name in leaf.get('ignore_classes', ())})
    common = dict(metainfo=dict(classes=tuple(classes)), ignore_classes=ignored, test_mode=True)
    if (given / 'Annotations').is_dir():
        pipeline = [*pipeline[:-1], dict(type='LoadAnnotations'), pipeline[-1]]
        return (
            dict(type='NamedVOCDataset', data_root=str(given), pipeline=pipeline, **common),
            [dict(type='NamedVOCMetric', eval_mode='area')],
        )
    if not given.is_file():
        raise InputError(
            f'--target-val {paths[0]} is neither a COCO file nor a folder with Annotations/ and JPEGImages/.'
        )
    first = ''.join(image['file_name'] for image in read_coco(str(given))['images'][:1]).replace('\\', '/')
    places = (
        [Path(paths[1]).absolute()] if paths[1:] else [given.with_suffix(''), given.parent, given.parent / 'images']
    )
    folders = [folder for folder in places if (folder / first).is_file()]
    if len(folders) != 1:
        raise InputError(
            f'{given} names the image {first!r}, which is in {len(folders)} of {list(map(str, places))}. '
            'Name the folder: --target-val FILE FOLDER.'
        )
    return (
        dict(
            type='NamedCocoDataset',
            ann_file=str(given),
            data_prefix=dict(img=str(folders[0])),
            pipeline=pipeline,
            **common,
        ),
        [dict(type='NamedCocoMetric', ann_file=str(given), classwise=True, ignore_classes=ignored)],
    )


def geometry(recipe: Recipe) -> list[dict]:
    """Geometric augmentation for the source and for the student's view."""
    return [dict(type='RandomZoom', factors=(round(1 / recipe.zoom, 2), recipe.zoom))] if recipe.zoom > 1 else []


def views(train: list[dict], test: list[dict], strong: list[dict], recipe: Recipe) -> dict:
    """The teacher reads the target as the model is tested, flipped only if the config trains with flips."""
    steps = [step for step in test[1:] if not kind(step).startswith('Pack')]
    flips = [step for step in nested(train) if kind(step) == 'RandomFlip'][:1]
    late = [step for step in steps if kind(step) == 'Normalize']
    if recipe.umt:
        strong = [
            dict(type='RandomCropOrPad'),
            dict(type='StrongColour', hue=0.05, prob=1.0, grey_prob=0.0, blur_prob=0.0),
        ]
    return dict(
        type='DetViews',
        shared=[step for step in steps if step not in late] + flips,
        teacher=late,
        student=geometry(recipe) + strong + late,
    )


def model_options(network: Any, model: dict, recipe: Recipe, notes: list[str]) -> dict:
    """The wrapper's arguments. `model` may be changed."""
    softmax = hasattr(network, 'roi_head') or not getattr(network.bbox_head.loss_cls, 'use_sigmoid', False)
    # Heads trained with a focal loss give far lower scores for the same certainty.
    distill = dict(
        type='CrossDomainDistillHead',
        loss_weight=recipe.weight,
        score_thr=(0.8 if softmax else 0.4) if recipe.threshold is None else recipe.threshold,
        regress=recipe.regress,
    )
    if recipe.soft and SoftDistillHead.fits(network):
        distill['type'] = 'SoftDistillHead'
    if recipe.umt and SoftDistillHead.fits(network):
        model['roi_head']['type'] = 'ConfidenceBranchRoIHead'
    elif recipe.umt:
        notes.append('The confidence branch needs a StandardRoIHead, so this is UMT-SCA, without it.')
    return dict(distill=distill)


def draw(image: np.ndarray, result: Any, scale: float, classes: list[str]) -> np.ndarray:
    """`image`, which is the original at `scale`, with the result's boxes."""
    image, found = image.copy(), result.pred_instances.cpu()
    for item in found[found.scores > SHOWN_ABOVE]:
        left, top, right, bottom = (item.bboxes[0] * scale).round().int().tolist()
        cv2.rectangle(image, (left, top), (right, bottom), colour_of(int(item.labels))[::-1], 2)
    return image


def class_scores(metrics: dict[str, float], classes: list[str]) -> tuple[str, dict[str, float]]:
    """The headline metric's name and, in percent, its value under 'all' and for each class."""
    for title, headline, each in (
        ('COCO mAP', 'coco/bbox_mAP', 'coco/{}_precision'),
        ('VOC AP50', 'pascal_voc/mAP', 'pascal_voc/AP.{}'),
    ):
        if headline in metrics:
            # With masks scored too, mmdet's per-class figures are the masks'.
            per_class = [] if 'coco/segm_mAP' in metrics else classes
            return title, {
                'all': 100 * metrics[headline],
                **{name: 100 * metrics.get(each.format(name), np.nan) for name in per_class},
            }
    return 'score', dict(metrics) or {'all': 0.0}
