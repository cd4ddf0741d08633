"""The probes as second teachers, on a tiny model with random weights."""

import pytest
import timm
import torch
from mmengine.structures import InstanceData
from safetensors.torch import save_file

from mmda_plugins.det.foundation import second_opinion
from mmda_plugins.engine.configs import load_config
from mmda_plugins.engine.probe import probe_views
from mmda_plugins.seg.foundation import foundation_shares
from mmda_plugins.seg.maps import mean_iou
from support.tiny import DETECTOR, SEGMENTOR, first_batch, mmda, runner_for, same_weights, seg_config, train

TINY = dict(name='test_vit', weights='vit.safetensors', examples=1)


@pytest.fixture(autouse=True)
def weights():
    torch.manual_seed(0)
    save_file(timm.create_model('test_vit').state_dict(), 'vit.safetensors')


def test_a_confident_second_opinion_keeps_the_mean_teachers_edges_where_it_has_any():
    boxes = torch.tensor([[0.0, 0, 10, 10], [1, 0, 10, 10], [50, 0, 60, 10], [80, 0, 90, 10]])
    found = InstanceData(bboxes=boxes, scores=torch.tensor([0.1, 0.3, 0.2, 0.9]), labels=torch.tensor([0, 0, 1, 0]))
    joined = second_opinion(found, torch.tensor([[0.0, 0, 12, 12], [50, 0, 60, 10]]), torch.tensor([0, 0]))
    assert joined.scores.tolist() == pytest.approx([0.1, 1, 0.2, 0.9, 1])
    assert joined.labels.tolist() == [0, 0, 1, 0, 0] and torch.equal(joined.bboxes[:4], boxes)


@pytest.mark.parametrize(
    ('scores', 'shares'),
    [
        ((0.8, 0.8, 0.8, 0.4), (0.36 / 0.40, 0.5)),  # equals on the source, of which the first loses half
        ((0.5, 0.9, 0.5, 0.6), (0.01 / 0.26, 0.01 / 0.26)),  # a strong model on a target that it can read
        ((0.9, 0.0, 0.0, 0.0), (1 / 1.01, 1 / 1.01)),  # an untrained one
    ],
)
def test_the_teachers_are_weighed_by_their_errors(scores, shares):
    assert foundation_shares(*scores) == pytest.approx(shares)


def test_mean_iou_skips_ignored_pixels_and_absent_classes():
    one, other = torch.tensor([0, 0, 0, 2, 255]), torch.tensor([0, 0, 2, 2, 255])
    assert mean_iou(one, other, 4) == pytest.approx((2 / 3 + 1 / 2) / 2)


def test_probabilities_follow_the_view_and_pass_from_one_teacher_to_both():
    config = seg_config(options={'model.foundation': TINY})
    config.train_dataloader.dataset.target.pipeline[1].shared = [dict(type='RandomFlip', prob=1.0)]
    runner = runner_for(config)
    runner.model.foundation.value_range[1] = 255  # as if fitted
    first_batch(runner)
    runner.model.foundation.shares.copy_(torch.tensor([1, 0.5]))
    left_is_class_1 = torch.eye(4)[[1, 1, 2, 2]].T[:, None]  # (4, 1, 4)
    runner.model.foundation.prediction = lambda path: (255 * left_is_class_1).byte()
    weak, mean_teacher = next(probe_views(runner, 1)), torch.eye(4)[0].view(1, 4, 1, 1).expand(1, 4, 1, 2)
    assert runner.model.foundation(mean_teacher, weak)[0, :, 0].T.tolist() == [[0, 0, 1, 0], [0, 1, 0, 0]]
    runner.model.target_weight.iteration = 1
    assert runner.model.foundation(mean_teacher, weak)[0, :, 0, 0].tolist() == [0.5, 0, 0.5, 0]


@pytest.mark.parametrize('stock', [DETECTOR, SEGMENTOR], ids=['det', 'seg'])
def test_a_run_with_a_second_teacher_resumes_exactly_without_fitting_it_again(stock, capsys):
    words = '--steps', 2, '--dry-run', '--set', 'foundation=test_vit', 'foundation_weights=vit.safetensors', 'burn_in=0'
    assert mmda('adapt', stock, '--target', 'scenes/murky', '--work-dir', 'out', *words) == 0
    assert 'The foundation model is test_vit' in capsys.readouterr().out
    options = {'default_hooks.checkpoint.max_keep_ckpts': -1, 'log_level': 'WARNING', 'custom_hooks.1.images': 1}
    whole = train(load_config('out/config.py', dict(options, work_dir='whole'))).model
    runner = runner_for(
        load_config('out/config.py', dict(options, work_dir='again', resume=True, load_from='whole/iter_1.pth'))
    )
    runner.model.foundation.probe.fit = None
    assert same_weights(runner.train().state_dict(), whole.state_dict()) and whole.foundation.seconds
