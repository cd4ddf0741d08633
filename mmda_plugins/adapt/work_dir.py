"""The run folder of `mmda adapt`: what it was started with, and what may be written to it.

Its record, run.json, holds:
    format      3
    version     of the package that last planned the run; null for one that was begun in format 1
    request     the command's arguments
    planned     both configs as they were last planned, and the digests of their files
    snapshot    what the run learns from; see `Snapshot`
    target_val  the same for the images that it is scored on; null if that is not on record
    changes     a sentence for each change that it was resumed with
    finished    whether every result has been written
"""

import contextlib
import dataclasses
import itertools
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .. import __version__
from ..data.atomic import write_atomic
from ..data.derived import derived_folder
from ..data.journal import file_digest
from ..data.migrate import FORMAT, migrate_run_record
from ..data.owned import OwnedFolder, read_record, refuse_inside, remove_files, text_digest
from ..data.paths import lies_in
from ..engine.checkpoint_hook import last_checkpoint
from ..engine.configs import load_config
from ..engine.differences import same
from ..engine.outputs import checkpoint_names, remove_logs
from ..engine.safe_load import load_checkpoint
from ..engine.snapshot import AGAIN, Snapshot, assumed_snapshot, check_resume, samples, take_snapshot, what_changed
from ..errors import InputError, raise_if_any
from ..inputs.cutting import TILES
from .export import plain_network
from .request import Plan, Request
from .run_configs import CONFIG, USER_CONFIG, Configs, Planner, changed_arguments, plan_configs, resumed_configs

RECORD = 'run.json'
TRAINING = 'training'  # the runner's folder: it would write its own config.py over ours
TRANSLATED = ('translated/source_like', 'translated/target_like')
WEIGHTS, REPORT = 'adapted.pth', 'report.html'
RESULTS = (WEIGHTS, 'scores.json', 'before_after.jpg', 'vis_data', REPORT)
# These arguments may differ and yet give the same run, as when a file has moved, so they are judged by their effect.
PATHS = ('config', 'target', 'checkpoint', 'target_val', 'target_labels', 'recipe')
JUDGED_BY_EFFECT = (*PATHS, 'cfg_options', 'settings', 'steps', 'time', 'seed')


def _listed(value: Any) -> list:
    return list(value) if isinstance(value, list | tuple) else [value]


def _scored_samples(plan: Plan) -> str:
    return samples(plan.inputs.target_val.dataset) if plan.inputs.target_val else ''


class RunFolder:
    """Used by rank 0 alone, under the folder's lock. `prepare` comes first."""

    plan: Plan
    config: dict[str, Any]  # what is trained
    record: dict[str, Any]

    def __init__(self, path: Path, request: Request) -> None:
        self.path, self.request, self.training = path, request, path / TRAINING

    @property
    def changes(self) -> list[str]:
        """A sentence for each change that the run has been resumed with. They quote no path or other text."""
        return self.record['changes']

    @property
    def start_digest(self) -> str | None:
        """The SHA-256 of the checkpoint that the run began from."""
        return self.record['snapshot']['checkpoint']

    def prepare(self, planner: Planner, resume: bool = False, overwrite: bool = False, dry_run: bool = False) -> bool:
        """Plan the run, and write its configs and record. Returns whether there is anything to do.

        Nothing is written or removed unless every check has passed.
        """
        old = self._open()
        last = last_checkpoint(self.training) if old else None
        if old and not overwrite and self._has_finished(old, last):
            if not resume:
                raise InputError(f'{self.path} holds a finished run. Name another --work-dir, or add --overwrite.')
            self._check_unchanged(planner, old, last)
            print(f'{self.path} holds this run, finished. There is nothing to do.')
            return False
        self.owned.refuse_foreign(*RESULTS)
        if old and not resume:
            self._check_nothing_is_lost(old, last, overwrite)
        configs = self._configs(planner, old if resume else None, last)
        self._refuse_inputs(configs.config.get('load_from'))
        snapshot, changes = take_snapshot(configs.config), []
        if old and resume and last:
            changes = old['changes'] + self._check_resume(old, snapshot, configs.config, last)
        self._use(configs)
        if overwrite and dry_run and (last or self.owned.files):
            print(f'This is a dry run, so the earlier run in {self.path} is kept, and nothing is written.')
            return False
        self.record = dict(
            format=FORMAT,
            version=None if old and resume and last and not old['version'] else __version__,
            request=dataclasses.asdict(self.request),
            planned=configs.planned,
            snapshot=snapshot,
            target_val=_scored_samples(configs.plan),
            changes=changes,
            finished=False,
        )
        edited = self._edited_configs(old) if old else []
        if not (old and resume):
            self._start()
        for name, text in configs.texts.items():
            self._write_config(name, text, name in edited)
        self._save()
        print(
            *self.plan.notes,
            *self.plan.forecast,
            *changes,
            f'The adaptation config is {self.path / CONFIG}',
            sep='\n',
            flush=True,
        )
        return not dry_run

    @contextlib.contextmanager
    def writing_checkpoints(self) -> Iterator[None]:
        """Train in the block."""
        with self.owned.writing(f'{TRAINING}/*.pth'):
            yield

    @contextlib.contextmanager
    def writing_results(self) -> Iterator[None]:
        """Write `RESULTS` in the block. After it the run is finished."""
        with self.owned.writing(*RESULTS):
            yield
        self.record['finished'] = True
        self._save()

    def _open(self) -> dict[str, Any] | None:
        """The record, in today's format, once it is certain that the folder is ours."""
        refuse_inside(self.path, self.request.target)
        self.owned = OwnedFolder(self.path, 'adapt')
        for field in dataclasses.fields(self.request):
            self._refuse_inputs(*_listed(getattr(self.request, field.name)))
        stored = read_record(self.path / RECORD, 'request')
        if not (old := stored and migrate_run_record(stored)):
            names = (RECORD, CONFIG, USER_CONFIG, TRAINING, *RESULTS)
            if taken := [name for name in names if os.path.lexists(self.path / name)]:
                raise InputError(
                    f'{self.path} holds {", ".join(taken)}, which mmda adapt did not write. Name another --work-dir.'
                )
            return None
        if 'checkpoints' in old['unlisted']:
            self.owned.adopt(*checkpoint_names(self.owned, self.training))
        if 'results' in old['unlisted'] and ((self.path / REPORT).exists() or last_checkpoint(self.training)):
            self.owned.adopt(*RESULTS)
        return old

    def _refuse_inputs(self, *values: Any) -> None:
        paths = [value for value in values if isinstance(value, str | Path) and os.path.exists(value)]
        self.owned.refuse_inputs(paths, RECORD, CONFIG, USER_CONFIG, TRAINING, *TRANSLATED, *RESULTS)

    def _has_finished(self, old: dict[str, Any], last: Path | None) -> bool:
        if old['finished'] and (self.path / REPORT).exists():
            return True
        return not last and WEIGHTS in self.owned.files and (self.path / WEIGHTS).exists()

    def _edited_configs(self, old: dict[str, Any]) -> list[str]:
        digests = {name: digest for name, digest in old['planned']['digests'].items() if (self.path / name).exists()}
        return [name for name, digest in digests.items() if file_digest(self.path / name) != digest]

    def _check_nothing_is_lost(self, old: dict[str, Any], last: Path | None, overwrite: bool) -> None:
        """Before starting again."""
        if last and not overwrite:
            raise InputError(
                f'{self.path} holds an unfinished run. Add --resume to go on with it, or --overwrite to start again.'
            )
        for name in self._edited_configs(old):
            raise InputError(
                f'{self.path / name} has been edited. Use --resume to train it so, or move it away to start again.'
            )
        self.owned.refuse_foreign(*checkpoint_names(self.owned, self.training))
        for folder in (derived_folder(self.path / name) for name in TRANSLATED):
            folder.refuse_foreign(*folder.inputs)

    def _write_config(self, name: str, text: str, is_edited: bool) -> None:
        """`text` has the values of any edits, but not their comments, so an edited file is kept under another name."""
        path = self.path / name
        if not is_edited:
            self.record['planned']['digests'][name] = text_digest(text)
        if path.exists() and path.read_text('utf-8') == text:
            return
        if is_edited:
            copies = (path.with_suffix(f'.edited{number}.py') for number in itertools.count(1))
            write_atomic(copy := next(copy for copy in copies if not os.path.lexists(copy)), path.read_bytes())
            print(f'{path} is brought up to date, with your edits. The file as you left it is {copy}')
        write_atomic(path, text)

    def _configs(self, planner: Planner, old: dict[str, Any] | None, last: Path | None) -> Configs:
        if old and last and old['request']['method'] != self.request.method:
            raise InputError(f'The run was started with another --method, {old["request"]["method"]}. {AGAIN}')
        if old and (last or (self.path / CONFIG).exists()):
            return resumed_configs(self.path, self.request, planner, old)
        return plan_configs(self.path, self.request, planner)

    def _earlier_snapshot(self, old: dict[str, Any], last: Path | None) -> Snapshot:
        return old['snapshot'] or assumed_snapshot(take_snapshot(load_config(self.path / CONFIG).to_dict()), last)

    def _check_resume(self, old: dict[str, Any], now: Snapshot, config: dict[str, Any], last: Path) -> list[str]:
        changes = check_resume(self._earlier_snapshot(old, last), now, config, load_checkpoint(last))
        if not self.request.steps and changed_arguments(self.request, old['request']).keys() - {'amp'}:
            print(f'The run keeps its {config["train_cfg"]["max_iters"]} steps; --steps gives it another length.')
        if not old['snapshot']:
            changes.append('The run was started by a version that kept no record of the contents of its inputs.')
        return changes

    def _check_unchanged(self, planner: Planner, old: dict[str, Any], last: Path | None) -> None:
        """Refuse to pass a finished run off as the result of another command."""
        try:
            configs = self._configs(planner, old, last or self.path)
        except InputError as error:
            raise InputError(
                f'{error}\n{self.path} holds a finished run, which is kept. It is not known to be of these inputs.'
            ) from error
        changes = what_changed(self._earlier_snapshot(old, last), take_snapshot(configs.config))
        changed = changed_arguments(self.request, old['request'])
        changes += [f'--{name.replace("_", "-")} was not the same' for name in changed if name not in JUDGED_BY_EFFECT]
        if old['target_val'] is None:
            same_labels = 'target_val' not in changed
        else:
            same_labels = old['target_val'] == _scored_samples(configs.plan)
        if not same_labels:
            changes.append('--target-val was not the same; `mmda compare` scores a finished model')
        raise_if_any(f'{self.path} holds a finished run, and since then', changes, AGAIN)

    def _use(self, configs: Configs) -> None:
        """What is scored is what was trained, even if config.py has been edited."""
        self.plan, self.config, planned = configs.plan, configs.config, configs.planned
        edited = not same(self.plan.user_entries['model'], planned['stock']['model'])
        if not same(plain_network(self.config), plain_network(planned['config'])):
            self.plan.user_entries['model'], edited = plain_network(self.config), True
        if edited:
            self.plan.notes.append(
                f'The model was edited in the run folder. To use {WEIGHTS} with your config, make the same edit there.'
            )

    def _start(self) -> None:
        """Remove what an earlier run wrote, if anything, and claim the folder before its configs appear."""
        remove_logs(self.training, CONFIG)
        self.owned.remove()
        for name in TRANSLATED:
            derived_folder(self.path / name).remove()
        for tiles in (self.path / 'frames').glob(f'*{TILES}'):  # those of another size may fill gigabytes
            if not any(
                lies_in(root, tiles) for root in (self.plan.inputs.target.roots if self.plan.inputs.target else ())
            ):
                derived_folder(tiles).remove()
        remove_files(self.path, [CONFIG, USER_CONFIG])
        self._save()

    def _save(self) -> None:
        self.owned.save()
        write_atomic(self.path / RECORD, json.dumps(self.record, default=str))
