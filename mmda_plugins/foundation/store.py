"""The second teacher's predictions on the target, kept on the disk so that each image is read once."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from mmengine.dist import get_rank
from torch import Tensor

from ..data.atomic import atomic_path

LIKELIEST = 3  # classes kept of each cell, so that a file's size does not grow with the number of classes


def compact(probabilities: Tensor) -> tuple[Tensor, Tensor]:
    """From (K, h, w): each cell's likeliest classes, and their probabilities in 255ths. Both are (k, h, w) bytes."""
    values, classes = probabilities.topk(min(LIKELIEST, len(probabilities)), 0)
    return classes.to('cpu', torch.uint8), (255 * values).round().to('cpu', torch.uint8)


def sampled(classes: Tensor, values: Tensor, positions: Tensor, num_classes: int) -> Tensor:
    """(K, H, W): a `compact` prediction, interpolated at the (H, W, 2) x and y from 0 to 1. It is not normalised."""
    size = positions.new_tensor(values.shape[:0:-1])
    places = (positions * size - 0.5).clamp(min=0).minimum(size - 1)
    found = positions.new_zeros(num_classes, *positions.shape[:2])
    for corner in positions.new_tensor([[0, 0], [0, 1], [1, 0], [1, 1]]):
        cell = places.floor() + corner
        weight = (1 - (cell - places).abs()).prod(2)
        x, y = cell.minimum(size - 1).long().unbind(2)
        found.scatter_add_(0, classes[:, y, x].long(), values[:, y, x] * weight)
    return found


class PredictionStore:
    """A file for each image, named after the image's file and the probe's weights. So none is ever out of date."""

    def __init__(self, folder: Path, weights: Mapping[str, Tensor]) -> None:
        self.folder = folder
        self._probe = hashlib.sha256(b''.join(value.cpu().numpy().tobytes() for value in weights.values()))

    def _file(self, image: str) -> Path:
        digest, stat = self._probe.copy(), os.stat(image)
        digest.update(repr((os.path.abspath(image), stat.st_size, stat.st_mtime_ns)).encode())
        return self.folder / f'{digest.hexdigest()[:32]}.npz'

    def __contains__(self, image: str) -> bool:
        return self._file(image).exists()

    def write(self, image: str, classes: Tensor, values: Tensor) -> None:
        """Whole or not at all, even if several ranks write the same image's."""
        with atomic_path(self._file(image), get_rank()) as partial, open(partial, 'wb') as file:
            np.savez_compressed(file, classes=classes.numpy(), values=values.numpy())

    def read(self, image: str) -> tuple[Tensor, Tensor]:
        with np.load(self._file(image)) as stored:
            return torch.from_numpy(stored['classes']), torch.from_numpy(stored['values'])
