import math

import pytest
import torch
from mmcv.ops import RoIAlign
from mmengine.structures import InstanceData

from mmda_plugins.det.boxes import voted_boxes
from mmda_plugins.det.confidence import confidence_loss, confident_scores, hinted_cross_entropy
from mmda_plugins.det.detector import agreement
from mmda_plugins.det.roi_align import QuickRoIAlign
from mmda_plugins.det.terms.soft_distill import soft_cross_entropy

TAU = torch.tensor([0.8, 0.5]).logit()
LOGITS = torch.tensor([[0.25, 0.75], [0.1, 0.9]]).log()


def test_confidence_loss_is_a_mean():
    assert confidence_loss(TAU).item() == pytest.approx(-(math.log(0.8) + math.log(0.5)) / 2)


def test_a_hint_moves_the_true_class_towards_one():
    loss = hinted_cross_entropy(LOGITS, torch.tensor([0, 0]), TAU, torch.tensor([True, False]))
    assert loss.item() == pytest.approx(-(math.log(0.8 * 0.25 + 0.2) + math.log(0.1)) / 2)


def test_hints_stay_finite_at_the_extremes():
    tau = torch.tensor([200.0, -200.0], requires_grad=True)
    loss = hinted_cross_entropy(torch.tensor([[-300.0, 0]] * 2), torch.tensor([0, 0]), tau, torch.tensor([True, True]))
    loss.backward()
    assert loss.item() == pytest.approx(100) and tau.grad.isfinite().all()


def test_scores_are_geometric_means():
    assert confident_scores(torch.tensor([[0.64, 0.36]]), torch.tensor([0.25]))[0].tolist() == pytest.approx([0.4, 0.3])


def test_soft_cross_entropy():
    expected = -(0.1 * math.log(0.25) + 0.9 * math.log(0.75))
    assert soft_cross_entropy(LOGITS[:1], LOGITS[1:].exp()).item() == pytest.approx(expected)
    weighted = -(3 * 0.1 * math.log(0.25) + 0.9 * math.log(0.75))
    assert soft_cross_entropy(LOGITS[:1], LOGITS[1:].exp(), [3, 1]).item() == pytest.approx(weighted)


@pytest.mark.parametrize('samples', [0, 2])
@pytest.mark.parametrize('size', [(13, 17), (70, 70)])
def test_quick_roi_align_equals_mmcvs(samples, size):
    torch.manual_seed(0)
    features = torch.randn(3, 5, *size, requires_grad=True)
    corners = torch.rand(40, 2) * 90 - 20  # some lie partly or wholly outside
    rois = torch.cat([torch.randint(2, (40, 1)) * 2, corners, corners + torch.rand(40, 2) * 60], 1)
    rois[0, 3:] = rois[0, 1:3]
    ours, theirs = (layer((7, 5), 0.25, samples)(features, rois) for layer in (QuickRoIAlign, RoIAlign))
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    weights = torch.randn_like(ours)
    torch.testing.assert_close(
        *(torch.autograd.grad(pooled, features, weights)[0] for pooled in (ours, theirs)), atol=1e-4, rtol=1e-4
    )


def test_only_overlapping_boxes_of_the_class_vote_and_by_their_scores():
    candidates = InstanceData(
        bboxes=torch.tensor([[0.0, 0, 10, 10], [0, 0, 14, 10], [0, 0, 12, 12], [6, 0, 16, 10]]),
        scores=torch.tensor([0.9, 0.3, 0.9, 0.9]),
        labels=torch.tensor([0, 0, 1, 0]),
    )
    assert voted_boxes(candidates[:1], candidates)[0].tolist() == pytest.approx([0, 0, 11, 10], abs=1e-5)


def test_boxes_agree_if_their_class_is_the_same_and_they_overlap_by_half():
    one = InstanceData(bboxes=torch.tensor([[0.0, 0, 10, 10], [20, 0, 30, 10]]), labels=torch.tensor([0, 1]))
    boxes = torch.tensor([[0.0, 0, 10, 6], [0, 0, 10, 4], [20, 0, 30, 10]])
    other = InstanceData(bboxes=boxes, labels=torch.tensor([0, 0, 2]))
    assert agreement(one, other).tolist() == [2, 5] and agreement(one[one.labels < 0], other).tolist() == [0, 3]
