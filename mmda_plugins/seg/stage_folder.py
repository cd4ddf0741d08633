"""The folder of one stage of `mmda rounds`.

Its record, stage.json, holds:
    format    2
    snapshot  what the stage learns from; see `Snapshot`
    changes   a sentence for each change that it was resumed with
    passed    the config entries of a later command that this stage, already finished, did not follow
    scores    null until the stage has finished
Format 1 has only `scores` and a `fingerprint`.
"""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from mmengine.config import Config

from ..data.atomic import write_atomic
from ..data.derived import DerivedFolder
from ..data.owned import FORMAT, lies_in, read_record, refuse_inside, remove_files
from ..engine.checkpoint_hook import last_checkpoint
from ..engine.outputs import runner_files
from ..engine.safe_load import load_checkpoint, stored_config
from ..engine.snapshot import AGAIN, Snapshot, deciding_entries, go_on, take_snapshot, what_changed
from ..errors import InputError, raise_if_any

RECORD = 'stage.json'


def _format_1_fingerprint(config: Config, load_from: str | None) -> str:
    dataset = config.train_dataloader.dataset.to_dict()
    labels = (dataset.get('target') or {}).pop('labels', None)
    manifest = DerivedFolder(labels).manifest() if labels else None
    decisive = [
        [*map(config.get, ('model', 'optim_wrapper', 'param_scheduler', 'custom_hooks', 'randomness')), load_from],
        dataset,
        config.train_dataloader.get('batch_size'),
        config.train_cfg.max_iters,
        manifest and [{key: manifest['recipe'][key] for key in ('sha256', 'network')}, manifest['inputs']],
    ]
    return hashlib.sha256(repr(decisive).encode()).hexdigest()


class StageFolder:
    def __init__(self, work_dir: Path, config: Path) -> None:
        self.path, self.config_name = work_dir / config.stem, config.name
        self.labels = self.path / 'pseudo_labels'

    def _record(self) -> dict | None:
        return read_record(self.path / RECORD, 'scores')

    def is_unfinished(self) -> bool:
        return bool(last_checkpoint(self.path)) and (self._record() or {}).get('scores') is None

    def check(self, inputs: Iterable[str], target: str | Iterable[str]) -> None:
        """Refuse a folder in which training would replace an input, or a file that we did not write."""
        refuse_inside(self.path, target)
        files = runner_files(self.path, self.config_name)
        for path in inputs:
            if any(lies_in(path, self.path / name) for name in files):
                raise InputError(f'{path} is an input, and lies where the results go. Name another --work-dir.')
        if self._record() is None:
            raise_if_any(
                f'{self.path} holds files that mmda rounds did not write, and would replace them',
                files,
                'Move them away, or name another --work-dir.',
            )

    def clear(self) -> None:
        DerivedFolder(self.labels).remove()
        remove_files(self.path, ['last_checkpoint', *runner_files(self.path, self.config_name), RECORD])

    def begin(self, config: Config, given_load_from: str | None, for_later: bool) -> dict[str, float] | None:
        """Record what the stage is about to learn from. Returns its scores instead if it has already finished.

        With `for_later`, a change to the config is meant for a later stage, which stopped part-way.
        """
        entries, old, last = config.to_dict(), self._record(), last_checkpoint(self.path)
        now, changes = take_snapshot(entries), []
        if old and last:
            before = old.get('snapshot') or self._format_1_snapshot(old, now, config, given_load_from, last)
            if old['scores'] is not None:
                self._keep(old, before, now, for_later)
                return old['scores']
            for change in (changes := go_on(before, now, entries, load_checkpoint(last))):
                print(change, flush=True)
            changes = old.get('changes', []) + changes
        write_atomic(self.path / RECORD, json.dumps(dict(format=FORMAT, snapshot=now, changes=changes, scores=None)))
        return None

    def _keep(self, old: dict, before: Snapshot, now: Snapshot, for_later: bool) -> None:
        changes = what_changed(before, now)
        if not changes:
            return
        if before['data'] != now['data'] or not (for_later or old.get('passed') == now['config']):
            raise_if_any(f'{self.path} has finished, with another config or other data', changes, AGAIN)
        print(f'  This stage finished before these changes, and is kept as it is: {"; ".join(changes)}.', flush=True)
        write_atomic(self.path / RECORD, json.dumps(dict(old, format=FORMAT, snapshot=before, passed=now['config'])))

    def _format_1_snapshot(self, old: dict, now: Snapshot, config: Config, given: str | None, last: Path) -> Snapshot:
        before = now.copy()
        if old.get('fingerprint') != _format_1_fingerprint(config, given):
            before['config'] = deciding_entries(stored_config(load_checkpoint(last), last).to_dict())
            if not what_changed(before, now):
                raise InputError(f'{self.path} was trained with other data or another start. {AGAIN}')
        return before

    def finish(self, scores: dict[str, float]) -> None:
        write_atomic(self.path / RECORD, json.dumps({**(self._record() or {}), 'scores': scores}))
