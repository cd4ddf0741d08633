"""Tiny adaptation configs on the generated scenes, and ways to run them."""

import functools
import itertools
import tempfile
from pathlib import Path
from unittest.mock import Mock

import mmengine.config.config
import mmengine.dataset.base_dataset
import mmengine.runner.runner
import timm
import torch
from mmengine.runner import Runner
from safetensors.torch import save_file

from mmda_plugins import config_root
from mmda_plugins.adapt import planning, run
from mmda_plugins.cli import main
from mmda_plugins.engine import Refiner
from mmda_plugins.engine.attributes import replaced
from mmda_plugins.engine.configs import load_config
from mmda_plugins.foundation import DEFAULT_MODEL, FrozenEncoder

ROOT = Path(__file__).parents[2]
DETECTOR, SEGMENTOR = (str(config_root() / 'demo' / name) for name in ('detector.py', 'segmentor.py'))
LOAD = dict(type='LoadImageFromFile')
_names = itertools.count()

# Describing the machine and laying out the config for the log take longer than these runs do.
mmengine.runner.runner.collect_env = dict
mmengine.dataset.base_dataset.gc = Mock()  # and so does collecting garbage after each data set
mmengine.config.config.FormatCode = lambda text, **style: (text, False)
_scratch, real_encoder_init = tempfile.TemporaryDirectory(), FrozenEncoder.__init__


@functools.cache
def tiny_encoder_weights():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        save_file(timm.create_model('test_vit').state_dict(), path := f'{_scratch.name}/vit.safetensors')
    return path


def _tiny_encoder_init(self, name=DEFAULT_MODEL, weights=None):
    """The tests download nothing: the default recipe's second teacher gets a tiny encoder with random weights."""
    real_encoder_init(self, *(('test_vit', tiny_encoder_weights()) if name == DEFAULT_MODEL else (name, weights)))


FrozenEncoder.__init__ = _tiny_encoder_init


def _adapting(config, views, steps, options):
    config.train_dataloader.update(batch_size=2)
    config.train_dataloader.dataset = dict(
        type='DomainStreams',
        source=config.train_dataloader.dataset,
        target=dict(type='ImageFolder', root='scenes/murky/images', pipeline=[LOAD, views]),
    )
    config.train_cfg = dict(type='AdaptationLoop', max_iters=steps)
    config.custom_hooks = [dict(type='MeanTeacher', momentum=0.75)]
    config.val_cfg = config.val_dataloader = config.val_evaluator = None
    config.update(work_dir='run', log_level='WARNING')
    config.merge_from_dict(options or {})
    return config


def det_config(steps=2, options=None):
    config = load_config(DETECTOR)
    config.model = dict(type='UnbiasedMeanTeacher', detector=config.model, distill=dict(score_thr=0.2, loss_weight=1.0))
    views = dict(
        type='DetViews',
        shared=[dict(type='RandomFlip', prob=0.5)],
        student=[dict(type='RandomZoom'), dict(type='StrongColour')],
    )
    return _adapting(config, views, steps, options)


def seg_config(steps=2, options=None):
    config = load_config(SEGMENTOR)
    config.model = dict(type='MomentumSegmentor', segmentor=config.model, self_training=dict(), discriminator=dict())
    views = dict(
        type='SegViews', shared=[dict(type='RandomCrop', crop_size=(64, 72))], student=[dict(type='StrongColour')]
    )
    return _adapting(config, views, steps, options)


CONFIGS = dict(det=det_config, seg=seg_config)


def runner_for(config):
    config.experiment_name = f'test{next(_names)}'  # mmengine shares loggers and message hubs by this name
    config.visualizer.name = config.experiment_name
    config.env_cfg = dict(mp_cfg=dict(mp_start_method='fork'))
    return Runner.from_cfg(config)


def train(config):
    runner = runner_for(config)
    runner.train()
    return runner


def logged(runner):
    return {name.split('/', 1)[1]: history.current() for name, history in runner.message_hub.log_scalars.items()}


def first_batch(runner):
    """The preprocessed batch of step 0, for a model that has been initialised but not trained."""
    loader = runner.train_dataloader
    runner.model.init_weights()
    runner.model.train()
    if hasattr(runner.model, 'prepare'):
        runner.model.prepare(runner)
    return runner.model.data_preprocessor(next(iter(loader)), True)


def refiner_of(function):
    refiner = Refiner()
    refiner.forward = function
    return refiner


def same_weights(one, other):
    return one.keys() == other.keys() and all(torch.equal(one[key], other[key]) for key in one)


def mmda(*words, rehearse=False):
    """The command's exit status. Most tests are spared the rehearsal, which takes longer than their runs."""

    def make_plan(request, work_dir, world_size, stored, **timing):
        stored = stored or (None if rehearse else dict(model={}))
        return planning.make_plan(request, work_dir, world_size, stored, **(timing if rehearse else {}))

    with replaced(run, make_plan=make_plan):
        return main([str(word) for word in words])
