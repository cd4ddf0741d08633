"""One stage of `mmda rounds`: what it was started with, and whether it can go on.

Its record, stage.json, holds:
    format    3
    snapshot  what the stage learns from; see `Snapshot`
    changes   a sentence for each change that it was resumed with
    passed    the config entries of a later command that this stage, already finished, did not follow
    scores    null until the stage has finished
"""

import contextlib
import functools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from mmengine.config import Config

from ..data.atomic import write_atomic
from ..data.derived import derived_folder
from ..data.migrate import FORMAT, has_fingerprint, migrate_stage_record
from ..data.owned import OwnedFolder, read_record, refuse_inside, remove_files
from ..engine.checkpoint_hook import last_checkpoint
from ..engine.outputs import checkpoint_names, remove_logs, runner_files
from ..engine.safe_load import load_checkpoint
from ..engine.snapshot import AGAIN, Snapshot, assumed_snapshot, check_resume, take_snapshot, what_changed
from ..errors import InputError, raise_if_any

RECORD = 'stage.json'


class Stage:
    """Its methods are for rank 0 alone, under the folder's lock."""

    def __init__(self, work_dir: Path, config: Path) -> None:
        self.path, self.config_name = work_dir / config.stem, config.name
        self.labels = self.path / 'pseudo_labels'

    @functools.cached_property
    def _owned(self) -> OwnedFolder:
        owned = OwnedFolder(self.path, 'rounds')
        if (record := self._record()) and record['unlisted']:
            owned.adopt(*checkpoint_names(owned, self.path))
        return owned

    def _record(self) -> dict | None:
        record = read_record(self.path / RECORD, 'scores')
        return record and migrate_stage_record(record)

    def _save(self, record: dict) -> None:
        self._owned.save()
        record = {key: value for key, value in record.items() if key != 'unlisted'}
        write_atomic(self.path / RECORD, json.dumps(dict(record, format=FORMAT)))

    def is_unfinished(self) -> bool:
        return bool(last_checkpoint(self.path)) and (self._record() or {}).get('scores') is None

    def check(self, inputs: Iterable[str], target: str | Iterable[str], overwrite: bool) -> None:
        """Refuse a folder in which training would replace an input, or a file that we did not write."""
        refuse_inside(self.path, target)
        files = runner_files(self.path, self.config_name)
        self._owned.refuse_inputs(inputs, *files)
        if self._record() is None:
            raise_if_any(
                f'{self.path} holds files that mmda rounds did not write, and would replace them',
                files,
                'Move them away, or name another --work-dir.',
            )
        if overwrite:
            self._owned.refuse_foreign(*checkpoint_names(self._owned, self.path))
            (labels := derived_folder(self.labels)).refuse_foreign(*labels.inputs)

    def clear(self) -> None:
        remove_logs(self.path, self.config_name)
        derived_folder(self.labels).remove()
        self._owned.remove()
        remove_files(self.path, [RECORD])

    def begin(self, config: Config, given_load_from: str | None, for_later: bool) -> dict[str, float] | None:
        """Record what the stage is about to learn from. Returns its scores instead if it has already finished.

        With `for_later`, a change to the config is meant for a later stage, which stopped part-way.
        """
        entries, old, last = config.to_dict(), self._record(), last_checkpoint(self.path)
        now, changes = take_snapshot(entries), []
        if old and last:
            before = old['snapshot'] or self._assumed_snapshot(old, now, config, given_load_from, last)
            if old['scores'] is not None:
                self._keep(old, before, now, for_later)
                return old['scores']
            for change in (changes := check_resume(before, now, entries, load_checkpoint(last))):
                print(change, flush=True)
            changes = old['changes'] + changes
        self._save(dict(snapshot=now, changes=changes, scores=None))
        return None

    def _keep(self, old: dict, before: Snapshot, now: Snapshot, for_later: bool) -> None:
        changes = what_changed(before, now)
        if not changes:
            return
        if before['data'] != now['data'] or not (for_later or old.get('passed') == now['config']):
            raise_if_any(f'{self.path} has finished, with another config or other data', changes, AGAIN)
        print(f'  This stage finished before these changes, and is kept as it is: {"; ".join(changes)}.', flush=True)
        self._save(dict(old, snapshot=before, passed=now['config']))

    def _assumed_snapshot(self, old: dict, now: Snapshot, config: Config, given: str | None, last: Path) -> Snapshot:
        labels = derived_folder(self.labels)
        if has_fingerprint(old, config, given, labels.recipe, labels.inputs):
            return now
        if not what_changed(before := assumed_snapshot(now, last), now):
            raise InputError(f'{self.path} was trained with other data or another start. {AGAIN}')
        return before

    @contextlib.contextmanager
    def writing_checkpoints(self) -> Iterator[None]:
        """Train in the block."""
        with self._owned.writing('*.pth'):
            yield

    def finish(self, scores: dict[str, float]) -> None:
        self._owned.adopt(*checkpoint_names(self._owned, self.path))  # mmengine's own hooks keep no journal
        self._save({**(self._record() or {}), 'scores': scores})
