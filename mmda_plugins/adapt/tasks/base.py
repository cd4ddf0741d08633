import abc
import contextlib
from typing import Any, NamedTuple

import numpy as np


class Pipelines(NamedTuple):
    """The user's steps between loading an image and packing it."""

    train: list[dict]
    test: list[dict]  # those that need no labels
    image: np.ndarray  # a loaded target image, to try them on


class Task(abc.ABC):
    name: str  # of our package for it
    wrapper: str  # the model that holds teacher and student
    views_type: str  # the step that ends the target's pipeline
    network_key: str  # under which that takes the stock model

    @abc.abstractmethod
    def count_classes(self, network: Any) -> int:
        """Of the built stock model. Raises the reason if it cannot be adapted."""

    @abc.abstractmethod
    def shared_steps(self, pipelines: Pipelines) -> list[dict]:
        """Those of the user's steps that every view of a target image goes through."""

    def fitted(self, augmentation: list[dict], network: Any) -> list[dict]:
        """A recipe's augmentation, suited to the user's built model."""
        return augmentation

    def network_config(self, network: Any, config: dict, confidence_branch: bool) -> tuple[dict, list[str]]:
        """From the user's built model and its config: the config to train, and notes on how it differs."""
        return config, []

    @abc.abstractmethod
    def forced_labels(self, model: Any, present: bool) -> contextlib.AbstractContextManager:
        """A block in which every target image gets pseudo-labels, or none does, whatever the teacher knows."""
