"""Running a stock network on one image, in bounded memory."""

import copy
import itertools
import math
from typing import Any

import numpy as np
import torch
from mmengine.dataset import Compose, pseudo_collate
from mmengine.structures import PixelData

from ..errors import InputError
from .predictions import Boxes, LabelMap, Prediction, Size, resized, size_within

# A segmentor holds one number for each class and pixel, and its features take about as much as 32 classes.
MOST_LOGITS, FEWEST_CHANNELS = 2**29, 32
SCORE_THR = 0.3  # the score from which a box counts as found, as in mmdet's demos


def _test_step(network: Any, inputs: torch.Tensor, sample: Any, **metainfo: Any) -> Any:
    sample = copy.deepcopy(sample)
    sample.set_metainfo(metainfo)
    return network.test_step(pseudo_collate([dict(inputs=inputs, data_samples=sample)]))[0]


def _labels(result: Any) -> np.ndarray:
    return result.pred_sem_seg.data[0].cpu().numpy().astype(np.uint16)


def _labels_by_tile(network: Any, inputs: torch.Tensor, sample: Any, side: int) -> np.ndarray:
    """Each tile is seen with a margin around it, and as an image of its own."""
    labels, margin = np.zeros(inputs.shape[-2:], np.uint16), side // 8
    for top, left in itertools.product(*(range(0, length, side) for length in labels.shape)):
        y, x = max(top - margin, 0), max(left - margin, 0)
        tile = inputs[..., y : top + side + margin, x : left + side + margin]
        shape = tuple(tile.shape[-2:])
        found = _labels(_test_step(network, tile, type(sample)(), ori_shape=shape, img_shape=shape, pad_shape=shape))
        labels[top : top + side, left : left + side] = found[top - y :, left - x :][:side, :side]
    return labels


def _segment(network: Any, inputs: torch.Tensor, sample: Any, size: Size, classes: int) -> Any:
    most_pixels = MOST_LOGITS // max(classes, FEWEST_CHANNELS)
    if math.prod(inputs.shape[-2:]) > most_pixels:
        labels = _labels_by_tile(network, inputs, sample, math.isqrt(most_pixels) // 2)
    elif math.prod(size) > most_pixels:
        labels = _labels(_test_step(network, inputs, sample, ori_shape=tuple(inputs.shape[-2:])))
    else:
        return _test_step(network, inputs, sample, ori_shape=size)
    result = copy.deepcopy(sample)
    result.pred_sem_seg = PixelData(data=torch.from_numpy(resized(labels, size).astype(np.int32))[None])
    return result


def _detect(network: Any, inputs: torch.Tensor, sample: Any, size: Size, classes: int) -> Any:
    metainfo = {}
    if size != tuple(sample.ori_shape[:2]):
        factors = np.array(sample.scale_factor[:2]) * sample.ori_shape[1::-1] / size[::-1]
        metainfo = dict(ori_shape=size, scale_factor=tuple(factors.tolist()))
    result = _test_step(network, inputs, sample, **metainfo)
    if 'pred_instances' not in result:
        raise InputError('The model predicts no boxes or instance masks, so its results cannot be shown or written.')
    result.pred_instances.labels = result.pred_instances.labels.long()  # CrowdDet's are floats
    # A head often keeps more outputs than the data has classes.
    result.pred_instances = result.pred_instances[result.pred_instances.labels < classes]
    return result


@torch.no_grad()
def infer(network: Any, data: dict, scope: str, classes: int, side: int | None = None) -> Any:
    """The network's result for what a test pipeline gave: at the image's own size, or within `side` pixels."""
    sample = data['data_samples']
    size = size_within(sample.ori_shape[:2], side)
    return (_detect if scope == 'mmdet' else _segment)(network, data['inputs'], sample, size, classes)


class Predictor:
    """Predicts on image files, as the config tests.

    Args:
        side: the longer side that predictions are given at, at most. By default, the image's own.
    """

    def __init__(
        self, pipeline: list[dict], scope: str, classes: int, side: int | None = None, score_thr: float = SCORE_THR
    ) -> None:
        self.pipeline = Compose(copy.deepcopy(pipeline))
        self.scope, self.classes, self.side, self.score_thr = scope, classes, side, score_thr

    def __call__(self, path: str, *networks: Any) -> list[Prediction]:
        data = self.pipeline(dict(img_path=path, img_id=0))
        return [self._plain(infer(network, data, self.scope, self.classes, self.side)) for network in networks]

    def _plain(self, result: Any) -> Prediction:
        if self.scope == 'mmseg':
            return LabelMap(_labels(result).clip(max=self.classes))
        found = result.pred_instances
        found = found[found.scores >= self.score_thr].cpu().numpy()
        return Boxes.of(tuple(result.ori_shape[:2]), found.bboxes, found.scores, found.labels, found.get('masks'))
