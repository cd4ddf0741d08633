import contextlib
from typing import Any

from mmengine.structures import InstanceData

from ...data.walk import kind, nested
from ...det import SoftDistillHead
from ...det.anatomy import box_classes, class_head, scores_by_softmax
from ...engine.attributes import replaced
from ..recipe import Recipe
from .base import Pipelines, Task

UMT_AUGMENTATION: list[dict] = [
    dict(type='RandomCropOrPad'),
    dict(type='StrongColour', hue=0.05, prob=1.0, grey_prob=0.0, blur_prob=0.0),
]


def _middle_box(found: InstanceData, sample: Any) -> InstanceData:
    height, width = sample.img_shape
    box = found.bboxes.new_tensor([[width / 4, height / 4, 3 * width / 4, 3 * height / 4]])
    made = InstanceData(bboxes=box, scores=found.scores.new_ones(1), labels=found.labels.new_zeros(1))
    if 'masks' in found:
        made.masks = found.masks.new_zeros(1, height, width)
        made.masks[:, height // 4 : 3 * height // 4, width // 4 : 3 * width // 4] = True
    return made


class Detection(Task):
    name, wrapper, network_key = 'det', 'UnbiasedMeanTeacher', 'detector'

    def count_classes(self, network: Any) -> int:
        return box_classes(network)

    @staticmethod
    def _pads_to_stride(network: Any) -> bool:
        """Otherwise the pipeline's own sizes may be all that the neck takes."""
        return getattr(network.data_preprocessor, 'pad_size_divisor', 1) > 1

    def geometry(self, network: Any, recipe: Recipe) -> list[dict]:
        zoom: dict[str, Any] = dict(type='RandomZoom', factors=(round(1 / recipe.zoom, 2), recipe.zoom))
        zoom.update({} if self._pads_to_stride(network) else dict(keep_size=True))
        return [dict(zoom, turn=True)] if recipe.turn else [zoom] * (recipe.zoom > 1)

    def views(self, network: Any, pipelines: Pipelines, appearance: list[dict], recipe: Recipe) -> dict:
        """The teacher reads the target as the model is tested, flipped only if the config trains with flips."""
        flips = [step for step in nested(pipelines.train) if kind(step) == 'RandomFlip'][:1]
        if recipe.umt:
            shift, jitter = UMT_AUGMENTATION
            masking = [step for step in appearance if kind(step) == 'MaskBlocks']
            appearance = [shift if self._pads_to_stride(network) else dict(shift, keep_size=True), jitter, *masking]
        return dict(type='DetViews', shared=pipelines.test + flips, student=self.geometry(network, recipe) + appearance)

    def model(self, network: Any, stock: dict, recipe: Recipe) -> tuple[dict, dict, list[str]]:
        fits = SoftDistillHead.fits(network)
        usual = 0.8 if scores_by_softmax(network) else 0.4
        distill = dict(
            type='SoftDistillHead' if recipe.soft and fits else 'CrossDomainDistillHead',
            loss_weight=recipe.weight,
            score_thr=usual if recipe.threshold is None else recipe.threshold,
            regress=recipe.regress,
            **(dict(voting=True) if recipe.voting else {}),
        )
        if recipe.umt and fits:
            stock = dict(stock, roi_head=dict(stock['roi_head'], type='ConfidenceBranchRoIHead'))
        notes = ['The confidence branch needs a StandardRoIHead, so this is UMT-SCA, without it.']
        notes *= recipe.umt and not fits
        if getattr(class_head(network), 'initial_epoch', 0):  # the whole run is epoch 0, so TOOD would never leave it
            stock = dict(stock, train_cfg=dict(stock['train_cfg'], initial_epoch=0))
            notes.append("The head's first epochs (initial_epoch) are skipped: it trains as it does after them.")
        return stock, dict(distill=distill), notes

    def forced_labels(self, model: Any, present: bool) -> contextlib.AbstractContextManager:
        last = _middle_box if present else lambda found, sample: found[found.scores < 0]
        return replaced(model.labeller, refiners=[*model.labeller.refiners, last])
