"""What our commands need to know of mmseg."""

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
from mmseg.utils import SampleList

from ..data.chosen_classes import ChosenClasses
from ..data.labels import IGNORE
from ..data.names import distinct
from ..data.tiles import windows
from ..data.transforms import Effect, effect_of, geometry_of
from ..engine.attributes import replaced
from ..engine.model import TeacherStudent
from ..formats import cvat, label_studio, masks, picked
from ..formats.predictions import LabelMap, Prediction, Size, resized
from ..formats.stitching import Stitcher
from ..formats.writing import Colour, Writers
from ..task import TASKS, Pipelines, Task, run_test_step
from .datasets import MaskDatasets
from .networks import pixel_classes
from .tallies import PixelTally, tallies_of

# A segmentor holds one number for each class and pixel, and its features take about as much as 32 classes.
MOST_LOGITS, FEWEST_CHANNELS = 2**29, 32


def _labels(result: SegDataSample, most: int) -> np.ndarray:
    """As bytes if they fit, which is also what leaves the device."""
    labels = result.pred_sem_seg.data[0]
    if most <= IGNORE:
        return labels.clamp(max=most).to(torch.uint8).cpu().numpy()
    return labels.clamp(max=most).cpu().numpy().astype(np.uint16)


def _labels_by_tile(network: BaseSegmentor, data: dict, side: int, classes: int) -> np.ndarray:
    """At the size of the network's input. Each tile is seen as an image of its own."""
    size = data['inputs'].shape[-2:]
    stitcher = Stitcher(size, windows(size, side))
    for window in stitcher.windows:
        tile = data['inputs'][(..., *window.slices)]
        shapes = dict.fromkeys(('ori_shape', 'img_shape', 'pad_shape'), tuple(tile.shape[-2:]))
        (result,) = run_test_step(network, [dict(inputs=tile, data_samples=SegDataSample())], [shapes])
        stitcher.add(LabelMap(_labels(result, classes)))
    assert stitcher.labels is not None
    return stitcher.labels


def _with_labels(sample: SegDataSample, labels: np.ndarray) -> SegDataSample:
    result = sample.clone()
    result.pred_sem_seg = PixelData(data=torch.from_numpy(labels.astype(np.int32))[None])
    return result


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

    def infer(self, network: BaseSegmentor, batch: Sequence[dict], sizes: Sequence[Size], classes: int) -> SampleList:
        """Never with more than `MOST_LOGITS` in memory."""
        most_pixels, shape = MOST_LOGITS // max(classes, FEWEST_CHANNELS), tuple(batch[0]['inputs'].shape[-2:])
        if len(batch) * max(map(math.prod, [shape, *sizes])) <= most_pixels:
            return run_test_step(network, batch, [dict(ori_shape=size) for size in sizes])
        if len(batch) > 1:
            return [self.infer(network, [data], [size], classes)[0] for data, size in zip(batch, sizes, strict=True)]
        if math.prod(shape) > most_pixels:
            labels = _labels_by_tile(network, batch[0], math.isqrt(most_pixels), classes)
        else:
            labels = _labels(run_test_step(network, batch, [dict(ori_shape=shape)])[0], classes)
        return [_with_labels(batch[0]['data_samples'], resized(labels, sizes[0]))]

    def prediction(self, result: SegDataSample, classes: int, score_thr: float) -> LabelMap:
        return LabelMap(_labels(result, classes))

    def for_scoring(
        self, sample: SegDataSample, found: Prediction, chosen: ChosenClasses, unknown: Sequence[int], ignored: int
    ) -> SegDataSample:
        assert isinstance(found, LabelMap)
        result, truth = _with_labels(sample, found.labels), sample.gt_sem_seg.data.cpu().numpy()
        is_ignored = (truth == ignored) | np.isin(found.labels, unknown)
        renumbered = chosen.table().take(truth, mode='clip')
        result.gt_sem_seg = PixelData(data=torch.from_numpy(np.where(is_ignored, ignored, renumbered)))
        return result

    def tallies(self, metric: BaseMetric) -> list[PixelTally]:
        return tallies_of(metric)

    def writers(self, folder: Path, chosen: ChosenClasses, numbers: list[int], colours: list[Colour]) -> Writers:
        values, other = (
            [numbers[own[0]] for own in chosen.members],
            numbers[chosen.others[0]] if chosen.others else None,
        )
        return Writers(
            masks.write(folder / self.labels_name, values, other),
            [
                cvat.write_masks(folder / picked.CVAT, distinct(list(map(cvat.legend_name, chosen.names))), colours),
                label_studio.write(folder / picked.LABEL_STUDIO, distinct(chosen.names), colours, 'brushlabels'),
            ],
        )
