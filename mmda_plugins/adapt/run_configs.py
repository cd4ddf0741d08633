"""The two configs in a run folder: writing them from a plan, and bringing them up to date for `--resume`.

A resumed run is the folder's config.py plus the command's changes. Those are the entries in which the plan of this
command differs from the plan of the one before.
"""

import dataclasses
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import __version__
from ..data.journal import file_digest
from ..data.migrate import without_amp_wrapper
from ..data.owned import text_digest
from ..data.walk import full_pipeline
from ..engine.configs import Code, config_text, load_config
from ..engine.differences import as_json, same, with_changes
from ..engine.outputs import confined
from ..errors import InputError
from .recipe import second_teacher
from .request import Plan, Request

USER_CONFIG, CONFIG = 'stock.py', 'config.py'
Planner = Callable[[Request], Plan]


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
    user_entries = confined(plan.user_entries, folder / 'training')
    return {
        USER_CONFIG: config_text(user_entries, 'Your config, with all that it inherits, as mmda adapt read it.'),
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
    if request.time and not second_teacher(config['model']):
        kept.update(foundation=None)
    steps = request.steps or config['train_cfg']['max_iters']
    return dataclasses.replace(request, steps=steps, time=None, settings=kept | request.settings)


def changed_arguments(request: Request, recorded: dict[str, Any]) -> dict[str, Any]:
    """The recorded value of each field that differs now. One that an earlier version did not have had its default."""
    before = {**dataclasses.asdict(Request('', [])), **recorded}
    return {name: before[name] for name, value in dataclasses.asdict(request).items() if not same(before[name], value)}


def _changed(file: Path, own: dict, old: dict, new: dict) -> dict[str, Any]:
    try:
        return with_changes(own, old, new)
    except InputError as error:
        raise InputError(
            f'{file} cannot take this change, since it was edited or another version wrote it: {error}. Repeat the '
            'earlier command, and make the change in that file.'
        ) from None


def _overriding(request: Request, entries: dict[str, Any]) -> Request:
    """The request, with these top-level entries in the place of those of the user's config."""
    options = {key: value for key, value in request.cfg_options.items() if key.partition('.')[0] not in entries}
    return dataclasses.replace(request, cfg_options={**options, **entries})


def _planned_again(
    folder: Path, request: Request, planner: Planner, record: dict[str, Any], entries: dict[str, Any]
) -> dict[str, Any]:
    """The config that today's code plans for the recorded command, with these entries in the user's config."""
    options = changed_arguments(request, record['request'])
    for name in ('config', 'cfg_options', 'target_val'):  # `entries` stand for two, and the third trains nothing
        options.pop(name, None)
    try:
        return plan_configs(folder, _overriding(dataclasses.replace(request, **options), entries), planner).config
    except InputError as error:
        raise InputError(
            f'{folder} was started by another version of mmda-plugins, so its inputs must be where they were. {error}'
        ) from error


def resumed_configs(folder: Path, request: Request, planner: Planner, record: dict[str, Any]) -> Configs:
    """The folder's configs, with what has changed in the command and the user's config since `record` was written."""
    planned, is_ours = record['planned'], record['version'] == __version__
    before = stored = planned.get('config') or _read(folder / CONFIG)

    def plan(request: Request) -> Plan:
        return planner(with_stored_length(request, stored))

    today = plan_configs(folder, request, plan)
    if is_ours and not ((folder / USER_CONFIG).exists() and (folder / CONFIG).exists()):
        return today

    given = confined(today.plan.user_entries, folder / 'training')
    copied = confined(_read(folder / USER_CONFIG), folder / 'training')
    given_before = planned.get('stock') or copied
    if 'stock' not in planned and file_digest(folder / USER_CONFIG) != planned['digests'][USER_CONFIG]:
        # Format 1 has no other copy than this edited one, so the user's own file is taken to be as it was.
        earlier = dataclasses.replace(request, cfg_options=record['request']['cfg_options'])
        given_before = confined(plan(earlier).user_entries, folder / 'training')
    if edits := _replacing(_changed(folder / USER_CONFIG, copied, given_before, given), given):
        again = plan_configs(folder, _overriding(request, edits), plan)  # config.py has copies of parts of stock.py
        today = dataclasses.replace(again, planned={**today.planned, 'config': again.planned['config']})

    # What another version planned differently is no change of the user's. A recipe file, though, may have been edited.
    if not is_ours and not request.recipe:
        with_tuples = with_changes(copied, copied, given_before)  # which the record has lost
        before = _planned_again(folder, request, plan, record, _replacing(with_tuples, given))
    texts = {USER_CONFIG: today.texts[USER_CONFIG], CONFIG: (folder / CONFIG).read_text('utf-8')}
    own = _resolved(texts)
    config = _changed(folder / CONFIG, own, before, today.config)
    if record['version'] is None and record['request']['amp'] and not request.amp:
        config = without_amp_wrapper(config, given)
    if not same(config, own):  # otherwise the file keeps the user's comments and layout
        texts = _texts(folder, request, today.plan, _replacing(config, today.config))
    return dataclasses.replace(today, texts=texts, config=_resolved(texts))
