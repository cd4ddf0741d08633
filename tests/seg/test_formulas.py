import math

import pytest
import torch

from mmda_plugins.seg import adversarial as formulas
from mmda_plugins.seg.class_mix import class_mix, half_the_classes
from mmda_plugins.seg.labeller import sharpened
from mmda_plugins.seg.maps import PixelLabels
from mmda_plugins.seg.smoothness import l1_change
from mmda_plugins.seg.terms.self_training import soft_cross_entropy
from mmda_plugins.seg.terms.supervised import dice_loss

LOGITS = torch.tensor([[0.5, 0.9, 0.99, 0.2], [0.5, 0.1, 0.01, 0.8]]).log().view(1, 2, 1, 4)
SIMILARITY = torch.tensor([[[0.2, 0.9, 0.5, 99.0]]])
VALID = torch.tensor([[[True, True, True, False]]])
ENTROPY = [1, 0.468996, 0.080793]  # of (1/2, 1/2), (0.9, 0.1) and (0.99, 0.01), in bits


def test_entropy_is_in_units_of_log_k():
    assert formulas.entropy(LOGITS).flatten()[:3].tolist() == pytest.approx(ENTROPY, abs=1e-5)
    assert formulas.entropy(torch.zeros(1, 19, 1, 1)).item() == pytest.approx(1)


def test_both_weights_leave_padding_out_of_the_min_max():
    # H - S is 0.8, -0.431004, -0.419207
    assert formulas.source_weights(LOGITS * 10, SIMILARITY, VALID).flatten().tolist() == pytest.approx(
        [1, 0, 0.011797 / 1.231004, 0], abs=1e-5
    )
    assert formulas.target_weights(LOGITS, SIMILARITY, VALID).flatten().tolist() == pytest.approx(
        [0, 1, 1.219207 / 1.231004, 0], abs=1e-5
    )


def test_a_constant_or_wholly_ignored_map_gives_no_nan():
    assert formulas.min_max(torch.full((1, 1, 4), 0.3), VALID).flatten().tolist() == [1, 1, 1, 0]
    nothing = torch.zeros_like(VALID)
    assert formulas.masked_mean(formulas.min_max(SIMILARITY, nothing), nothing).item() == 0


def test_domain_losses():
    output = torch.tensor(0.8).logit().view(1, 1, 1, 1)
    assert [formulas.binary_domain_loss(output, side).item() for side in (True, False)] == pytest.approx(
        [-math.log(0.8), -math.log(0.2)]
    )
    output = torch.tensor([0.1, 0.2, 0.3, 0.4]).log().view(1, 4, 1, 1)
    assert [
        formulas.class_domain_loss(output, LOGITS[..., 2:3], side).item() for side in (True, False)
    ] == pytest.approx([-0.9 * math.log(0.1) - 0.01 * math.log(0.2), -0.9 * math.log(0.3) - 0.01 * math.log(0.4)])


def test_online_labels_ignore_padding_and_unsure_pixels():
    labels = PixelLabels(torch.tensor([[[0, 0, 255, 0]]]), LOGITS.exp(), threshold=0.6)
    assert labels.labels.flatten().tolist() == labels.cells.flatten().tolist() == [255, 0, 255, 1]


def test_class_mix_pastes_whole_classes_with_their_labels():
    torch.manual_seed(0)
    source = torch.tensor([[[0, 0, 3, 3, 4, 4, 255]]]).repeat(40, 1, 1)
    chosen = half_the_classes(source, 6)[:, 0]
    assert (chosen.sum(1) == 4).all() and not chosen[:, 6].any() and len(chosen.unique(dim=0)) == 3
    images, labels = class_mix(
        torch.full((2, 3, 2, 8), 5.0),
        torch.full((2, 2, 8), 5),
        source[:1, None].repeat(1, 3, 1, 1).float(),
        source[:1],
        6,
    )
    assert torch.equal(images[:, 0].long(), labels) and (labels != 5).sum() == 8


def test_l1_change():
    after = LOGITS.exp().flip(1)
    assert l1_change(LOGITS.exp(), after, VALID).item() == pytest.approx((0 + 1.6 + 1.96) / 3)


def test_dice_averages_over_the_classes_present_and_skips_ignored_pixels():
    logits = torch.cat([LOGITS, torch.full((1, 1, 1, 4), -99.0)], 1)
    expected = 1 - (2 * 1.4 / (2.39 + 2) + 2 * 0.01 / (0.61 + 1)) / 2
    assert dice_loss(logits, torch.tensor([[[0, 0, 1, 255]]])).item() == pytest.approx(expected, abs=1e-5)


def test_soft_cross_entropy_counts_the_marked_cells_and_averages_over_all():
    first_two = torch.tensor([[[True, True, False, False]]])
    expected = (math.log(2) - 0.1 * math.log(0.9) - 0.9 * math.log(0.1)) / 4
    assert soft_cross_entropy(LOGITS, LOGITS.exp().flip(1), first_two).item() == pytest.approx(expected)
    scale = (2 + 1.2 + 1.02 + 2.6) / 4  # the mean weight, with 3 for the first class
    expected = (2 * math.log(2) - 0.3 * math.log(0.9) - 0.9 * math.log(0.1)) / 4 / scale
    assert soft_cross_entropy(LOGITS, LOGITS.exp().flip(1), first_two, [3, 1]).item() == pytest.approx(expected)


def test_sharpening_keeps_each_classs_sum_over_the_counted_cells():
    thin = torch.tensor([0.1, 0.5, 0.99])
    probabilities = torch.stack([1 - thin, thin, 0 * thin]).view(1, 3, 1, 3)
    sharp = sharpened(probabilities, torch.tensor([[[True, True, False]]]))[0, :, 0]
    # The odds become f / 81 and f. For a sum of 0.6, 1.4 f² + 32.8 f = 48.6, so f is 1.39826.
    assert sharp[1, :2].tolist() == pytest.approx([0.01697, 0.58303], abs=1e-4)
    assert sharp[2].max() < 1e-5 and sharp.sum(0).tolist() == pytest.approx([1, 1, 1])
    uncounted = sharpened(probabilities, torch.zeros(1, 1, 3, dtype=torch.bool))
    assert uncounted[0, 1, 0, :2].tolist() == pytest.approx([1 / 82, 0.5])
