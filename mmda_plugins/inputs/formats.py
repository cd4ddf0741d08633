"""What reading labels needs to know of a toolbox. `boxes.py` answers for mmdet, and `masks.py` for mmseg."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from mmengine.registry import DATASETS

from ..data.owned import lies_in
from ..data.walk import records, registered
from ..errors import InputError


class GivenLabels(NamedTuple):
    """What the user named as labelled target images."""

    paths: list[str]
    image_folders: list[str]  # the target, in which their images may lie
    split: str  # of a YOLO data set

    def completed(self, stock: Any, config: dict) -> dict:
        """The config of a `LabelledBoxes` or `LabelledMasks`, with the image folders only if it needs them."""
        config = config if self.split == 'train' else dict(config, split=self.split)
        searching = dict(config, image_folders=self.image_folders) if self.image_folders else config
        images = [record['img_path'] for record in records(stock.open(searching, 'labelled'))]
        return searching if any(lies_in(image, folder) for image in images for folder in self.image_folders) else config


class Format(ABC):
    """`stock` is always a `Stock`, and `classes` are the model's, by output number."""

    @abstractmethod
    def numbering(self, stock: Any, leaf: dict) -> tuple[list, list, dict[str, list]]:
        """The classes that a leaf lists, those by the number that it gives them, and its file's ids by name.

        Where its files are not at hand, the two lists are the same, and empty if the config does not give them.
        """

    @abstractmethod
    def aligned(self, stock: Any, config: dict, classes: list[str], notes: list[str]) -> dict:
        """A data set's config, changed only if it would number its classes otherwise than `classes` does."""

    @abstractmethod
    def survey(self, stock: Any, dataset: Any, notes: list[str]) -> list[str]:
        """Note what a built data set leaves out of its files. Returns the classes that are rightly without labels."""

    @abstractmethod
    def scoring(self, stock: Any, config: dict, metrics: list[dict], notes: list[str]) -> tuple[dict, list[dict]]:
        """The validation set's config and metrics, with each sample's labels and a score for each class."""

    @abstractmethod
    def labelled(
        self, stock: Any, given: GivenLabels, classes: list[str], metrics: list[dict], notes: list[str]
    ) -> tuple[dict, list[dict]]:
        """A data set of the labelled images, and those of `metrics` that can score it."""

    @abstractmethod
    def training_steps(self, leaf: dict, pipelines: list[list[dict]]) -> list[list[dict]]:
        """The pipelines of a source's leaf and wrappers, for the labels of a leaf that `labelled` made."""

    @abstractmethod
    def trial_prediction(self, sample: Any) -> dict:
        """A packed sample with a made-up prediction, as metrics take it."""

    def stored_values(self, stock: Any, classes: list[str]) -> list[int]:
        """What label files store for each class."""
        return list(range(len(classes)))

    def explain(self, config: dict, error: InputError) -> str:
        """What more can be said of a data set that stock code failed to build."""
        return ''


def declared_classes(leaf: dict) -> list:
    """The classes that the config gives a data set, or else those of its type. Some types read theirs from a file."""
    reader = registered(DATASETS, leaf)
    if reader is None:
        raise InputError(f'The data set type {leaf["type"]!r} is not registered; is it in custom_imports?')
    classes = reader._load_metainfo(leaf.get('metainfo')).get('classes') or []
    return [classes] if isinstance(classes, str) else list(classes)


def listed_classes(stock: Any, leaf: dict) -> list:
    """As `declared_classes`, or else those that the built data set has. Empty if it cannot be built."""
    if classes := declared_classes(leaf):
        return classes
    try:
        return list(stock.open(leaf, 'source').metainfo.get('classes') or ())
    except InputError:
        return []
