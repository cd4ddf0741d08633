"""Adapting under `mim train`, from a config of five lines. That config names this module in `custom_imports`."""

import functools
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.dist import get_world_size, init_dist, is_distributed
from mmengine.registry import RUNNERS, init_default_scope
from mmengine.runner import Runner
from mmengine.utils import import_modules_from_strings
from torch import nn

from .adapt.plan.schedule import steps_per_epoch
from .adapt.planning import make_plan
from .adapt.request import Plan, Request, make_request
from .adapt.run import translate_for
from .adapt.run_configs import inherited
from .data.terminal import quiet
from .data.walk import kind
from .engine.checkpoint_hook import resume_point
from .engine.configs import allow_local_imports
from .engine.launch import PATIENCE
from .engine.sharding import on_main_rank
from .errors import InputError
from .inputs.user_config import plain, user_config_of

# `mim train` has its own way to give the other arguments of `mmda adapt`.
OPTIONS = (
    'target',
    'method',
    'recipe',
    'checkpoint',
    'steps',
    'settings',
    'target_labels',
    'no_source',
    'fps',
    'tile',
    'classes',
)
VALIDATION = ('val_cfg', 'val_dataloader', 'val_evaluator')


def _with_own_settings(plan: Plan) -> dict[str, Any]:
    """The plan's entries, but validating, saving and logging as the user's config does. Epochs become iterations."""
    own, epoch = plan.user_entries, steps_per_epoch(plan.user_entries, plan.inputs.source_size or 1, get_world_size())
    entries = {key: value for key, value in plan.entries.items() if key not in (*VALIDATION, 'default_hooks')}
    schedule = own.get('train_cfg') or {}
    unit = epoch if schedule.get('max_epochs') else 1
    validation = {key: schedule[key] * unit for key in ('val_interval', 'val_begin') if key in schedule}
    if schedule.get('max_epochs'):
        validation.setdefault('val_interval', epoch)
    entries['train_cfg'] = dict(entries['train_cfg'], **validation)
    saving = dict((own.get('default_hooks') or {}).get('checkpoint', dict(type='CheckpointHook', interval=1)) or {})
    hooks: dict[str, Any] = dict(logger=dict(type='LoggerHook', log_metric_by_epoch=False))
    hooks['logger'].update((own.get('default_hooks') or {}).get('logger') or {}, log_metric_by_epoch=False)
    if saving and saving.get('by_epoch', True):
        saving.update({key: saving[key] * epoch for key in ('interval', 'save_begin') if saving.get(key, 0) > 0})
    if kind(saving) == 'CheckpointHook' and '://' not in (saving.get('out_dir') or ''):
        saving.update(type='AtomicCheckpointHook')
    if saving:
        hooks['checkpoint'] = dict(saving, by_epoch=False)
    return dict(
        entries,
        default_hooks=hooks,
        log_processor=dict(by_epoch=False),
        custom_hooks=[*entries['custom_hooks'], dict(type='PlainCheckpoints')],
    )


@RUNNERS.register_module()
class AdaptationRunner:
    """Plans an adaptation as `mmda adapt` does, and trains it with mmengine's `Runner`.

    The config's validation, `save_best`, checkpoint settings and warm-up are kept. The checkpoints load in the config
    that it inherits, and the long form of the config is written to the work folder. Testing is plain testing.

    The arguments are in `train_cfg.adaptation`, and are those of `mmda_plugins.apis.adapt` that `OPTIONS` lists.

    Example:
        _base_ = './my_config.py'
        custom_imports = dict(imports=['mmda_plugins.runner'])
        runner_type = 'AdaptationRunner'
        train_cfg = dict(adaptation=dict(method='umt', target='new_images/', checkpoint='trained.pth'))
    """

    def __init__(self, cfg: Config) -> None:
        self.given = cfg

    @classmethod
    def from_cfg(cls, cfg: Config) -> 'AdaptationRunner':
        return cls(cfg)

    @functools.cached_property
    def plain_runner(self) -> Runner:
        return Runner.from_cfg(self.given)

    def __getattr__(self, name: str) -> Any:
        if name == 'plain_runner' or name.startswith('_'):
            raise AttributeError(name)
        return getattr(self.plain_runner, name)

    def _request(self, options: dict | None) -> Request:
        if not options or 'target' not in options:
            raise InputError("AdaptationRunner needs train_cfg = dict(adaptation=dict(target='FOLDER', method=...)).")
        if unknown := options.keys() - set(OPTIONS):
            raise InputError(f'train_cfg.adaptation takes {", ".join(OPTIONS)}, and not {", ".join(sorted(unknown))}.')
        return make_request(self.given.filename or 'the config', **options)

    def _long_form(self) -> dict[str, Any]:
        own = plain(self.given)
        request = self._request((own.get('train_cfg') or {}).pop('adaptation', None))
        point = None
        if own.pop('resume', False):  # `--resume` may have put its checkpoint in the place of the one to start from
            start = Config.fromfile(self.given.filename).get('load_from') if self.given.filename else None
            point, own['load_from'] = resume_point(own['work_dir'], own.get('load_from'), start), start
        del own['runner_type']
        with quiet():
            plan = make_plan(
                request, Path(own['work_dir']), get_world_size(), user_config=user_config_of(own, request.config)
            )
        print(*plan.notes, *plan.forecast, sep='\n', flush=True)
        config = inherited(plan.user_entries, _with_own_settings(plan))
        if point:
            config.update(resume=True, load_from=point)
        return config

    def train(self) -> nn.Module:
        launcher = self.given.get('launcher', 'none')
        if launcher != 'none' and not is_distributed():
            init_dist(launcher, **{'timeout': PATIENCE, **self.given.get('env_cfg', {}).get('dist_cfg', {})})
        config = Config(on_main_rank(self._long_form), filename=self.given.filename)
        allow_local_imports()  # for a recipe's imports, which only rank 0 has made so far
        import_modules_from_strings(**config.custom_imports)
        init_default_scope(config.default_scope)
        translate_for(config)
        return Runner.from_cfg(config).train()
