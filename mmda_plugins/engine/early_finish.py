"""Ending a long run once the teacher has stopped changing its mind about the target."""

import math
from typing import Any

import torch
from mmengine.dist import broadcast_object_list
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from torch import Tensor

from ..errors import InputError
from .model import unwrapped
from .probe import probe_views, watching


def changed_share(overlaps: list[Tensor]) -> float:
    """1 - the mean Dice of the classes that occur, from each image's `overlap`. With no label at all, it is 1."""
    shared, total = torch.stack(overlaps).sum(0)
    return 1 - float((shared / total.clamp(min=1)).sum() / (total > 0).sum().clamp(min=1))


@HOOKS.register_module()
class EarlyFinish(Hook):
    """Once the teacher's labels on fixed target images have settled, hurries through the rest of the rate schedule.

    No true label is read. The checkpoint's `early_finish` holds the decision, so a resumed run is exact.

    Args:
        interval: iterations between comparisons, from the end of the burn-in. It should be a few times the teacher's
            memory, or a slow teacher would pass for a settled one.
        images: how many target images to label.
        change: the labels have settled when under this share of them has changed, in the mean over the classes.
        cool_down: the iterations that then follow, as a share of those done.
    """

    priority = 'BELOW_NORMAL'  # after the guard, which may put the teacher back; before the schedulers and saving

    def __init__(self, interval: int, images: int = 32, change: float = 0.03, cool_down: float = 0.2) -> None:
        if interval < 1 or images < 1 or cool_down <= 0:
            raise InputError("EarlyFinish's interval, images and cool_down must be above 0.")
        self.interval, self.images, self.change, self.cool_down = interval, images, change, cool_down
        self.labels: list[Tensor] = []
        self.settled: int | None = None  # the iteration at which they had

    def before_save_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        checkpoint['early_finish'] = dict(labels=self.labels, settled=self.settled)

    def after_load_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        if runner._resume and 'early_finish' in checkpoint:
            self.labels, self.settled = (checkpoint['early_finish'][key] for key in ('labels', 'settled'))

    def before_train(self, runner: Any) -> None:
        self._planned = runner.max_iters
        if self.settled:
            runner.train_loop._max_iters = self._end(runner, self.settled)

    def _end(self, runner: Any, settled: int) -> int:
        accumulated = runner.optim_wrapper._accumulative_counts
        return min(math.ceil(settled * (1 + self.cool_down) / accumulated) * accumulated, self._planned)

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        step = runner.iter + 1
        since = step - unwrapped(runner).target_weight.burn_in
        if self.settled:
            self._hurry(runner, (step - self.settled) / max(runner.max_iters - self.settled, 1), self.settled)
        elif since >= 0 and since % self.interval == 0 and self._end(runner, step) < self._planned:
            self._compare(runner, step)

    def _compare(self, runner: Any, step: int) -> None:
        model = unwrapped(runner)
        with watching(model):
            before, self.labels = self.labels, [model.labels(weak).cpu() for weak in probe_views(runner, self.images)]
        if [labels.shape[1:] for labels in before] != [labels.shape[1:] for labels in self.labels]:
            return  # the first look, or the run was resumed with other views
        changed = [
            changed_share([model.overlap(one.cpu(), other) for one, other in zip(before, self.labels, strict=True)])
        ]
        broadcast_object_list(changed)  # every rank acts on rank 0's
        runner.message_hub.update_scalar('train/labels_changed', changed[0])
        if changed[0] < self.change:
            self.settled, runner.train_loop._max_iters = step, self._end(runner, step)
            runner.logger.warning(
                f"The teacher's labels have settled: {changed[0]:.1%} of them changed in {self.interval} steps. The "
                f'run ends at step {runner.max_iters}.'
            )

    def _hurry(self, runner: Any, done: float, settled: int) -> None:
        """Bring the schedulers through the share `done` of what was left, but for this iteration's own step."""
        due = round(settled + done * (self._planned - settled)) - 1
        for scheduler in runner.param_schedulers:
            while not scheduler.by_epoch and scheduler._global_step < due:
                scheduler.step()
