"""Checkpoints that survive a kill or a full disk, and finding the one to resume from."""

from pathlib import Path

from mmengine.config import Config
from mmengine.dist import is_main_process
from mmengine.hooks import CheckpointHook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from ..data.atomic import atomic_path, write_atomic
from ..data.journal import file_digest, is_foreign
from .resuming import follow_config, optimizer_layout


def last_checkpoint(work_dir: str | Path) -> Path | None:
    """The checkpoint that a run in `work_dir` saved last, even if the folder has since been moved."""
    pointer = Path(work_dir) / 'last_checkpoint'
    if not pointer.exists():
        return None
    named = Path(pointer.read_text().strip())
    beside = pointer.with_name(named.name)
    return beside if beside.exists() else named


def resume_point(work_dir: str | Path, load_from: str | None, warm_start: str | None) -> str | None:
    """The checkpoint that `--resume` goes on from: one that the flag names in `load_from`, or else the run's last."""
    if load_from not in (None, warm_start):
        return load_from
    last = last_checkpoint(work_dir)
    return str(last) if last else None


def settle_resume(runner: Runner) -> None:
    """Make `--resume` mean: go on from this run's last checkpoint, or else start as the config says.

    mmseg's flag would resume from the config's `load_from` instead, and mmdet's would forget it.
    """
    if not runner._resume:
        return
    on_disk = Config.fromfile(runner.cfg.filename) if runner.cfg.filename else {}
    warm_start = None if on_disk.get('resume') else on_disk.get('load_from')
    point = resume_point(runner.work_dir, runner._load_from, warm_start)
    runner._resume, runner._load_from = bool(point), point or warm_start


@HOOKS.register_module()
class AtomicCheckpointHook(CheckpointHook):
    """`CheckpointHook` for a local disk that writes the new file whole, then points to it, then deletes old ones.

    With it, a resumed run takes its rates, schedules, seed and precision from the config, not from the checkpoint.

    Args:
        interval, by_epoch, max_keep_ckpts, save_best and the rest: as for `CheckpointHook`.

    Example:
        default_hooks = dict(checkpoint=dict(type='AtomicCheckpointHook', by_epoch=False, interval=1000))
    """

    start_sha256: str | None = None  # of the file that the run began from

    def before_train(self, runner: Runner) -> None:
        super().before_train(runner)
        if not runner._resume and is_main_process() and Path(runner._load_from or '').is_file():
            self.start_sha256 = file_digest(runner._load_from)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        checkpoint['meta']['start_sha256'] = self.start_sha256
        if 'optimizer' in checkpoint:
            checkpoint['optimizer_layout'] = optimizer_layout(runner)

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        # On resume mmengine runs this legacy entry as Python, which `weights_only` cannot prevent.
        checkpoint.get('meta', {}).pop('config', None)
        if runner._resume:
            self.start_sha256 = checkpoint['meta'].get('start_sha256')
            follow_config(runner, checkpoint)

    def _save_checkpoint_with_step(self, runner: Runner, step: int, meta: dict) -> None:
        folder = Path(self.out_dir).absolute()
        path = folder / self.filename_tmpl.format(step)
        expired = []
        if self.max_keep_ckpts > 0 and step not in self.keep_ckpt_ids:
            if len(self.keep_ckpt_ids) == self.max_keep_ckpts:
                expired.append(self.keep_ckpt_ids[0])
            self.keep_ckpt_ids.append(step)
            runner.message_hub.update_info('keep_ckpt_ids', list(self.keep_ckpt_ids))
        self.last_ckpt = str(path)
        runner.message_hub.update_info('last_ckpt', self.last_ckpt)
        if not is_main_process():
            return
        with atomic_path(path) as partial:
            runner.save_checkpoint(
                str(partial.parent),
                partial.name,
                save_optimizer=self.save_optimizer,
                meta=meta,
                save_param_scheduler=self.save_param_scheduler,
                by_epoch=self.by_epoch,
            )
        write_atomic(Path(runner.work_dir) / 'last_checkpoint', self.last_ckpt)
        for old in (folder / self.filename_tmpl.format(number) for number in expired):
            if not is_foreign(old):
                old.unlink(missing_ok=True)
