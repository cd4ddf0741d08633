"""The training loop."""

import math
import shlex
from typing import Any

import torch
from mmengine.dist import get_dist_info
from mmengine.registry import LOOPS
from mmengine.runner import IterBasedTrainLoop
from mmengine.runner.base_loop import BaseLoop
from mmengine.runner.utils import calc_dynamic_intervals
from torch.utils.data import DataLoader

from ..data.checks import check_dataset
from ..data.sampling import StepSampler
from ..data.seeding import derive_seed, seed_host
from ..data.streams import as_streams, collate_source, collate_streams, has_streams
from ..data.walk import build_dataset
from ..errors import InputError
from .checkpoint_hook import settle_resume
from .mean_teacher import MeanTeacher
from .model import TeacherStudent, unwrapped
from .optim import build_student_optim
from .sharding import main_rank_first

HISTORY = 1000  # values kept of each logged scalar; mmengine would keep, copy and save a million


@LOOPS.register_module()
class AdaptationLoop(IterBasedTrainLoop):
    """An iteration-based loop that checks the data first, and whose every step depends on (seed, step, rank) alone.

    It draws and collates batches itself, so `sampler`, `batch_sampler` and `collate_fn` of `train_dataloader` are not
    used. It trains stock models on stock data sets too. The arguments are `IterBasedTrainLoop`'s.
    """

    def __init__(
        self,
        runner: Any,
        dataloader: dict,
        max_iters: int,
        val_begin: int = 1,
        val_interval: int = 1000,
        dynamic_intervals: list[tuple[int, int]] | None = None,
    ) -> None:
        model = unwrapped(runner)
        if isinstance(model, TeacherStudent):
            if not any(isinstance(hook, MeanTeacher) for hook in runner.hooks):
                raise InputError("The teacher would never learn: add dict(type='MeanTeacher') to custom_hooks.")
            if isinstance(runner.optim_wrapper, dict):
                runner.optim_wrapper = build_student_optim(model, runner.optim_wrapper)
        settle_resume(runner)
        with main_rank_first():
            loader = self._build_loader(runner, dict(dataloader))
        # IterBasedTrainLoop's own __init__ would start the workers before a resumed step and seed are known.
        BaseLoop.__init__(self, runner, loader)
        self._max_iters, self._max_epochs, self._epoch, self._iter = int(max_iters), 1, 0, 0
        self.val_begin, self.val_interval, self.stop_training = val_begin, val_interval, False
        self.dynamic_milestones, self.dynamic_intervals = calc_dynamic_intervals(val_interval, dynamic_intervals)
        runner.visualizer.dataset_meta = loader.dataset.metainfo
        if isinstance(model, TeacherStudent):
            model.checkpoint_name = runner._load_from
            model.meet(loader.dataset)

    @staticmethod
    def _build_loader(runner: Any, options: dict) -> DataLoader:
        with_streams = has_streams(options['dataset'])
        dataset = as_streams(options.pop('dataset'))
        dataset.check(shlex.quote(runner.cfg.filename or 'CONFIG'))
        if isinstance(runner._val_dataloader, dict):
            check_dataset(build_dataset(runner._val_dataloader['dataset']), 'validation')
        for unused in ('sampler', 'batch_sampler', 'collate_fn', 'worker_init_fn', 'persistent_workers'):
            options.pop(unused, None)
        return DataLoader(
            dataset,
            sampler=StepSampler(options.get('batch_size', 1), *get_dist_info()),
            collate_fn=collate_streams if with_streams else collate_source,
            **options,
        )

    def run(self) -> Any:
        runner, sampler = self.runner, self.dataloader.sampler
        runner.call_hook('before_train')
        runner.call_hook('before_train_epoch')
        sampler.seed, sampler.start = runner.seed, self._iter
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

    def run_iter(self, data_batch: Any) -> None:
        runner = self.runner
        key = runner.seed, 'model', self._iter, runner.rank
        seed_host(*key)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed(derive_seed(*key))
        runner.call_hook('before_train_iter', batch_idx=self._iter, data_batch=data_batch)
        outputs = runner.model.train_step(data_batch, optim_wrapper=runner.optim_wrapper)
        if getattr(runner.optim_wrapper, 'grad_norm', None) is not None:
            outputs['grad_norm'] = runner.optim_wrapper.grad_norm
        # One transfer from the device for the whole log, once the step has been queued.
        values = torch.stack([value.detach().float() for value in outputs.values()]).tolist()
        outputs = dict(zip(outputs, values, strict=True))
        if bad := [name for name, value in outputs.items() if 'loss' in name and not math.isfinite(value)]:
            terms = ', '.join(f'{name} is {outputs[name]}' for name in bad if name != 'loss' or len(bad) == 1)
            raise FloatingPointError(
                f'At iteration {self._iter + 1}, {terms}. Training stops before anything is '
                'averaged or saved; a lower learning rate or clip_grad usually helps.'
            )
        runner.call_hook('after_train_iter', batch_idx=self._iter, data_batch=data_batch, outputs=outputs)
        for history in runner.message_hub.log_scalars.values():
            history.max_length = max(HISTORY, runner.log_processor.window_size)
        self._iter += 1
