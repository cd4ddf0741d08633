"""All that differs between boxes and masks. Nothing outside `det` and `seg` asks which toolbox a config is for."""

import copy
import importlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from mmengine.evaluator import BaseMetric
from mmengine.model import BaseModel
from mmengine.registry import Registry
from mmengine.structures import BaseDataElement

from .data.chosen_classes import ChosenClasses
from .engine.model import TeacherStudent
from .formats.predictions import Prediction, Size
from .formats.writing import Colour, Writers

if TYPE_CHECKING:
    from .inputs.datasets import Datasets

TASKS = Registry('task', scope='mmda_plugins')
PACKAGES = dict(mmdet='mmda_plugins.det', mmseg='mmda_plugins.seg')  # that register our tasks, by default_scope


class Tally(Protocol):
    """What one model did on each of N labelled images, in a form that adds up to one of the evaluator's scores."""

    @property
    def name(self) -> str:
        """As people know the score."""

    @property
    def key(self) -> str:
        """As the evaluator calls it."""

    @property
    def scale(self) -> float:
        """The factor from the evaluator's value to percent."""

    def scores(self, weights: np.ndarray) -> np.ndarray:
        """Each class's score (B, K) in percent, when image n counts weights[b, n] times. NaN if it has none."""

    def outcomes(self) -> np.ndarray:
        """(N, F) counts, whose row is the same for two models that did equally well on that image."""


class Pipelines(NamedTuple):
    """The user's transforms between loading an image and packing it."""

    train: list[dict]
    test: list[dict]  # those that need no labels
    image: np.ndarray  # a loaded target image, to try them on


class Task(ABC):
    """What our commands need to know of one toolbox. It is registered in `TASKS` under that toolbox's scope."""

    name: str  # of its folder in configs/recipes
    package: str  # which registers its parts
    unit: str  # what its models predict, for messages
    has_background: bool  # whether its models predict the background as a class
    datasets: type['Datasets']  # how its data sets and metrics are read
    wrapper: str  # the type of the model that holds teacher and student
    network_key: str  # the argument under which that takes the user's model
    views_type: str  # the transform that ends the target's pipeline
    dataset_type: str  # the toolbox's plainest data set, for an exported config
    visualizer_type: str  # and its visualizer
    labels_name: str  # of the file or folder to which `writers` writes the predictions

    @abstractmethod
    def count_classes(self, network: BaseModel) -> int:
        """Of the user's built model. Raises the reason if it cannot be adapted."""

    @abstractmethod
    def count_outputs(self, network: BaseModel, names: int) -> int:
        """How many class names any model of the toolbox should have. For one that does not say, the `names` it has."""

    @abstractmethod
    def shared_transforms(self, pipelines: Pipelines) -> list[dict]:
        """Those of the user's transforms that every view of a target image goes through."""

    def fitted(self, augmentation: list[dict], network: BaseModel) -> list[dict]:
        """A recipe's augmentation, suited to the user's built model."""
        return augmentation

    def network_config(self, network: BaseModel, config: dict, confidence_branch: bool) -> tuple[dict, list[str]]:
        """From the user's built model and its config: the config to train, and notes on how it differs."""
        return config, []

    @abstractmethod
    def forced_labels(self, model: TeacherStudent, present: bool) -> AbstractContextManager:
        """A block in which every target image gets pseudo-labels, or none does, whatever the teacher knows."""

    def quicken(self, network: BaseModel) -> None:  # noqa: B027
        """Give a network any quicker layers that compute the same."""

    @abstractmethod
    def infer(
        self, network: BaseModel, batch: Sequence[dict], sizes: Sequence[Size], classes: int
    ) -> list[BaseDataElement]:
        """The network's results for what a test pipeline gave, each scaled to its size. The images have one shape."""

    @abstractmethod
    def prediction(self, result: BaseDataElement, classes: int, score_thr: float) -> Prediction:
        """What `infer` gave, as plain arrays."""

    @abstractmethod
    def for_scoring(
        self, sample: BaseDataElement, found: Prediction, chosen: ChosenClasses, unknown: Sequence[int], ignored: int
    ) -> BaseDataElement:
        """A labelled sample with a prediction in the chosen classes, as metrics take it. Its labels are renumbered.

        Args:
            unknown: chosen classes whose predictions count neither as right nor as wrong.
            ignored: the value that the metric passes over in a label map.
        """

    @abstractmethod
    def tallies(self, metric: BaseMetric) -> Sequence[Tally]:
        """A tally for each main score of a metric that has just been computed; none for a metric of another kind."""

    @abstractmethod
    def writers(self, folder: Path, chosen: ChosenClasses, numbers: list[int], colours: list[Colour]) -> Writers:
        """For each format that predictions are written in. `numbers` is what label files store for each output."""


def task_of(scope: str | None) -> Task | None:
    """The task of a config's `default_scope`, if it has one. Only that toolbox is imported."""
    if scope in PACKAGES:
        importlib.import_module(PACKAGES[scope])
    return TASKS.module_dict[scope]() if scope in TASKS.module_dict else None


def run_test_step(network: BaseModel, batch: Sequence[dict], metainfos: Sequence[dict]) -> list[BaseDataElement]:
    """The network's own `test_step`, with each of `metainfos` set on a copy of its sample."""
    samples = [copy.deepcopy(data['data_samples']) for data in batch]
    for sample, metainfo in zip(samples, metainfos, strict=True):
        sample.set_metainfo(metainfo)
    return network.test_step(dict(inputs=[data['inputs'] for data in batch], data_samples=samples))
