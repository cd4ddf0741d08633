"""Watching self-training without target labels, and stepping back when it goes wrong."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dist import broadcast_object_list, is_main_process
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from ..data.atomic import write_atomic
from ..data.migrate import migrated_reading
from .model import unwrapped
from .probe import probe_views, watching

IMAGES = 16
FEWEST_LABELS = 0.25  # an image, at first; a stray box or two say nothing of vanishing or of drift


@dataclass
class HealthReading:
    """The state of the pseudo-labels on the probe images after `step` iterations."""

    step: int
    counts: list[float]  # by class, per image
    agreement: float
    trust: float = 1.0
    alarm: str = ''
    evidence: list[float] = field(default_factory=list)  # summed scores by class, per image

    @property
    def shares(self) -> np.ndarray:
        return np.array(self.counts) / max(sum(self.counts), 1e-9)


def diagnose(
    start: HealthReading,
    now: HealthReading,
    source_shares: np.ndarray,
    classes: list[str],
    vanish: float = 0.5,
    fade: float = 0.5,
    swallow: float = 0.15,
    squeeze: float = 0.4,
    drift: float = 0.6,
) -> str:
    """What has gone wrong since `start`, in words, or '' if nothing has. The limits are `HealthGuard`'s."""
    enough = sum(start.counts) >= FEWEST_LABELS
    if enough and sum(now.counts) < vanish * sum(start.counts):
        return f'pseudo-labels are vanishing ({sum(start.counts):.1f} an image, now {sum(now.counts):.1f})'
    usual = np.maximum(start.shares, source_shares)
    limits = usual + swallow
    # The commonest class is often the background, and it rightly grows as false positives go.
    commonest = source_shares.argmax()
    limits[commonest] = 1 - squeeze * (1 - usual[commonest])
    excess = now.shares - limits
    worst = int(excess.argmax())
    # A class that comes to be found beside the others, and not in their place, is what adapting is for.
    others_before, others_now = (sum(reading.counts) - reading.counts[worst] for reading in (start, now))
    if excess[worst] > 1e-9 and others_now < others_before:
        return (
            f'{classes[worst]} is swallowing other classes ({start.shares[worst]:.0%} of the pseudo-labels, now '
            f'{now.shares[worst]:.0%})'
        )
    for label, (before, after) in enumerate(zip(start.evidence, now.evidence, strict=False)):
        plain_to_see = before >= max(0.2, 0.01 * sum(start.evidence))  # more than a stray box or patch
        if plain_to_see and after < min(fade * before, source_shares[label] * sum(now.evidence) / 2):
            return f'{classes[label]} is fading (its scores added up to {before:.2f} an image, now {after:.2f})'
    if enough and now.agreement < drift * start.agreement:
        return f'teacher and student are drifting apart (agreement {start.agreement:.0%}, now {now.agreement:.0%})'
    return ''


@HOOKS.register_module()
class HealthGuard(Hook):
    """Compares the pseudo-labels on fixed target images with those at the end of the burn-in.

    On an alarm both networks go back to the teacher of that moment, and pseudo-labels count half as much. After
    `strikes` alarms they no longer count, and the run ends on labelled images alone. The readings are logged, and
    written to `health.json` in the work folder.

    Args:
        interval: iterations between readings. The last iteration is always read.
        images: how many target images to read.
        vanish: alarm when the pseudo-labels fall under this share of their first number.
        fade: alarm when a class's summed scores fall under this share of their first sum, and under half of what
            the class's share of the source would give.
        swallow: alarm when a class's share exceeds both its first share and its source share by this much.
        squeeze: for the source's commonest class, alarm instead when it leaves the others under this part of theirs.
        drift: alarm when the agreement of teacher and student falls under this share of its first value.
        strikes: alarms after which pseudo-labels are given up.
        act: False only logs the alarms.
    """

    def __init__(
        self,
        interval: int = 500,
        images: int = IMAGES,
        vanish: float = 0.5,
        fade: float = 0.5,
        swallow: float = 0.15,
        squeeze: float = 0.4,
        drift: float = 0.6,
        strikes: int = 2,
        act: bool = True,
    ) -> None:
        self.interval, self.images, self.strikes, self.act = interval, images, strikes, act
        self.limits = dict(vanish=vanish, fade=fade, swallow=swallow, squeeze=squeeze, drift=drift)
        self.readings: list[HealthReading] = []
        self.fallback: dict[str, torch.Tensor] = {}

    def _record(self) -> dict[str, Any]:
        return dict(readings=[asdict(one) for one in self.readings])

    def before_save_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        checkpoint['health'] = dict(self._record(), fallback=self.fallback)

    def after_load_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        if runner._resume and 'health' in checkpoint:
            self.readings = [HealthReading(**migrated_reading(reading)) for reading in checkpoint['health']['readings']]
            self.fallback = {key: value.cpu() for key, value in checkpoint['health']['fallback'].items()}

    def before_train(self, runner: Any) -> None:
        if not self.readings and not unwrapped(runner).target_weight.in_burn_in:
            self._watch(runner, self._read(runner, runner.iter))

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        since = runner.iter + 1 - unwrapped(runner).target_weight.burn_in
        if since >= 0 and (since % self.interval == 0 or self.is_last_train_iter(runner)):
            self._watch(runner, self._read(runner, runner.iter + 1))

    def _read(self, runner: Any, step: int) -> HealthReading:
        model = unwrapped(runner)
        with watching(model):
            stats = [model.pseudo_label_stats(weak) for weak in probe_views(runner, self.images)]
        counts, evidence, (shared, total) = (
            torch.stack(parts).cpu().double().mean(0).tolist() for parts in zip(*stats, strict=True)
        )
        agreement = shared / total if total else 1.0
        return HealthReading(step, counts, agreement, model.target_weight.trust, '', evidence)

    def _watch(self, runner: Any, reading: HealthReading) -> None:
        model = unwrapped(runner)
        classes, weight = model.class_names, model.target_weight
        source_shares = (model.source_counts / model.source_counts.sum().clamp(min=1)).cpu().numpy()
        if not source_shares.any():  # there are no labels to go by
            source_shares = (self.readings or [reading])[0].shares
        if self.readings and weight.trust and model.labeller.label_weight:
            reading.alarm = diagnose(self.readings[0], reading, source_shares, classes, **self.limits)
        verdict = [reading]
        broadcast_object_list(verdict)  # every rank acts on rank 0's
        reading = verdict[0]
        if not self.readings:
            self.fallback = {key: value.to('cpu', copy=True) for key, value in model.teacher.state_dict().items()}
        elif reading.alarm and not self.act:
            runner.logger.warning(f'Health: {reading.alarm}.')
        elif reading.alarm:
            alarms = 1 + sum(bool(earlier.alarm) for earlier in self.readings)
            weight.lower_trust(give_up=alarms >= self.strikes)
            reading.trust = weight.trust
            model.teacher.load_state_dict(self.fallback, strict=False)
            model.student.load_state_dict(self.fallback, strict=False)  # DDQ gives layers a second name as it trains
            runner.logger.warning(
                f'Health: {reading.alarm}. Back to the weights of iteration {self.readings[0].step}; '
                f'pseudo-labels now count {weight.trust:.0%}.'
            )
        self.readings.append(reading)
        runner.message_hub.update_scalar('train/health.agreement', reading.agreement)
        if is_main_process():
            record = dict(self._record(), classes=classes, source_shares=source_shares.tolist())
            write_atomic(Path(runner.work_dir) / 'health.json', json.dumps(record))
