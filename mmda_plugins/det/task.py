"""What our commands need to know of mmdet."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np
import torch
from mmdet.models import BaseDetector
from mmdet.structures import DetDataSample, SampleList
from mmengine.evaluator import BaseMetric
from mmengine.structures import InstanceData

from ..data.chosen_classes import ChosenClasses
from ..data.names import distinct
from ..data.transforms import shape_after
from ..data.walk import kind, nested
from ..engine.attributes import replaced
from ..engine.batch import View
from ..engine.model import TeacherStudent
from ..errors import InputError
from ..formats import coco, cvat, label_studio, picked
from ..formats.predictions import Boxes, Prediction, Size
from ..formats.writing import Colour, Writers
from ..task import TASKS, Pipelines, Task, run_test_step
from .datasets import BoxDatasets
from .networks import box_classes, class_head, has_plain_roi_head
from .roi_align import use_quick_roi_align
from .tallies import MatchTally, tallies_of

SIZE_TRIALS = 8  # of a training pipeline, whose sizes may be random


def _middle_box(found: InstanceData, sample: DetDataSample) -> InstanceData:
    height, width = sample.img_shape
    box = found.bboxes.new_tensor([[width / 4, height / 4, 3 * width / 4, 3 * height / 4]])
    made = InstanceData(bboxes=box, scores=found.scores.new_ones(1), labels=found.labels.new_zeros(1))
    if 'masks' in found:
        made.masks = found.masks.new_zeros(1, height, width)
        made.masks[:, height // 4 : 3 * height // 4, width // 4 : 3 * width // 4] = True
    return made


def _scaled_to(sample: DetDataSample, size: Size) -> dict:
    """The metainfo under which a detector gives its results for an image of that size."""
    if size == tuple(sample.ori_shape[:2]):
        return {}
    factors = np.array(sample.scale_factor[:2]) * sample.ori_shape[1::-1] / size[::-1]
    return dict(ori_shape=size, scale_factor=tuple(factors.tolist()))


def _crop_as_trained(pipelines: Pipelines) -> list[dict]:
    """A crop to the size of the config's training images, if whole target images would have twice their pixels."""
    trained = np.max([shape_after(pipelines.train, pipelines.image, seed) for seed in range(SIZE_TRIALS)], 0)
    if np.prod(shape_after(pipelines.test, pipelines.image)) < 2 * trained.prod():
        return []
    return [dict(type='RandomCrop', crop_size=tuple(trained[::-1].tolist()), allow_negative_crop=True)]


@TASKS.register_module('mmdet')
class Detection(Task):
    """Boxes and instance masks, for any config with `default_scope = 'mmdet'`."""

    name, package, unit, has_background = 'det', 'mmda_plugins.det', 'boxes', False
    wrapper, network_key, views_type = 'UnbiasedMeanTeacher', 'detector', 'DetViews'
    dataset_type, visualizer_type = 'BaseDetDataset', 'DetLocalVisualizer'
    datasets, labels_name = BoxDatasets, picked.ANNOTATIONS

    def count_classes(self, network: BaseDetector) -> int:
        return box_classes(network)

    def count_outputs(self, network: BaseDetector, names: int) -> int:
        head = network  # which takes its classes from a text prompt if it has a language model
        if not hasattr(network, 'language_model'):
            head = getattr(network, 'panoptic_fusion_head', None) or class_head(network)
        return getattr(head, 'num_classes', None) or names

    def shared_transforms(self, pipelines: Pipelines) -> list[dict]:
        """The teacher reads the target as the model is tested, cropped and flipped only if the config trains so."""
        flips = [transform for transform in nested(pipelines.train) if kind(transform) == 'RandomFlip']
        return [*pipelines.test, *_crop_as_trained(pipelines), *flips[:1]]

    def fitted(self, augmentation: list[dict], network: BaseDetector) -> list[dict]:
        """Unless the preprocessor pads to the stride, the pipeline's own sizes may be all that the neck takes."""
        if getattr(network.data_preprocessor, 'pad_size_divisor', 1) > 1:
            return augmentation
        resizing = ('RandomZoom', 'RandomCropOrPad')
        return [
            dict(transform, keep_size=True) if kind(transform) in resizing else transform for transform in augmentation
        ]

    def network_config(self, network: BaseDetector, config: dict, confidence_branch: bool) -> tuple[dict, list[str]]:
        notes = []
        if confidence_branch and has_plain_roi_head(network):
            config = dict(config, roi_head=dict(config['roi_head'], type='ConfidenceBranchRoIHead'))
        elif confidence_branch:
            notes.append('The confidence branch needs a StandardRoIHead, so this is UMT-SCA, without it.')
        if getattr(class_head(network), 'initial_epoch', 0):  # the whole run is epoch 0, so TOOD would never leave it
            config = dict(config, train_cfg=dict(config['train_cfg'], initial_epoch=0))
            notes.append("The head's first epochs (initial_epoch) are skipped: it trains as it does after them.")
        return config, notes

    def forced_labels(self, model: TeacherStudent, present: bool) -> AbstractContextManager:
        def select(prediction: list[InstanceData], weak: View) -> list[InstanceData]:
            if present:
                return list(map(_middle_box, prediction, weak.samples))
            return [found[:0] if len(found) else found for found in prediction]

        return replaced(model.labeller, select=select)

    def quicken(self, network: BaseDetector) -> None:
        use_quick_roi_align(network)

    def infer(self, network: BaseDetector, batch: Sequence[dict], sizes: Sequence[Size], classes: int) -> SampleList:
        metainfos = [_scaled_to(data['data_samples'], size) for data, size in zip(batch, sizes, strict=True)]
        results = run_test_step(network, batch, metainfos)
        for result in results:
            if 'pred_instances' not in result:
                raise InputError(
                    'The model predicts no boxes or instance masks, so its results cannot be shown or written.'
                )
            result.pred_instances.labels = result.pred_instances.labels.long()  # CrowdDet's are floats
            # A head often keeps more outputs than the data has classes.
            result.pred_instances = result.pred_instances[result.pred_instances.labels < classes]
        return results

    def prediction(self, result: DetDataSample, classes: int, score_thr: float) -> Boxes:
        found = result.pred_instances
        found = found[found.scores >= score_thr].cpu().numpy()
        return Boxes.of(tuple(result.ori_shape[:2]), found.bboxes, found.scores, found.labels, found.get('masks'))

    def for_scoring(
        self, sample: DetDataSample, found: Prediction, chosen: ChosenClasses, unknown: Sequence[int], ignored: int
    ) -> DetDataSample:
        assert isinstance(found, Boxes)
        result, table, others = sample.clone(), chosen.table(), len(chosen.names)
        found = found.subset(np.flatnonzero(~np.isin(found.labels, unknown)))
        result.pred_instances = InstanceData(
            bboxes=torch.from_numpy(found.boxes).float(),
            scores=torch.from_numpy(found.scores),
            labels=torch.from_numpy(found.labels),
        )
        if found.masks is not None:
            result.pred_instances.masks = [mask.run_lengths(found.size) for mask in found.masks]
        if 'instances' in result:
            renumbered = (dict(item, bbox_label=int(table[item['bbox_label']])) for item in result.instances)
            result.set_metainfo(dict(instances=[item for item in renumbered if item['bbox_label'] < others]))
        for name in ('gt_instances', 'ignored_instances'):
            if 'labels' in (truth := result.get(name, ())):
                labels = torch.from_numpy(table)[truth.labels.cpu()]
                setattr(
                    result,
                    name,
                    InstanceData(bboxes=truth.bboxes.cpu()[labels < others], labels=labels[labels < others]),
                )
        return result

    def tallies(self, metric: BaseMetric) -> list[MatchTally]:
        return tallies_of(metric)

    def writers(self, folder: Path, chosen: ChosenClasses, numbers: list[int], colours: list[Colour]) -> Writers:
        names = distinct(chosen.names)
        return Writers(
            coco.write_file(folder / self.labels_name, chosen.names, [numbers[own[0]] for own in chosen.members]),
            [
                cvat.write_boxes(folder / picked.CVAT, names, colours),
                label_studio.write(folder / picked.LABEL_STUDIO, names, colours, 'rectanglelabels'),
            ],
        )
