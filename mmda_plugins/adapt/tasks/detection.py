import contextlib
from typing import Any

from mmengine.structures import InstanceData

from ...data.walk import kind, nested
from ...det.anatomy import box_classes, class_head, has_plain_roi_head
from ...engine.attributes import replaced
from ...engine.batch import View
from .base import Pipelines, Task


def _middle_box(found: InstanceData, sample: Any) -> InstanceData:
    height, width = sample.img_shape
    box = found.bboxes.new_tensor([[width / 4, height / 4, 3 * width / 4, 3 * height / 4]])
    made = InstanceData(bboxes=box, scores=found.scores.new_ones(1), labels=found.labels.new_zeros(1))
    if 'masks' in found:
        made.masks = found.masks.new_zeros(1, height, width)
        made.masks[:, height // 4 : 3 * height // 4, width // 4 : 3 * width // 4] = True
    return made


class Detection(Task):
    name, wrapper, network_key, views_type = 'det', 'UnbiasedMeanTeacher', 'detector', 'DetViews'

    def count_classes(self, network: Any) -> int:
        return box_classes(network)

    def shared_steps(self, pipelines: Pipelines) -> list[dict]:
        """The teacher reads the target as the model is tested, flipped only if the config trains with flips."""
        return pipelines.test + [step for step in nested(pipelines.train) if kind(step) == 'RandomFlip'][:1]

    def fitted(self, augmentation: list[dict], network: Any) -> list[dict]:
        """Unless the preprocessor pads to the stride, the pipeline's own sizes may be all that the neck takes."""
        if getattr(network.data_preprocessor, 'pad_size_divisor', 1) > 1:
            return augmentation
        resizing = ('RandomZoom', 'RandomCropOrPad')
        return [dict(step, keep_size=True) if kind(step) in resizing else step for step in augmentation]

    def network_config(self, network: Any, config: dict, confidence_branch: bool) -> tuple[dict, list[str]]:
        notes = []
        if confidence_branch and has_plain_roi_head(network):
            config = dict(config, roi_head=dict(config['roi_head'], type='ConfidenceBranchRoIHead'))
        elif confidence_branch:
            notes.append('The confidence branch needs a StandardRoIHead, so this is UMT-SCA, without it.')
        if getattr(class_head(network), 'initial_epoch', 0):  # the whole run is epoch 0, so TOOD would never leave it
            config = dict(config, train_cfg=dict(config['train_cfg'], initial_epoch=0))
            notes.append("The head's first epochs (initial_epoch) are skipped: it trains as it does after them.")
        return config, notes

    def forced_labels(self, model: Any, present: bool) -> contextlib.AbstractContextManager:
        def select(prediction: list[InstanceData], weak: View) -> list[InstanceData]:
            if present:
                return list(map(_middle_box, prediction, weak.samples))
            return [found[:0] if len(found) else found for found in prediction]

        return replaced(model.labeller, select=select)
