"""What our commands need to know of mmseg."""

import copy
import itertools
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np
import torch
from mmengine.evaluator import BaseMetric
from mmengine.structures import PixelData
from mmseg.models import BaseSegmentor
from mmseg.structures import SegDataSample

from ..data.labels import IGNORE
from ..data.names import distinct
from ..data.transforms import Effect, effect_of, geometry_of
from ..engine.attributes import replaced
from ..engine.model import TeacherStudent
from ..formats import cvat, label_studio, masks, picked
from ..formats.predictions import LabelMap, Size, resized
from ..formats.writing import Add, Colour
from ..task import TASKS, Pipelines, Task, run_test_step
from .datasets import MaskDatasets
from .networks import pixel_classes
from .tallies import PixelTally, tallies_of

# A segmentor holds one number for each class and pixel, and its features take about as much as 32 classes.
MOST_LOGITS, FEWEST_CHANNELS = 2**29, 32


def _labels(result: SegDataSample) -> np.ndarray:
    return result.pred_sem_seg.data[0].cpu().numpy().astype(np.uint16)


def _labels_by_tile(network: BaseSegmentor, image: torch.Tensor, sample: SegDataSample, side: int) -> np.ndarray:
    """Each tile is seen with a margin around it, and as an image of its own."""
    labels, margin = np.zeros(image.shape[-2:], np.uint16), side // 8
    for top, left in itertools.product(*(range(0, length, side) for length in labels.shape)):
        y, x = max(top - margin, 0), max(left - margin, 0)
        tile = image[..., y : top + side + margin, x : left + side + margin]
        shape = tuple(tile.shape[-2:])
        found = _labels(run_test_step(network, tile, type(sample)(), ori_shape=shape, img_shape=shape, pad_shape=shape))
        labels[top : top + side, left : left + side] = found[top - y :, left - x :][:side, :side]
    return labels


@TASKS.register_module('mmseg')
class Segmentation(Task):
    """A class for each pixel, for any config with `default_scope = 'mmseg'`."""

    name, package, unit, has_background = 'seg', 'mmda_plugins.seg', 'pixels', True
    wrapper, network_key, views_type = 'MomentumSegmentor', 'segmentor', 'SegViews'
    dataset_type, visualizer_type = 'BaseSegDataset', 'SegLocalVisualizer'
    datasets, labels_name = MaskDatasets, picked.LABELS

    def count_classes(self, network: BaseSegmentor) -> int:
        return pixel_classes(network)

    def count_outputs(self, network: BaseSegmentor, names: int) -> int:
        outputs = getattr(network, 'num_classes', None) or names
        return 2 if outputs == 1 and names > 1 else outputs  # one logit stands for two classes

    def shared_transforms(self, pipelines: Pipelines) -> list[dict]:
        """Both views get the source's scaling, cropping and flipping, and any change of values that testing makes."""
        fixed = [
            transform for transform in pipelines.test if effect_of(transform, pipelines.image) == Effect.CHANGES_VALUES
        ]
        transforms = [
            {key: value for key, value in transform.items() if key != 'cat_max_ratio'} for transform in pipelines.train
        ]
        shared = [
            kept
            for transform in transforms
            if (kept := transform if transform in fixed else geometry_of(transform, pipelines.image))
        ]
        return shared + [transform for transform in fixed if transform not in shared]

    def forced_labels(self, model: TeacherStudent, present: bool) -> AbstractContextManager:
        return replaced(model.labeller, threshold=0.0 if present else 2.0)

    def infer_at(
        self, network: BaseSegmentor, image: torch.Tensor, sample: SegDataSample, size: Size, classes: int
    ) -> SegDataSample:
        """Never with more than `MOST_LOGITS` in memory."""
        most_pixels = MOST_LOGITS // max(classes, FEWEST_CHANNELS)
        if math.prod(image.shape[-2:]) > most_pixels:
            labels = _labels_by_tile(network, image, sample, math.isqrt(most_pixels) // 2)
        elif math.prod(size) > most_pixels:
            labels = _labels(run_test_step(network, image, sample, ori_shape=tuple(image.shape[-2:])))
        else:
            return run_test_step(network, image, sample, ori_shape=size)
        result = copy.deepcopy(sample)
        result.pred_sem_seg = PixelData(data=torch.from_numpy(resized(labels, size).astype(np.int32))[None])
        return result

    def prediction(self, result: SegDataSample, classes: int, score_thr: float) -> LabelMap:
        return LabelMap(_labels(result).clip(max=classes))

    def leave_out(self, result: SegDataSample, classes: Sequence[int], metric: BaseMetric) -> None:
        labels, truth = result.pred_sem_seg.data, result.gt_sem_seg.data
        unknown = torch.isin(labels, labels.new_tensor(classes)).to(truth.device)
        result.gt_sem_seg.data = truth.masked_fill(unknown, getattr(metric, 'ignore_index', IGNORE))

    def tallies(self, metric: BaseMetric) -> list[PixelTally]:
        return tallies_of(metric)

    def writers(
        self, folder: Path, classes: list[str], numbers: list[int], colours: list[Colour]
    ) -> list[AbstractContextManager[Add]]:
        return [
            masks.write(folder / self.labels_name, numbers),
            cvat.write_masks(folder / picked.CVAT, distinct([cvat.legend_name(name) for name in classes]), colours),
            label_studio.write(folder / picked.LABEL_STUDIO, distinct(classes), colours, 'brushlabels'),
        ]
