"""Labelled sets other than the source: the config's validation set, and labelled target images."""

import copy
import functools
import math
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from mmengine.evaluator import Evaluator
from mmengine.registry import METRICS

from ..data.checks import DatasetStats, check_dataset
from ..data.image_info import error_text, image_infos
from ..data.names import some
from ..data.paths import all_absolute
from ..data.terminal import quiet
from ..data.tiles import windows
from ..data.transforms import build_transform
from ..data.walk import branches, kind, leaves, metainfo_of, records, registered
from ..errors import InputError, raise_if_any
from .datasets import GivenLabels
from .pixels import pixel_problems
from .target import Target
from .user_config import ROLES, UserConfig

WRITERS = ('DumpResults', 'DumpDetResults', 'DumpProposals', 'DumpODVGResults')
OUTPUT = re.compile(r'(^|_)(out|output|outfile|save|dump|results?)_(dir|file|path|prefix|folder)')


@dataclass(frozen=True)
class LabelledSet:
    dataset: dict  # with the test pipeline, and labels
    metrics: list[dict]  # the config's own, writing no file of the user's
    images: list[str]
    stats: DatasetStats
    user_config: UserConfig
    tile: int | None = None  # the side of the tiles in which its images are read

    def _sizes(self) -> list[tuple[int, int]]:
        return [(info.height, info.width) for info in image_infos(self.images, loader=self.user_config.image_loader())]

    @functools.cached_property
    def passes(self) -> int:
        """The images or tiles that a network reads to score it."""
        return sum(len(windows(size, self.tile)) for size in self._sizes()) if self.tile else len(self.images)

    def read_like(self, target: Target, notes: list[str]) -> 'LabelledSet':
        """The config's validation set is read as the config tests, unless its images are as large as tiled ones."""
        side = self.user_config.usage.tile
        tiled = [math.prod(image.size) for image in target.images if side and max(image.size) > side]
        if not tiled or max(map(math.prod, self._sizes())) < min(tiled):
            return self
        notes.append("The validation set's images are as large as the target's, and are scored in tiles too.")
        return replace(self, tile=side)

    def for_training(self, source: dict) -> dict:
        """These images and labels under the training pipeline of `source`, and its wrappers that have transforms."""
        first, *wrappers = copy.deepcopy(branches(source)[0])
        wrappers = [wrapper for wrapper in wrappers if wrapper.get('pipeline')]
        parts = []
        if any(record.get('unlisted') for record in records(self.user_config.open(self.dataset, 'labelled'))):
            pack = [first, *wrappers][-1]['pipeline'][-1]  # the loss reads these of each sample
            pack['meta_keys'] = (*build_transform(pack).meta_keys, 'unlisted', 'background')
        for leaf in leaves(copy.deepcopy(self.dataset)):
            pipelines = self.user_config.datasets.training_pipelines(
                leaf, [level['pipeline'] for level in (first, *wrappers)]
            )
            if self.tile:
                pipelines[0] = self.user_config.datasets.with_random_tile(pipelines[0], self.tile)
            parts.append(dict(leaf, pipeline=pipelines[0], test_mode=False))
        dataset = dict(type='ConcatDataset', datasets=parts) if parts[1:] else parts[0]
        for wrapper, transforms in zip(wrappers, pipelines[1:], strict=True):
            dataset = dict(wrapper, dataset=dataset, pipeline=transforms)
        return dataset

    def without(self, images: Collection[str]) -> 'LabelledSet | None':
        """The set without the images that have the same pixels as any of `images`; None if that leaves none."""
        loader, dataset = self.user_config.image_loader(), copy.deepcopy(self.dataset)
        unwanted = {info.digest for info in image_infos(images, loader=loader)}
        keep = iter(info.digest not in unwanted for info in image_infos(self.images, loader=loader))
        parts = []
        for leaf, built in zip(leaves(dataset), leaves(self.user_config.open(self.dataset, 'labelled')), strict=True):
            given = leaf.get('indices') or 0
            numbers = range(min(given, 0), len(built)) if isinstance(given, int) else given
            if kept := [numbers[index] for index in range(len(built)) if next(keep)]:
                parts.append(leaf if len(kept) == len(built) else dict(leaf, indices=kept))
        if parts == leaves(dataset) or not parts:
            return self if parts else None
        dataset = dict(type='ConcatDataset', datasets=parts) if parts[1:] else parts[0]
        built = self.user_config.open(dataset, 'labelled')
        paths = [record['img_path'] for record in records(built)]
        # With its file, a metric would count the objects of the images that are left out as missed.
        metrics = [dict(metric, ann_file=None) if 'ann_file' in metric else metric for metric in self.metrics]
        return replace(self, dataset=dataset, metrics=metrics, images=paths, stats=check_dataset(built, 'labelled'))


def _metrics(user_config: UserConfig) -> list[dict]:
    """The config's metrics, without those that only write files, and with no file of the user's to write."""
    evaluator = copy.deepcopy(
        user_config.entries.get('val_evaluator') or user_config.entries.get('test_evaluator') or []
    )
    if isinstance(evaluator, dict):
        evaluator = evaluator.get('metrics', evaluator)
    metrics = [
        metric for metric in ([evaluator] if isinstance(evaluator, dict) else evaluator) if kind(metric) not in WRITERS
    ]
    for index, metric in enumerate(metrics):
        if (built := registered(METRICS, metric)) is None:
            raise InputError(f'The metric {metric["type"]!r} is not registered; is it in custom_imports?')
        metric.pop('format_only', None)
        for key in [key for key, value in metric.items() if OUTPUT.search(key) and isinstance(value, str)]:
            if built.__module__.startswith(('mmdet.', 'mmseg.', 'mmda_plugins.')):
                del metric[key]
            else:  # the user's own metric may need the argument
                metric[key] = os.path.join(
                    user_config.scratch.name, f'{index}_{os.path.basename(metric[key].rstrip("/"))}'
                )
    return metrics


def _checked(user_config: UserConfig, config: dict, metrics: list[dict], role: str, notes: list[str]) -> LabelledSet:
    """Check every file, and that the metrics can score a made-up prediction."""
    dataset = user_config.open(config, role)
    stats = check_dataset(dataset, role)
    notes += stats.notes
    if stats.unit and not stats.totals:
        raise InputError(f'The {role} data has no {stats.unit} of the classes {some(list(stats.counts))}.')
    index = next((index for index in range(len(dataset)) if dataset.get_data_info(index).get('instances', True)), 0)
    try:
        with quiet():
            evaluator, data = Evaluator(copy.deepcopy(metrics)), dataset[index]
            evaluator.dataset_meta = metainfo_of(dataset)
            evaluator.process([user_config.datasets.trial_prediction(data['data_samples'])], data)
            for metric in evaluator.metrics:
                metric.compute_metrics(metric.results)
    except Exception as error:  # whatever the user's metrics raise
        # A metric of the user's own may need more of a real prediction, or every image.
        own = [metric for metric in metrics if not registered(METRICS, metric).__module__.startswith('mmda_plugins.')]
        reason = str(error) if isinstance(error, InputError) else error_text(error)
        if not own or isinstance(error, OSError | InputError):
            raise InputError(
                f'{some([kind(metric) for metric in metrics])} cannot score the {role} data: {reason}'
            ) from error
        notes.append(f'{kind(own[0])} could not score a trial prediction on the {role} data ({reason}).')
    return LabelledSet(config, metrics, [record['img_path'] for record in records(dataset)], stats, user_config)


def validation_set(
    user_config: UserConfig, classes: list[str], notes: list[str], required: bool = False
) -> LabelledSet | None:
    """The config's validation set. None if it has none, or, unless it is `required`, if its files are not there."""
    config = user_config.dataset_config('validation')
    if not config or not user_config.entries.get('val_evaluator'):
        return None
    if not required and (absent := user_config.absent_data('validation')):
        notes.append(f"The config's validation set is not scored: {absent} is not there.")
        return None
    try:
        metrics = _metrics(user_config)
        if 'dataset_prefixes' in user_config.entries['val_evaluator']:  # an evaluator with a metric for each data set
            config, metrics = leaves(config)[0], metrics[:1]
            notes.append('Of the validation sets that are scored apart, only the first is used.')
        user_config.open(config, 'validation')
        config = user_config.datasets.aligned(config, classes, notes)
        user_config.datasets.review_labels(user_config.open(config, 'validation'), notes)
        config, metrics = user_config.datasets.scoring(config, metrics, notes)
        return _checked(user_config, config, metrics, 'validation', notes) if metrics else None
    except InputError as error:
        raise InputError(
            f"{error}\nThat is the config's validation set. To go on without it, add --cfg-options val_dataloader=None"
        ) from error


def _without_predictions(labelled: LabelledSet, predicted: list[str], role: str, notes: list[str]) -> LabelledSet:
    """A model would be scored against its own predictions, or another's."""
    rest = labelled.without(predicted)
    if rest is None:
        raise InputError(
            f"The labels of the {role} data are a model's predictions, with no correction, so nothing can be scored "
            f'against them: {some(predicted)}. Correct them first.'
        )
    notes.append(f"Not scored, as their labels are still a model's predictions: {some(predicted)}.")
    return rest


def read_labelled(
    paths: Sequence[str],
    user_config: UserConfig,
    classes: list[str],
    notes: list[str],
    role: str = 'labelled target',
    image_folders: Sequence[str] = (),
    for_training: bool = False,
) -> LabelledSet:
    """Labelled images in any format of docs/data.md, read and scored as the config's validation set would be.

    Args:
        image_folders: the target, in which to look for images that are not with their labels.
        for_training: whether they are trained on. If not, predictions that nobody has corrected are left out.
    """
    given = GivenLabels(all_absolute(paths), all_absolute(image_folders), 'train' if for_training else 'val')
    config, metrics = user_config.datasets.labelled(given, classes, _metrics(user_config), notes)
    labelled = replace(_checked(user_config, config, metrics, role, notes), tile=user_config.usage.tile)
    images = dict(zip(labelled.images, image_infos(labelled.images, loader=user_config.image_loader()), strict=True))
    raise_if_any(f'The {role} data cannot be used', pixel_problems(user_config, images))
    found, chosen = list(records(user_config.open(config, role))), user_config.chosen_classes(classes)
    for path, unlisted in dict.fromkeys((record['label_set'], tuple(record['unlisted'])) for record in found):
        unknown = chosen.unknown(unlisted)
        in_part = [label for number, own in enumerate(chosen.members) if number not in unknown for label in own]
        if not for_training and (names := [classes[label] for label in unlisted if label in in_part]):
            notes.append(f'{path} does not list {some(names, 8)}, and is taken to label the whole of their group.')
            unlisted = tuple(label for label in unlisted if label not in in_part)
        if names := [classes[label] for label in unlisted if label not in chosen.others]:
            notes.append(f'Unknown in the images of {path}, whose labels do not list them: {some(names, 8)}.')
    if predicted := [record['img_path'] for record in found if record['predicted']]:
        if not for_training:
            return _without_predictions(labelled, predicted, role, notes)
        notes.append(f"These labels of {role} are still a model's predictions, with no correction: {some(predicted)}.")
    return labelled


def held_out_images(user_config: UserConfig) -> list[str]:
    """The labelled images of the config's validation and test sets, as far as they are at hand."""
    datasets = [dataset for role in ROLES[1:] if (dataset := user_config.try_open(role)) is not None]
    # A test set without labels, as for a challenge's server, is as good a target as any.
    datasets = [
        dataset
        for dataset in datasets
        if any(record.get('instances') or record.get('seg_map_path') for record in records(dataset))
    ]
    return list(dict.fromkeys(record['img_path'] for dataset in datasets for record in records(dataset)))
