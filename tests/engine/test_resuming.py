"""A resumed run follows its config, under `mim train --resume` as under `mmda`."""

import copy
from types import SimpleNamespace

import pytest
import torch
from mmengine.optim import OptimWrapper, OptimWrapperDict
from mmengine.registry import PARAM_SCHEDULERS
from torch import nn

from mmda_plugins.engine.resuming import follow_config, optimizer_layout


class ScalingWrapper(OptimWrapper):
    def state_dict(self):
        return dict(super().state_dict(), loss_scaler=dict(scale=65536.0))


def runner(lr=1.0, gamma=0.5, optimizer=torch.optim.Adam, wrapper=OptimWrapper, order=('weight', 'bias')):
    model = nn.Linear(2, 1)
    optim = wrapper(optimizer([dict(params=[getattr(model, name)]) for name in order], lr=lr))
    decay = PARAM_SCHEDULERS.build(dict(type='ExponentialLR', optimizer=optim, gamma=gamma, by_epoch=False))
    return SimpleNamespace(model=model, optim_wrapper=optim, param_schedulers=[decay], _randomness_cfg=dict(seed=7))


def saved(run, steps=3):
    for _ in range(steps):
        run.optim_wrapper.update_params(run.model(torch.ones(2)).sum())
        run.param_schedulers[0].step()
    return copy.deepcopy(
        dict(
            meta=dict(iter=steps, epoch=0, seed=0),
            optimizer=run.optim_wrapper.state_dict(),
            optimizer_layout=optimizer_layout(run),
            param_schedulers=[run.param_schedulers[0].state_dict()],
        )
    )


def resumed(run, checkpoint):
    follow_config(run, checkpoint)
    run.optim_wrapper.load_state_dict(checkpoint['optimizer'])
    for scheduler, state in zip(run.param_schedulers, checkpoint.get('param_schedulers', ()), strict=False):
        scheduler.load_state_dict(state)
    return run.optim_wrapper.optimizer


@pytest.mark.parametrize(('settings', 'rate'), [({}, 1 / 8), (dict(lr=0.2), 0.2 / 8), (dict(gamma=0.1), 0.001)])
def test_the_rate_is_what_the_new_config_gives_at_that_step_and_the_moments_stay(settings, rate):
    run, checkpoint = runner(**settings), saved(runner())
    optimizer = resumed(run, checkpoint)
    assert optimizer.param_groups[0]['lr'] == pytest.approx(rate) and checkpoint['meta']['seed'] == 7
    assert optimizer.state[run.model.bias]['exp_avg'].item() == pytest.approx(1 - 0.9**3)
    run.param_schedulers[0].step()
    assert optimizer.param_groups[1]['lr'] == pytest.approx(rate * settings.get('gamma', 0.5))


def test_an_unchanged_schedule_is_not_replayed():
    run = runner()
    follow_config(run, saved(runner()))
    assert run.param_schedulers[0].last_step == 0


def test_moments_follow_their_parameter_and_are_dropped_for_another_optimizer():
    run = runner(order=('bias', 'weight'))
    assert resumed(run, saved(runner())).state[run.model.weight]['exp_avg'].shape == (1, 2)
    assert not resumed(runner(optimizer=torch.optim.SGD), saved(runner())).state


def test_each_of_several_optimizers_follows_the_config():
    run, checkpoint = runner(lr=0.2), saved(runner())
    for key in ('optimizer', 'param_schedulers'):
        checkpoint[key] = dict(generators=checkpoint[key])
    checkpoint['optimizer_layout'] = dict(generators=checkpoint['optimizer_layout'][''])
    run.optim_wrapper = OptimWrapperDict(generators=run.optim_wrapper)
    run.param_schedulers = dict(generators=run.param_schedulers)
    follow_config(run, checkpoint)
    state = checkpoint['optimizer']['generators']
    assert state['param_groups'][0]['lr'] == pytest.approx(0.2 / 8) and len(state['state']) == 2


def test_loss_scaling_can_be_turned_on_and_off():
    for before, after, expected in ((1.0, True, 1.0), (1.0, False, None), (None, True, 65536.0)):
        checkpoint = saved(runner())
        if before:
            checkpoint['optimizer']['loss_scaler'] = dict(scale=before)
        follow_config(runner(wrapper=ScalingWrapper if after else OptimWrapper), checkpoint)
        assert checkpoint['optimizer'].get('loss_scaler', {}).get('scale') == expected
