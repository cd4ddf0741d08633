"""UMT's confidence branch: each RoI's τ says how far its class scores can be trusted."""

from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.layers import multiclass_nms
from mmdet.models.roi_heads import StandardRoIHead
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox2roi
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ..engine.attributes import replaced
from ..errors import InputError

FIRST_TAU = 0.9  # of a trained detector; near 1, but not so near that the sigmoid could no longer learn


def confidence_loss(tau_logits: Tensor) -> Tensor:
    """mean(-log τ), with τ = sigmoid(tau_logits)."""
    return -F.logsigmoid(tau_logits).mean()


def hinted_cross_entropy(logits: Tensor, labels: Tensor, tau_logits: Tensor, hinted: Tensor) -> Tensor:
    """mean(-log p'[label]), where p' = τ·softmax + (1 - τ)·one-hot on `hinted` rows, and softmax on the others."""
    log_p = -F.cross_entropy(logits, labels, reduction='none')  # (R,)
    with_hint = torch.logaddexp(F.logsigmoid(tau_logits) + log_p, F.logsigmoid(-tau_logits))
    return -torch.where(hinted, with_hint, log_p).mean()


def confident_scores(probabilities: Tensor, tau: Tensor) -> Tensor:
    """sqrt(τ·p), for (R, K) probabilities and (R,) τ."""
    return (tau[:, None] * probabilities).sqrt()


@MODELS.register_module()
class ConfidenceBranchRoIHead(StandardRoIHead):
    """`StandardRoIHead` with UMT's confidence branch (Deng et al., CVPR 2021), trained on real source images.

    Testing does not use τ. When it is loaded from a detector that was trained without the branch, τ starts near 1:
    at the 0.5 of a new branch, sqrt(τ·p) could never reach the threshold, and there would be no pseudo-box.

    Args:
        confidence_weight: γ, the weight of the confidence loss.
        hint_share: the share of sampled RoIs whose classification loss gets a hint.
        hidden_channels: the width of the branch.
        detach: keep the branch's gradient out of the box head.

    Example:
        roi_head=dict(type='ConfidenceBranchRoIHead', confidence_weight=0.1)
    """

    def __init__(
        self,
        confidence_weight: float = 0.1,
        hint_share: float = 0.5,
        hidden_channels: int = 128,
        detach: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if getattr(self.bbox_head.loss_cls, 'use_sigmoid', False) or self.bbox_head.custom_cls_channels:
            raise InputError('ConfidenceBranchRoIHead needs a box head with a softmax cross-entropy loss.')
        self.confidence_weight, self.hint_share, self.detach = confidence_weight, hint_share, detach
        self.confidence = nn.Sequential(
            nn.Linear(self.bbox_head.fc_cls.in_features, hidden_channels),
            nn.BatchNorm1d(hidden_channels),
            nn.Linear(hidden_channels, 1),
        )
        self.with_tau = self.scores_with_tau = False

    def _load_from_state_dict(self, state_dict: dict, prefix: str, *args: Any, **kwargs: Any) -> None:
        if f'{prefix}confidence.0.weight' not in state_dict:
            state_dict.update(self.confidence.state_dict(prefix=f'{prefix}confidence.'))
            last = self.confidence[2]
            state_dict[f'{prefix}confidence.2.weight'] = torch.zeros_like(last.weight)
            state_dict[f'{prefix}confidence.2.bias'] = torch.full_like(last.bias, FIRST_TAU).logit()
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def _bbox_forward(self, x: tuple[Tensor], rois: Tensor) -> dict:
        if not self.with_tau:
            return super()._bbox_forward(x, rois)
        seen: list[Tensor] = []
        with self.bbox_head.fc_cls.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
            results = super()._bbox_forward(x, rois)
        results['tau_logits'] = self.confidence(seen[0].detach() if self.detach else seen[0]).squeeze(1).float()
        return results

    def loss(self, x: tuple[Tensor], rpn_results_list: list, batch_data_samples: list) -> dict:
        with replaced(self, with_tau=batch_data_samples[0].get('stream', 'source') == 'source'):
            return super().loss(x, rpn_results_list, batch_data_samples)

    def bbox_loss(self, x: tuple[Tensor], sampling_results: list) -> dict:
        results = super().bbox_loss(x, sampling_results)
        if self.with_tau:
            head, tau_logits = self.bbox_head, results['tau_logits']
            labels = torch.cat(
                [
                    F.pad(result.pos_gt_labels, (0, len(result.neg_priors)), value=head.num_classes)
                    for result in sampling_results
                ]
            )
            hinted = torch.randperm(len(labels), device=labels.device) < self.hint_share * len(labels)
            loss_cls = hinted_cross_entropy(results['cls_score'].float(), labels, tau_logits, hinted)
            results['loss_bbox'].update(
                loss_cls=head.loss_cls.loss_weight * loss_cls,
                loss_confidence=self.confidence_weight * confidence_loss(tau_logits),
                tau=tau_logits.detach().sigmoid().mean(),
            )
        return results

    def predict_bbox(
        self, x: tuple[Tensor], metas: list[dict], proposals: list, rcnn_test_cfg: Any, rescale: bool = False
    ) -> list[InstanceData]:
        """For pseudo-labels (`scores_with_tau`), the score is sqrt(τ·p) before the threshold and NMS."""
        rois, config = bbox2roi([found.bboxes for found in proposals]), rcnn_test_cfg
        if not (self.scores_with_tau and len(rois)):
            return super().predict_bbox(x, metas, proposals, config, rescale)
        with replaced(self, with_tau=True):
            out = self._bbox_forward(x, rois)
        sizes = [len(found) for found in proposals]
        raw = self.bbox_head.predict_by_feat(
            rois.split(sizes), out['cls_score'].split(sizes), out['bbox_pred'].split(sizes), metas, None, rescale
        )
        results = []
        for image, tau in zip(raw, out['tau_logits'].sigmoid().split(sizes), strict=True):
            boxes, labels = multiclass_nms(
                image.bboxes.float(),
                confident_scores(image.scores, tau),
                config.score_thr,
                config.nms,
                config.max_per_img,
            )
            results.append(InstanceData(bboxes=boxes[:, :4], scores=boxes[:, 4], labels=labels))
        return results
