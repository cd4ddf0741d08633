import math

import pytest
import torch
from mmengine.hooks import Hook

from mmda_plugins.engine.early_finish import changed_share
from support.tiny import CONFIGS, det_config, runner_for, same_weights, seg_config, train


def config_with(task, change, **options):
    hooks = [
        dict(type='MeanTeacher', momentum=0.5, burn_in=1),
        dict(type='EarlyFinish', interval=1, images=2, change=change, cool_down=1.5),
    ]
    cosine = [dict(type='CosineAnnealingLR', by_epoch=False, begin=0, end=8)]
    return CONFIGS[task](8, dict(custom_hooks=hooks, param_scheduler=cosine, **options))


def test_each_class_that_occurs_counts_alike():
    overlaps = [torch.tensor([[90, 0, 0], [100, 2, 0]]), torch.tensor([[100, 2, 0], [100, 2, 0]])]
    assert changed_share(overlaps) == pytest.approx(1 - (0.95 + 0.5) / 2)
    assert changed_share([torch.zeros(2, 3)]) == 1  # a teacher that finds nothing has not settled


def test_the_overlap_of_boxes_and_of_pixels():
    one = torch.tensor([[0.0, 0, 10, 10, 0], [20, 20, 30, 30, 1], [40, 40, 50, 50, 0]])
    other = torch.tensor([[0.0, 0, 10, 8, 0], [20, 20, 30, 30, 2], [40, 40, 50, 44, 0]])
    detector, segmentor = (runner_for(config()).model for config in (det_config, seg_config))
    assert detector.overlap(one, other).tolist() == [[2, 0, 0], [4, 1, 1]]
    assert detector.overlap(one[:0], other).tolist() == [[0, 0, 0], [2, 0, 1]]
    maps = torch.tensor([[[0, 0, 1, 255]], [[0, 1, 1, 255]]], dtype=torch.uint8)
    assert segmentor.overlap(*maps).tolist() == [[2, 2, 0, 0], [3, 3, 0, 0]]


@pytest.mark.parametrize(('change', 'places'), [(0.0, range(8)), (1.1, [0, 1, 2, 4, 6])], ids=['moving', 'settled'])
def test_the_rest_of_the_schedule_is_hurried_through_once_the_labels_have_settled(change, places):
    class Rates(Hook):
        def before_train_iter(self, runner, batch_idx, data_batch=None):
            rates.append(runner.optim_wrapper.optimizer.param_groups[0]['lr'])

    rates, runner = [], runner_for(config_with('seg', change))
    runner.register_hook(Rates())
    runner.train()
    assert rates == pytest.approx([rates[0] * (1 + math.cos(math.pi * place / 8)) / 2 for place in places])
    assert torch.load(f'run/iter_{len(places)}.pth')['early_finish']['settled'] == (2 if change else None)


@pytest.mark.parametrize(('task', 'stopped_at'), [('det', 1), ('seg', 3)])
def test_a_run_resumed_before_or_after_the_decision_is_exact(task, stopped_at):
    saving = {'default_hooks.checkpoint.interval': 1, 'default_hooks.checkpoint.max_keep_ckpts': -1}
    whole = train(config_with(task, 1.1, **saving))
    resumed = train(config_with(task, 1.1, work_dir='again', resume=True, load_from=f'run/iter_{stopped_at}.pth'))
    assert resumed.iter == whole.iter == 5 and same_weights(resumed.model.state_dict(), whole.model.state_dict())
