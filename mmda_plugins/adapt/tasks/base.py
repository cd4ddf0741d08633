import abc
import contextlib
from typing import Any, NamedTuple

import numpy as np

from ..recipe import Recipe


class Pipelines(NamedTuple):
    """The user's steps between loading an image and packing it."""

    train: list[dict]
    test: list[dict]  # those that need no labels
    image: np.ndarray  # a loaded target image, to try them on


class Task(abc.ABC):
    name: str  # of our package for it
    wrapper: str  # the model that holds teacher and student
    network_key: str  # under which that takes the stock model

    @abc.abstractmethod
    def count_classes(self, network: Any) -> int:
        """Of the built stock model. Raises the reason if it cannot be adapted."""

    @abc.abstractmethod
    def geometry(self, network: Any, recipe: Recipe) -> list[dict]:
        """Geometric augmentation for labelled images, besides the config's own."""

    @abc.abstractmethod
    def views(self, network: Any, pipelines: Pipelines, appearance: list[dict], recipe: Recipe) -> dict:
        """The step that makes a target image's weak and strong view. `appearance` is for the strong one."""

    @abc.abstractmethod
    def model(self, network: Any, stock: dict, recipe: Recipe) -> tuple[dict, dict, list[str]]:
        """From the stock model and its config: the config to wrap, the wrapper's other arguments, and any notes."""

    @abc.abstractmethod
    def forced_labels(self, model: Any, present: bool) -> contextlib.AbstractContextManager:
        """A block in which every target image gets pseudo-labels, or none does, whatever the teacher knows."""
