"""What the child processes of the tests do."""

import os
import resource
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import torch
from mmengine.dist import get_rank
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from mmda_plugins.engine import deadline, ranks
from mmda_plugins.engine.attributes import replaced
from mmda_plugins.engine.launch import build_runner, launched, train
from support.tiny import CONFIGS, mmda


def command(*words):
    sys.exit(mmda(*words))


def _changes_files(event, args):
    if event == 'open':
        return isinstance(args[0], str) and bool(args[2] & (os.O_WRONLY | os.O_RDWR))
    return event in ('os.rename', 'os.remove')


def command_killed_at(point, *words):
    """Run `mmda`, and die as by `kill -9` just before the file operation number `point` under out/.

    With `point` 0, leave the number of such operations in the file `operations`.
    """
    out, count = os.path.abspath('out'), 0

    def audit(event, args):
        nonlocal count
        if _changes_files(event, args) and os.path.abspath(args[0]).startswith(out):
            count += 1
            if count == point:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(audit)
    status = mmda(*words)
    Path('operations').write_text(str(count))
    sys.exit(status)


def command_with_room_for(size, *words):
    """Run `mmda` on a disk that is full for any file past `size` bytes: the write stops part-way, with an error."""
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    command(*words)


def command_noting_writes(*words):
    renamed = []
    sys.addaudithook(lambda event, args: renamed.append(str(args[1])) if event == 'os.rename' else None)
    assert mmda(*words, '--launcher', 'pytorch', rehearse=True) == 0
    Path(f'written{os.environ["RANK"]}').write_text('\n'.join(renamed))


@HOOKS.register_module()
class NoteImages(Hook):
    """Records what a rank draws. With `starve`, rank 1 gets no pseudo-labels."""

    def __init__(self, starve=False):
        self.starve, self.seen, self.pseudo_boxes = starve, [], []

    def before_train(self, runner):
        if self.starve and get_rank() == 1:
            runner.model.module.labeller.threshold = 0.999

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        self.seen += [
            (stream, sample.img_path)
            for stream in ('source', 'target')
            for sample in data_batch[stream]['data_samples']
        ]
        self.pseudo_boxes.append(outputs.get('pseudo_boxes'))

    def after_train(self, runner):
        torch.save(
            dict(seen=self.seen, pseudo_boxes=self.pseudo_boxes, weights=runner.model.module.state_dict()),
            f'rank{get_rank()}.pt',
        )


def train_as_rank(task, steps, options, hooks):
    with launched('pytorch'):
        config = CONFIGS[task](steps, options)
        config.custom_hooks += hooks
        train(config, 'run', 'pytorch')


@HOOKS.register_module()
class PoisonRank1(Hook):
    def before_train_iter(self, runner, batch_idx, data_batch=None):
        if get_rank() == 1:
            data_batch['source']['inputs'][0] = data_batch['source']['inputs'][0] * float('nan')


def diverge_on_rank_1():
    try:
        train_as_rank('seg', 2, {}, [dict(type='PoisonRank1')])
    except FloatingPointError as error:
        Path(f'error{os.environ["RANK"]}').write_text(str(error))


def run_late_on_rank_1():
    with launched('pytorch'):
        times = iter([0, 1, 99 if get_rank() else 2, 3, 4, 5])
        with replaced(deadline, time=SimpleNamespace(monotonic=lambda: next(times))):
            train(CONFIGS['seg'](6), 'run', 'pytorch', [deadline.Deadline(100, deadline.Pace(1, 10))])


class Upset(Hook):
    """Notes the iterations that are averaged by hand. It may spoil one on rank 1, or freeze the backbone from one."""

    def __init__(self, poison=None, freeze=None):
        self.by_hand, self.poison, self.freeze = [], poison, freeze

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        self.iteration = runner.iter
        if runner.iter == self.poison and get_rank() == 1:
            data_batch['source']['inputs'][0] = data_batch['source']['inputs'][0] * float('nan')
        if runner.iter == self.freeze:
            runner.model.module.student.backbone.layer1.requires_grad_(False)

    def average(self, weights, real=ranks.average_gradients):
        self.by_hand.append(self.iteration)
        real(weights)


def train_both_ways(task, steps, options, upset):
    """With DDP where it can be used, and then all by hand."""
    with launched('pytorch'):
        for way, suits in dict(ddp=ranks.suits_ddp, hand=lambda loss: False).items():
            config, hook = CONFIGS[task](steps, options), Upset(**upset)
            config.randomness = dict(seed=0)
            runner = build_runner(config, way, 'pytorch')
            runner.register_hook(hook)
            if task == 'det':
                runner.register_hook(NoteImages(starve=True))
            with replaced(ranks, suits_ddp=suits, average_gradients=hook.average):
                weights = runner.train().module.student.state_dict()
            torch.save(dict(weights=weights, by_hand=hook.by_hand), f'{way}{get_rank()}.pt')
