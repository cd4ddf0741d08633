"""The two configs in a run folder: writing them from a plan, and bringing them up to date for `--resume`.

A run's config can change from two sides: the command and the user's config give a new plan, and the files in the
folder may have been edited. Both are merged against what was planned last time.
"""

import dataclasses
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..data.migrate import amp_lines
from ..data.owned import text_digest
from ..data.walk import full_pipeline, kind, nested
from ..engine.configs import Code, config_text, load_config
from ..engine.differences import as_json, differences, merged, same
from ..engine.outputs import confined
from ..errors import raise_if_any
from .request import Plan, Request

USER_CONFIG, CONFIG = 'stock.py', 'config.py'
Planner = Callable[[Request], Plan]
# config.py has its own version of these, so that a change in stock.py does not reach them.
REPLANNED = ('train_dataloader.dataset', 'param_scheduler', 'custom_hooks', 'train_cfg', 'randomness', 'load_from')


@dataclasses.dataclass
class Configs:
    plan: Plan
    texts: dict[str, str]  # by file name
    config: dict[str, Any]  # config.py with all that it inherits: what will be trained
    planned: dict[str, Any]  # for the record: both configs as they would be without any edit


def _read(path: Path) -> dict[str, Any]:
    return load_config(path).to_dict()


def _resolved(texts: dict[str, str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in texts.items():
            Path(folder, name).write_text(text, 'utf-8')
        return _read(Path(folder, CONFIG))


def _replacing(new: dict, old: dict) -> dict[str, Any]:
    """The entries that turn the config `old` into `new`."""
    changed = {key: new.get(key) for key in {**old, **new} if not same(new.get(key), old.get(key))}
    return {key: {'_delete_': True, **value} if isinstance(value, dict) else value for key, value in changed.items()}


def _user_config_text(user_entries: dict[str, Any]) -> str:
    return config_text(user_entries, 'Your config, with all that it inherits, as mmda adapt read it.')


def _texts(folder: Path, request: Request, plan: Plan, edits: dict[str, Any] | None = None) -> dict[str, str]:
    entries = {
        '_base_': Code("'./stock.py'"),
        'work_dir': str(folder / 'mim_train'),
        'adaptation': dict(method=request.method),
        **confined(plan.entries, folder / 'training'),
        **(edits or {}),
    }
    if not plan.user_entries.get('test_dataloader') and plan.user_entries.get('val_dataloader'):
        # The run drops the validation loader, and an export needs its steps.
        entries.setdefault('test_pipeline', full_pipeline(plan.user_entries['val_dataloader']['dataset']))
    comment = f'Written by mmda adapt. `mim train {plan.user_entries["default_scope"]}` runs it to the same result.'
    return {
        USER_CONFIG: _user_config_text(confined(plan.user_entries, folder / 'training')),
        CONFIG: config_text(entries, comment),
    }


def resolved(plan: Plan, folder: Path) -> dict[str, Any]:
    """The plan's config with all that it inherits, for a run in `folder`."""
    return _resolved(_texts(folder, Request('', []), plan))


def inherited(user_entries: dict[str, Any], entries: dict[str, Any]) -> dict[str, Any]:
    """The config that has these entries and inherits `user_entries`."""
    return _resolved(
        {USER_CONFIG: config_text(user_entries), CONFIG: config_text({'_base_': Code("'./stock.py'"), **entries})}
    )


def plan_configs(folder: Path, request: Request, planner: Planner) -> Configs:
    plan = planner(request)
    texts = _texts(folder, request, plan)
    config = _resolved(texts)
    digests = {name: text_digest(text) for name, text in texts.items()}
    user_entries = confined(plan.user_entries, folder / 'training')
    return Configs(plan, texts, config, as_json(dict(stock=user_entries, config=config, digests=digests)))


def with_stored_length(request: Request, config: dict[str, Any]) -> Request:
    """A run keeps its length, unless `--steps` gives another, and all else that `--time` would decide anew."""
    kept: dict[str, Any] = {}
    if request.time and 'FoundationProbe' not in map(kind, nested(config['model'])):
        kept.update(foundation=None)
    steps = request.steps or config['train_cfg']['max_iters']
    return dataclasses.replace(request, steps=steps, time=None, settings=kept | request.settings)


def update_configs(folder: Path, request: Request, planner: Planner, planned: dict[str, Any]) -> Configs:
    """Today's plan, with any edits that were made in the folder since `planned` was recorded."""
    request = with_stored_length(request, planned['config'])
    fresh = plan_configs(folder, request, planner)
    if not ((folder / USER_CONFIG).exists() and (folder / CONFIG).exists()):
        return fresh
    user_entries = confined(fresh.plan.user_entries, folder / 'training')
    if edits := _replacing(merged(planned['stock'], _read(folder / USER_CONFIG), user_entries), user_entries):
        # Planned again, since config.py holds copies of parts of stock.py.
        options = {key: value for key, value in request.cfg_options.items() if key.partition('.')[0] not in edits}
        again = plan_configs(folder, dataclasses.replace(request, cfg_options={**options, **edits}), planner)
        fresh = dataclasses.replace(again, planned={**fresh.planned, 'config': again.planned['config']})
    on_disk = {USER_CONFIG: fresh.texts[USER_CONFIG], CONFIG: (folder / CONFIG).read_text('utf-8')}
    config = merged(planned['config'], _read(folder / CONFIG), fresh.config)
    if same(_resolved(on_disk), config):
        return dataclasses.replace(fresh, texts=on_disk, config=config)  # with the user's comments and layout
    texts = _texts(folder, request, fresh.plan, _replacing(config, fresh.config))
    return dataclasses.replace(fresh, texts=texts, config=_resolved(texts))


def keep_configs(folder: Path, request: Request, planner: Planner, record: dict[str, Any]) -> Configs:
    """For a run that another version planned: its own config.py, over the user's config as it is now."""
    was, own = record['request'], _read(folder / CONFIG)
    plan = planner(with_stored_length(request, own))
    on_disk, user_entries = _read(folder / USER_CONFIG), confined(plan.user_entries, folder / 'training')
    texts = {name: (folder / name).read_text('utf-8') for name in (USER_CONFIG, CONFIG)}
    planned = record['planned']
    base = planned.get('stock') or confined(on_disk, folder / 'training')
    if 'stock' not in planned and text_digest(texts[USER_CONFIG]) != planned['digests'][USER_CONFIG]:
        earlier = dataclasses.replace(request, cfg_options=was['cfg_options'])
        base = confined(planner(with_stored_length(earlier, own)).user_entries, folder / 'training')
    new = merged(base, confined(on_disk, folder / 'training'), user_entries)
    raise_if_any(
        f'{folder} was started by another version of mmda-plugins, and goes on with its own config.py. It cannot '
        'follow these changes',
        (path for path, *_ in differences(base, new) if path.startswith(REPLANNED)),
        f'Undo them, and make them in {folder / CONFIG} instead.',
    )
    texts[USER_CONFIG] = _user_config_text(new)
    if request.amp != was['amp']:
        lines = amp_lines(texts[CONFIG], own, request.amp)
        texts[CONFIG] = '\n'.join([texts[CONFIG].rstrip('\n'), *lines, ''])
    return Configs(plan, texts, _resolved(texts), {**planned, 'stock': as_json(user_entries)})
