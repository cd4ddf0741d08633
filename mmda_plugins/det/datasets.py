"""Reading a detector's labels."""

import contextlib
import copy
import os
from collections import Counter
from collections.abc import Sequence

import torch
from mmdet.structures import DetDataSample
from mmengine.dataset import BaseDataset

from ..data.checks import open_dataset
from ..data.names import counted, is_background, name_key, some
from ..data.pictures import spread
from ..data.transforms import transform_roles
from ..data.walk import branches, full_pipeline, kind, leaves, nested, records
from ..errors import InputError, raise_if_any
from ..formats import coco, voc
from ..inputs.classes import numberings
from ..inputs.datasets import Datasets, GivenLabels
from ..inputs.user_config import LOADERS, ROLES, UserConfig
from .readers.kinds import LeafKind, annotation_file, metric_family

# What PackDetInputs keeps by default.
META_KEYS = ('img_id', 'img_path', 'ori_shape', 'img_shape', 'scale_factor', 'flip', 'flip_direction')
PADDING = {'pad_mask', 'mask_pad_value'}  # settings that a model without masks may have too
XML_SAMPLE = 2000  # files of a set in which the names that it leaves out are looked for


def _categories(leaf: dict) -> list[dict]:
    """Of a COCO leaf whose file is at hand."""
    file = annotation_file(leaf)
    return coco.contents(file).categories if LeafKind(leaf).coco and os.path.isfile(file) else []


def _other_names(categories: list[dict], classes: Sequence) -> list[str]:
    known = {name_key(name) for name in classes}
    return [item['name'] for item in categories if item['objects'] and name_key(item['name']) not in known]


def _with_labels(transforms: list[dict]) -> list[dict]:
    """A test pipeline whose samples hold their boxes, as each kind of metric reads them."""
    *transforms, pack = transforms
    if 'labels' not in transform_roles(transforms):
        transforms.append(dict(type='LoadAnnotations'))
    return [
        *transforms,
        dict(pack, meta_keys=tuple(dict.fromkeys([*pack.get('meta_keys', META_KEYS), 'img_id', 'instances']))),
    ]


def _without_masks(transforms: list[dict]) -> list[dict]:
    changes = dict(with_mask=False, by_mask=False, with_seg=False)
    return [
        {key: changes.get(key, value) for key, value in transform.items()}
        for transform in transforms
        if kind(transform) != 'CopyPaste'
    ]


def _left_out_names(user_config: UserConfig, classes: list[str]) -> list[str]:
    """The names that the config's own data sets pass over, and those that the user has asked to."""
    names = user_config.names('ignore_classes')
    for role in ROLES:
        for leaf in leaves(config) if (config := user_config.dataset_config(role)) else ():
            with contextlib.suppress(InputError):  # which is reported when the data set itself is read
                names += [*leaf.get('ignore_classes', ()), *_other_names(_categories(leaf), classes)]
                if LeafKind(leaf).xml:
                    names += _xml_names(user_config.open(leaf, role))
    known = {name_key(name) for name in classes}
    return sorted({str(name) for name in names if name_key(name) not in known})


def _xml_names(leaf: BaseDataset) -> set[str]:
    files = [leaf.get_data_info(index).get('xml_path') for index in spread(range(len(leaf)), XML_SAMPLE)]
    return voc.names_in([file for file in files if file and os.path.isfile(file)])


class BoxDatasets(Datasets):
    numbered_by_files = True

    def numbering(self, leaf: dict) -> tuple[list, list, dict[str, list]]:
        """mmdet's COCO readers number the classes in the file's order, whatever order `metainfo` has."""
        listed, reader, categories = self.listed_classes(leaf), LeafKind(leaf), _categories(leaf)
        if reader.by_name:
            spelling = {name_key(name): str(name) for name in listed}
            ids = {spelling[key]: [item['id']] for item in categories if (key := name_key(item['name'])) in spelling}
            return listed, listed, ids
        waiting = Counter(listed)
        kept = [item for item in categories if item['name'] in waiting]
        if categories and not reader.numbers_as_mmdet:
            by_id = {item['id']: item for item in categories}
            kept = [
                by_id[number]
                for number in getattr(self.user_config.open(leaf, 'source'), 'cat_ids', ())
                if number in by_id
            ]
            if not {item['name'] for item in kept} <= set(listed):  # the class names them in a way of its own
                return listed, listed, {}
        numbered, ids = [item['name'] for item in kept], {}
        for item in kept:
            ids.setdefault(str(item['name']), []).append(item['id'])
        return listed, numbered + list((waiting - Counter(numbered)).elements()) if kept else listed, ids

    def aligned(self, config: dict, classes: list[str], notes: list[str]) -> dict:
        config = copy.deepcopy(config)
        for leaf in leaves(config):
            (listed, numbered, _), reader, file = self.numbering(leaf), LeafKind(leaf), annotation_file(leaf)
            own = [str(name) for name in numbered]
            is_text = isinstance((leaf.get('metainfo') or {}).get('classes'), str)  # as in classes=('cat')
            if own == classes and numbered == listed and not is_text:
                continue
            if own == classes[: len(own)] or reader.by_name or reader.xml:
                pass  # only the list of names changes
            elif reader.replaceable:
                leaf.update(type='NamedCocoDataset', ignore_classes=_other_names(_categories(leaf), classes))
                notes.append(
                    f'{file} numbers its classes {own}, and the model {classes}. They are matched by name here; plain '
                    '`mim train` and `mim test` go by number, and so mix these classes up.'
                )
            else:
                raise InputError(
                    f'{kind(leaf)} numbers the classes of {file} {own}, and the model {classes}. Give them one order.'
                )
            leaf['metainfo'] = dict(leaf.get('metainfo') or {}, classes=tuple(numbered if own == classes else classes))
        return config

    def review_labels(self, dataset: BaseDataset, notes: list[str]) -> list[str]:
        excused = []
        for leaf in leaves(dataset):
            reader, classes, others = LeafKind(dict(type=type(leaf))), set(leaf.metainfo['classes']), []
            excused += [str(name) for name in classes if is_background(name)]
            if reader.coco and os.path.isfile(leaf.ann_file):
                categories, orphans, shared_id = coco.contents(leaf.ann_file)
                if shared_id:  # mmdet would keep one of the two, and give it the objects of both
                    raise InputError(f'{leaf.ann_file}: {shared_id}.')
                others = [item['name'] for item in categories if item['objects'] and item['name'] not in classes]
                parents = {item['supercategory'] for item in categories if item['supercategory'] != item['name']}
                # A parent category has no objects of its own, and the data set's filters may leave a class none.
                excused += [str(item['name']) for item in categories if item['name'] in parents or item['objects']]
                if orphans:
                    notes.append(
                        f'Skipped, as in plain training: {counted(orphans, "annotation")} of an image or a category '
                        f'that {leaf.ann_file} does not list.'
                    )
            elif reader.xml:
                others = sorted(_xml_names(leaf) - classes)
            if others and not reader.by_name:
                notes.append(f'Left out, as the config does not list them: {others} in {leaf.ann_file}.')
        return excused

    def explain(self, config: dict, error: InputError) -> str:
        if error.__cause__ is None or isinstance(error.__cause__, OSError):
            return ''
        for leaf in leaves(config):
            with contextlib.suppress(InputError):
                if (reader := LeafKind(leaf)).coco and (entry := coco.entry_that_mmdet_refuses(annotation_file(leaf))):
                    return f"\n{annotation_file(leaf)}: {entry}. type='NamedCocoDataset' is less strict."
                if reader.xml and not reader.by_name:
                    return "\ntype='NamedVOCDataset' is less strict."
        return ''

    def scoring(self, config: dict, metrics: list[dict], notes: list[str]) -> tuple[dict, list[dict]]:
        if not metrics:
            return config, metrics
        dataset, config = self.user_config.open(config, 'validation'), copy.deepcopy(config)
        classes = leaves(dataset)[0].metainfo['classes']
        for metric in metrics:
            family, file = metric_family(metric), metric.get('ann_file')
            if family in ('coco', 'coco-like') and file and '://' not in file:
                self._check_file(file, dataset)
                if family == 'coco':
                    metric['ignore_classes'] = _other_names(coco.contents(file).categories, classes)
            if family in ('coco', 'coco-like') and 'segm' in metric.get('metric', ()):
                if not any(
                    'mask' in key for part in nested(self.user_config.entries['model']) for key in part.keys() - PADDING
                ):
                    raise InputError("val_evaluator scores 'segm', and the model predicts no masks.")
                if not _has_masks(dataset):
                    raise InputError(f"val_evaluator scores 'segm', and some objects of {file} have no segmentation.")
        for branch in branches(config):
            if not any(level.get('pipeline') for level in branch[1:]):
                own = branch[0]['pipeline']  # a metric reads no mask from the sample, and a large image's would not fit
                branch[0]['pipeline'] = _with_labels(_without_masks(own) if self.user_config.usage.tile else own)
        return config, self._by_class(metrics, notes)

    def _by_class(self, metrics: list[dict], notes: list[str]) -> list[dict]:
        for metric in metrics:
            if metric_family(metric) == 'coco':
                metric.update(type='NamedCocoMetric', classwise=True)
            elif metric_family(metric) == 'voc' and 'recall' not in metric.get('metric', ''):
                metric['type'] = 'NamedVOCMetric'
        metrics = self.able_to_choose(metrics, ('NamedCocoMetric', 'NamedVOCMetric'), notes)
        metrics, usage = metrics or [dict(type='NamedCocoMetric', classwise=True)], self.user_config.usage
        for metric in (metric for metric in metrics if kind(metric) == 'NamedCocoMetric'):
            if usage.classes:  # the samples' labels are renumbered, and the file's are not
                metric['ann_file'] = None
            if usage.tile:
                metric['every_box'] = True
        return metrics

    @staticmethod
    def _check_file(file: str, dataset: BaseDataset) -> None:
        """Raise an error unless an evaluator's file has the data set's images, under the same ids."""
        if os.path.abspath(file) == os.path.abspath(leaves(dataset)[0].ann_file) and len(leaves(dataset)) == 1:
            return
        names = {image['id']: os.path.basename(image['file_name']) for image in coco.read_coco(file)['images']}
        raise_if_any(
            f"val_evaluator's ann_file, {file}, does not have these images of val_dataloader under their ids",
            (
                f'{record["img_path"]} (id {record["img_id"]!r})'
                for record in records(dataset)
                if os.path.splitext(names.get(record['img_id'], ''))[0]
                != os.path.splitext(os.path.basename(record['img_path']))[0]
            ),
            f'The loader reads {leaves(dataset)[0].ann_file}; the evaluator should too.',
        )

    def labelled(
        self, given: GivenLabels, classes: list[str], metrics: list[dict], notes: list[str]
    ) -> tuple[dict, list[dict]]:
        paths, model = (
            given.paths,
            self.user_config.dataset_config('validation') or self.user_config.dataset_config('test'),
        )
        transforms = full_pipeline(model) if model else self.user_config.inference_pipeline()
        config = dict(
            type='LabelledBoxes',
            paths=paths,
            metainfo=dict(classes=tuple(classes)),
            ignore_classes=_left_out_names(self.user_config, classes),
            test_mode=True,
            pipeline=_with_labels(_without_masks(transforms)),
        )
        config = self.completed(config, given)
        dataset = self.user_config.open(config, 'labelled')
        notes += dataset.notes
        kept = [metric for metric in metrics if metric_family(metric)]
        if others := [kind(metric) for metric in metrics if metric not in kept]:
            notes.append(f'{some(others)} scores its own data set only, and is not used on {some(paths)}.')
        has_masks = _has_masks(dataset)
        for metric in kept:
            metric.pop('ignore_classes', None)
            if metric.get('ann_file'):
                metric['ann_file'] = None
            if 'segm' in metric.get('metric', ()) and not has_masks:
                metric['metric'] = 'bbox'
                notes.append(f'Not every object in {some(paths)} has a mask, so only their boxes are used.')
        if not kept:
            is_voc = any(
                LeafKind(leaves(self.user_config.entries[key]['dataset'])[0]).xml
                for key in LOADERS.values()
                if self.user_config.entries.get(key)
            )
            kept = [dict(type='VOCMetric', eval_mode='area') if is_voc else dict(type='CocoMetric')]
        return config, self._by_class(kept, notes)

    def training_pipelines(self, leaf: dict, pipelines: list[list[dict]]) -> list[list[dict]]:
        """Without masks unless every object has one: the samples then have boxes alone, as pseudo-labels do."""
        dataset = open_dataset(leaf, 'labelled')
        if not _has_masks(dataset):
            return [_without_masks(transforms) for transforms in pipelines]
        if any(isinstance(item['mask'], dict) for record in records(dataset) for item in record['instances']):
            # Kept as polygons, a run-length mask would be replaced by an ignored one.
            return [
                [
                    transform | dict(poly2mask=True) if 'poly2mask' in transform else transform
                    for transform in transforms
                ]
                for transforms in pipelines
            ]
        return pipelines

    def with_random_tile(self, pipeline: list[dict], side: int) -> list[dict]:
        return [pipeline[0], dict(type='RandomTile', side=side), *pipeline[1:]]

    def trial_prediction(self, sample: DetDataSample) -> dict:
        """One box with its mask."""
        masks = torch.ones(1, *sample.ori_shape[:2], dtype=torch.bool)
        found = dict(bboxes=torch.tensor([[0.0, 0, 4, 4]]), scores=torch.ones(1), labels=torch.tensor([0]), masks=masks)
        return dict(sample.to_dict(), pred_instances=found)

    def stored_numbers(self, classes: list[str]) -> list[int]:
        """A class that the COCO files lack gets a free id."""
        given = next((item.ids for item in numberings(self.user_config) if item.ids), {})
        waiting = {name: list(ids) for name, ids in given.items()}
        last = max((number for ids in given.values() for number in ids if isinstance(number, int)), default=0)
        return [waiting[name].pop(0) if waiting.get(name) else (last := last + 1) for name in classes]


def _has_masks(dataset: BaseDataset) -> bool:
    return all('mask' in item for record in records(dataset) for item in record['instances'])
