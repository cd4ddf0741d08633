"""The training loop."""

import math
from typing import Any

import torch
from mmengine.registry import LOOPS
from mmengine.runner import IterBasedTrainLoop, Runner
from mmengine.runner.base_loop import BaseLoop
from mmengine.runner.utils import calc_dynamic_intervals

from ..data.checks import check_dataset
from ..data.loader import build_loader
from ..data.seeding import derive_seed, seed_host, seeded
from ..data.walk import build_dataset
from ..errors import InputError
from .checkpoint_hook import settle_resume
from .mean_teacher import MeanTeacher
from .model import TeacherStudent, unwrapped
from .optim import build_student_optim
from .provenance import RecordTrainingImages
from .ranks import on_any_rank
from .sharding import main_rank_first
from .translation_check import TranslationCheck
from .user_hooks import show_hooks_the_student

PATIENCE = 10
HISTORY = 1000  # values kept of each logged scalar; mmengine would keep, copy and save a million


@LOOPS.register_module()
class AdaptationLoop(IterBasedTrainLoop):
    """An iteration-based loop that checks the data first, and whose every step depends on (seed, step, rank) alone.

    It draws and collates batches itself; see `build_loader`. It trains plain models on plain data sets too. A step
    with a non-finite loss is skipped, and `PATIENCE` of them in a row stop the run on all ranks.

    Args:
        amp: mixed precision for an adaptation model. True is float16 on a GPU, and bfloat16 on a CPU that has it built
            in. 'float16' and 'bfloat16' name the type, on any device.
        max_iters, val_begin, val_interval, dynamic_intervals: as for `IterBasedTrainLoop`.

    Example:
        train_cfg = dict(_delete_=True, type='AdaptationLoop', max_iters=20000, amp=True)
    """

    def __init__(
        self,
        runner: Runner,
        dataloader: dict,
        max_iters: int,
        val_begin: int = 1,
        val_interval: int = 1000,
        dynamic_intervals: list[tuple[int, int]] | None = None,
        amp: bool | str = False,
    ) -> None:
        model = unwrapped(runner)
        if isinstance(model, TeacherStudent):
            if not any(isinstance(hook, MeanTeacher) for hook in runner.hooks):
                raise InputError("The teacher would never learn: add dict(type='MeanTeacher') to custom_hooks.")
            if isinstance(runner.optim_wrapper, dict):
                runner.optim_wrapper = build_student_optim(model, runner.optim_wrapper, amp)
            runner.register_hook(model.target_weight)
        settle_resume(runner)
        with main_rank_first():
            loader = build_loader(dataloader, runner.cfg.filename)
            runner.register_hook(RecordTrainingImages(loader.dataset))
            if isinstance(runner._val_dataloader, dict):
                check_dataset(build_dataset(runner._val_dataloader['dataset']), 'validation')
        # IterBasedTrainLoop's own __init__ would start the workers before a resumed step and seed are known.
        BaseLoop.__init__(self, runner, loader)
        self._max_iters, self._max_epochs, self._epoch, self._iter = int(max_iters), 1, 0, 0
        self.val_begin, self.val_interval, self.stop_training = val_begin, val_interval, False
        self.dynamic_milestones, self.dynamic_intervals = calc_dynamic_intervals(val_interval, dynamic_intervals)
        runner.visualizer.dataset_meta = loader.dataset.metainfo
        self._non_finite = 0  # losses in a row
        if isinstance(model, TeacherStudent):
            model.checkpoint_name = runner._load_from
            show_hooks_the_student(runner, model)
            if getattr(loader.dataset.streams.get('target'), 'translation', None):
                runner.register_hook(TranslationCheck())

    def run(self) -> Any:
        runner, sampler = self.runner, self.dataloader.sampler
        sampler.seed, sampler.start = runner.seed, self._iter
        if isinstance(model := unwrapped(runner), TeacherStudent):
            with seeded(runner.seed, 'prepare'):
                model.prepare(runner)
        runner.call_hook('before_train')
        runner.call_hook('before_train_epoch')
        batches = iter(self.dataloader)
        while self._iter < self._max_iters and not self.stop_training:
            runner.model.train()
            self.run_iter(next(batches))
            self._decide_current_val_interval()
            if (
                runner.val_loop is not None
                and self._iter >= self.val_begin
                and (self._iter % self.val_interval == 0 or self._iter == self._max_iters)
            ):
                runner.val_loop.run()
        del batches  # stops the workers
        runner.call_hook('after_train_epoch')
        runner.call_hook('after_train')
        return runner.model

    def run_iter(self, data_batch: dict) -> None:
        runner = self.runner
        key = runner.seed, 'model', self._iter, runner.rank
        seed_host(*key)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed(derive_seed(*key))
        runner.call_hook('before_train_iter', batch_idx=self._iter, data_batch=data_batch)
        model = unwrapped(runner)  # ours bypass the runner's DDP: their optimizer wrapper has its own
        stepper = model if isinstance(model, TeacherStudent) else runner.model
        outputs = stepper.train_step(data_batch, optim_wrapper=runner.optim_wrapper)
        if getattr(runner.optim_wrapper, 'grad_norm', None) is not None:
            outputs['grad_norm'] = runner.optim_wrapper.grad_norm
        # One transfer from the device for the whole log, once the step has been queued.
        values = torch.stack([value.detach().float() for value in outputs.values()]).cpu()
        outputs = dict(zip(outputs, values, strict=True))
        if self._goes_on(outputs):
            runner.call_hook('after_train_iter', batch_idx=self._iter, data_batch=data_batch, outputs=outputs)
        for history in runner.message_hub.log_scalars.values():
            history.max_length = max(HISTORY, runner.log_processor.window_size)
        self._iter += 1

    def _goes_on(self, outputs: dict[str, torch.Tensor]) -> bool:
        """Whether hooks may log, average and save after this iteration. Raises once the loss has stayed non-finite."""
        bad = {name: float(value) for name, value in outputs.items() if 'loss' in name and not math.isfinite(value)}
        self._non_finite = self._non_finite + 1 if on_any_rank(bool(bad)) else 0
        if not self._non_finite:
            return True
        terms = ', '.join(f'{name} is {value}' for name, value in bad.items() if name != 'loss' or len(bad) == 1)
        found = f'At iteration {self._iter + 1}, {terms or "the loss is not finite on another rank"}'
        last = self._iter + 1 == self._max_iters
        can_skip = isinstance(unwrapped(self.runner), TeacherStudent) or hasattr(
            self.runner.optim_wrapper, 'loss_scaler'
        )
        if self._non_finite >= (2 if last else PATIENCE) or not can_skip:
            raise FloatingPointError(
                f'{found}; that makes {self._non_finite} in a row. Training stops, and the last checkpoint is kept. '
                'Resume with a lower learning rate, with clip_grad, or without mixed precision.'
            )
        self.runner.logger.warning(f'{found}. The step is skipped.')
        if last:  # the last checkpoint must still be written
            outputs.update((name, torch.zeros(())) for name in bad)
        return last
