"""Choosing the images most worth labelling, without labels."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from mmengine.model import BaseModel

from ..data.terminal import progress
from ..errors import InputError
from .inference import Predictor


def _pooled(output: Any) -> Iterator[torch.Tensor]:
    """The mean of each feature map in a backbone's output, at length 1."""
    if isinstance(output, list | tuple):
        for part in output:
            yield from _pooled(part)
    elif isinstance(output, torch.Tensor) and output.dim() == 4:
        yield torch.nn.functional.normalize(output.float().mean((0, 2, 3)), dim=0)


def image_features(network: BaseModel, predictor: Predictor, paths: Sequence[str]) -> np.ndarray:
    """(N, C): what the backbone made of each image while the model predicted on it, in one pass or in several."""
    passes: list[list[torch.Tensor]] = []
    rows = []
    with network.backbone.register_forward_hook(lambda _, inputs, output: passes.append(list(_pooled(output)))):
        for path in progress(paths, 'Looking at the target'):
            predictor(path, network)
            if not (passes and passes[0]):
                raise InputError("The model's backbone gives no feature maps, by which images are picked.")
            rows.append(torch.stack([torch.cat(stages) for stages in passes]).mean(0).cpu().numpy())
            passes.clear()
    return np.nan_to_num(np.array(rows))


def representatives(features: np.ndarray, count: int, labelled: Sequence[int] = ()) -> list[int]:
    """Greedy k-medoids: each pick most lowers the images' summed distance to their nearest labelled or picked one.

    So the first is the most typical image, and each later one is typical of those that are least like the earlier ones.
    """
    points = torch.from_numpy(features - features.mean(0)).float()
    distances = torch.cdist(points, points).numpy()
    nearest = distances[list(labelled)].min(0, initial=np.inf)
    picked: list[int] = []
    for _ in range(count):
        totals = np.minimum(distances, nearest).sum(1)
        totals[[*labelled, *picked]] = np.inf
        picked.append(int(totals.argmin()))
        nearest = np.minimum(nearest, distances[picked[-1]])
    return picked
