"""Choosing the images most worth labelling, without labels."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F

from ..data.terminal import progress
from ..errors import InputError
from .drawing import SIDE
from .inference import Predictor


def image_features(predictor: Predictor, paths: Sequence[str]) -> np.ndarray:
    """(N, C): the mean of each of the backbone's maps, at length 1, while its one network predicts on each image."""
    rows = []
    inferred = predictor.infer(predictor.packed(paths), SIDE, features=True)
    for row in progress(inferred, 'Looking at the target', len(paths)):
        (inference,) = row.values()
        if not inference.features:
            raise InputError("The model's backbone gives no feature maps, by which images are picked.")
        rows.append(torch.cat([F.normalize(stage, dim=0) for stage in inference.features]).cpu().numpy())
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
