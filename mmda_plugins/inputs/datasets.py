"""The part of a `Task` that reads the data sets and metrics of the user's config."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple

from mmengine.dataset import BaseDataset
from mmengine.registry import DATASETS
from mmengine.structures import BaseDataElement

from ..data.names import some
from ..data.paths import lies_in
from ..data.walk import kind, records, registered
from ..errors import InputError

if TYPE_CHECKING:
    from .user_config import UserConfig


class GivenLabels(NamedTuple):
    """What the user named as labelled target images."""

    paths: list[str]
    image_folders: list[str]  # the target, in which their images may lie
    split: str  # of a YOLO data set


class Datasets(ABC):
    """`classes` are always the model's, by output number. A leaf is a data set that reads files, and wraps no other."""

    numbered_by_files = False  # whether an annotation file decides the classes' numbers, whatever the config lists

    def __init__(self, user_config: 'UserConfig') -> None:
        self.user_config = user_config

    @abstractmethod
    def numbering(self, leaf: dict) -> tuple[list, list, dict[str, list]]:
        """The classes that a leaf lists, those by the number that it gives them, and its file's ids by name.

        Where its files are not at hand, the two lists are the same, and empty if the config does not give them.
        """

    @abstractmethod
    def aligned(self, config: dict, classes: list[str], notes: list[str]) -> dict:
        """A data set's config, changed only if it would number its classes otherwise than `classes` does."""

    @abstractmethod
    def review_labels(self, dataset: BaseDataset, notes: list[str]) -> list[str]:
        """Note what a built data set leaves out of its files. Returns the classes that are rightly without labels."""

    @abstractmethod
    def scoring(self, config: dict, metrics: list[dict], notes: list[str]) -> tuple[dict, list[dict]]:
        """The validation set's config and metrics, with each sample's labels and a score for each class."""

    @abstractmethod
    def labelled(
        self, given: GivenLabels, classes: list[str], metrics: list[dict], notes: list[str]
    ) -> tuple[dict, list[dict]]:
        """A data set of the labelled images, and those of `metrics` that can score it."""

    @abstractmethod
    def training_pipelines(self, leaf: dict, pipelines: list[list[dict]]) -> list[list[dict]]:
        """The pipelines of a source's leaf and wrappers, for the labels of a leaf that `labelled` made."""

    @abstractmethod
    def with_random_tile(self, pipeline: list[dict], side: int) -> list[dict]:
        """A leaf's training pipeline that takes a random tile of each image as the sample."""

    @abstractmethod
    def trial_prediction(self, sample: BaseDataElement) -> dict:
        """A packed sample with a made-up prediction, as metrics take it."""

    @abstractmethod
    def stored_numbers(self, classes: list[str]) -> list[int]:
        """What the user's label files store for each class: its category id, or its value in a mask."""

    def explain(self, config: dict, error: InputError) -> str:
        """What more can be said of a data set that the toolbox's code failed to build."""
        return ''

    def listed_classes(self, leaf: dict) -> list:
        """Those that the config gives a leaf, or else its type, or else its files. Empty if those cannot be read."""
        reader = registered(DATASETS, leaf)
        if reader is None:
            raise InputError(f'The data set type {leaf["type"]!r} is not registered; is it in custom_imports?')
        if classes := reader._load_metainfo(leaf.get('metainfo')).get('classes'):
            return [classes] if isinstance(classes, str) else list(classes)
        try:
            return list(self.user_config.open(leaf, 'source').metainfo.get('classes') or ())
        except InputError:
            return []

    def able_to_choose(self, metrics: list[dict], able: tuple[str, ...], notes: list[str]) -> list[dict]:
        """Under `--classes`, only the metrics whose types are `able` to score some of the classes."""
        if not self.user_config.usage.classes:
            return metrics
        if others := [kind(metric) for metric in metrics if kind(metric) not in able]:
            notes.append(f'{some(others)} cannot score just some of the classes, and is not used.')
        return [metric for metric in metrics if kind(metric) in able]

    def completed(self, config: dict, given: GivenLabels) -> dict:
        """The config of a `LabelledBoxes` or `LabelledMasks`, with the image folders only if it needs them."""
        config = config if given.split == 'train' else dict(config, split=given.split)
        if groups := self.user_config.chosen_classes(config['metainfo']['classes']).groups:
            config = dict(config, groups=groups)
        searching = dict(config, image_folders=given.image_folders) if given.image_folders else config
        images = [record['img_path'] for record in records(self.user_config.open(searching, 'labelled'))]
        is_needed = any(lies_in(image, folder) for image in images for folder in given.image_folders)
        return searching if is_needed else config
