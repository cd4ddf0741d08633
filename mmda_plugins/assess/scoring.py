"""Scoring models on a labelled set, with the config's own evaluator."""

import copy
import importlib
import math
import numbers
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from mmengine.evaluator import Evaluator

from ..data.quiet import quiet
from ..data.walk import build_dataset, metainfo_of
from ..engine.provenance import image_digests
from .bootstrap import Judgement, Tally, Verdict, class_mean, judge
from .inference import infer
from .progress import progress

ROUNDING = 0.06  # in percent: mmdet reports three decimals


class Reading(NamedTuple):
    """One model's value of one score."""

    value: float
    classes: list[float] = []
    tally: Tally | None = None


class Evaluation(NamedTuple):
    """One model's results on a labelled set."""

    readings: dict[str, Reading]  # the main scores, by name
    evaluator: dict[str, float]  # everything that the evaluator returned


@dataclass(frozen=True)
class Score:
    """One of the config's main scores, before and after. In percent, unless the metric is not known to us."""

    name: str
    after: float
    before: float | None = None
    verdict: Verdict = 'not measured'
    interval: tuple[float, float] | None = None  # 95%, of after − before
    reason: str = ''  # why the verdict is 'cannot tell'
    classes: dict[str, list[float]] = field(default_factory=dict)  # ['before' or 'after'][class number]


@dataclass(frozen=True)
class SetScores:
    images: int
    left_out: int  # images that a model was trained on with their labels
    scores: list[Score]  # the main one first; none if no image was left, or the evaluator returned no number
    evaluator: dict[str, dict[str, float]] = field(default_factory=dict)  # ['before' or 'after'][the evaluator's key]

    @property
    def disputed(self) -> bool:
        """Whether one score is better and another worse, as boxes and masks may be."""
        return {'better', 'worse'} <= {score.verdict for score in self.scores}

    @property
    def verdict(self) -> Verdict:
        return 'not measured' if not self.scores else 'cannot tell' if self.disputed else self.scores[0].verdict


def _readings(metric: Any, values: dict[str, float], scope: str) -> dict[str, Reading]:
    """A metric's main scores. A tally is kept only if it has just given the metric's own number."""
    toolbox = importlib.import_module(f'..{scope.removeprefix("mm")}.tallies', __package__)
    readings = {}
    for tally in toolbox.tallies_of(metric):
        classes = tally.scores(np.ones((1, len(metric.results))))[0]
        ours = float(class_mean(classes))
        if values and tally.key not in values:
            continue
        # With no box predicted mmdet returns nothing, and with none labelled a placeholder.
        value = tally.scale * values[tally.key] if values and not math.isnan(ours) else ours
        if math.isnan(ours) or abs(value - ours) < ROUNDING:
            readings[tally.name] = Reading(value, classes.tolist(), tally)
        elif value >= 0:
            readings[tally.name] = Reading(value)
    if not readings and (keys := [key for key, value in values.items() if value != -1]):  # COCO's 'undefined'
        main = next((key for key in keys if key != 'aAcc'), keys[0])
        readings[main] = Reading(values[main])
    return readings


def _conclude(evaluator: Any, scope: str, image_ids: list) -> Evaluation:
    readings, everything = {}, {}
    for metric in evaluator.metrics:
        if hasattr(metric, 'img_ids'):  # or the objects of images that were left out would count as missed
            metric.img_ids = image_ids
        # Not `evaluate`, which would wait for the other ranks and then drop the results.
        computed = metric.compute_metrics(metric.results)
        values = {
            key: float(value)
            for key, value in computed.items()
            if isinstance(value, numbers.Real) or getattr(value, 'shape', None) == ()
        }
        everything.update({f'{metric.prefix}/{key}' if metric.prefix else key: value for key, value in values.items()})
        for name, reading in _readings(metric, values, scope).items():
            readings[f'{name} ({metric.prefix})' if name in readings else name] = reading
    return Evaluation(dict(sorted(readings.items(), key=lambda item: item[1].tally is None)), everything)


def evaluate(
    networks: Sequence[Any], dataset: Any, metrics: list[dict], scope: str, indices: Sequence[int] | None = None
) -> list[Evaluation]:
    """Each network's results on a built data set, or on those of its images that `indices` names."""
    metainfo, image_ids = metainfo_of(dataset), []
    with quiet():
        evaluators = [Evaluator(copy.deepcopy(metrics)) for _ in networks]
    for evaluator in evaluators:
        evaluator.dataset_meta = metainfo
    for index in progress(range(len(dataset)) if indices is None else indices, 'Scoring'):
        with quiet():
            data = dataset[index]
            image_ids.append(data['data_samples'].get('img_id'))
            for network, evaluator in zip(networks, evaluators, strict=True):
                evaluator.process([infer(network, data, scope, len(metainfo['classes']))], data)
    with quiet():
        return [_conclude(evaluator, scope, image_ids) for evaluator in evaluators]


def _score(name: str, after: Reading, before: Reading | None) -> Score:
    if before is None:
        return Score(name, after.value, classes=dict(after=after.classes) if after.classes else {})
    if before.tally is None or after.tally is None:
        reason = f'{name} cannot be split by image, so there is no interval, and the change may be chance.'
        return Score(name, after.value, before.value, *Judgement('cannot tell', None, reason))
    classes = dict(before=before.classes, after=after.classes)
    if math.isnan(after.value - before.value):
        reason = 'The labels hold nothing of these classes to score.'
        return Score(name, after.value, before.value, *Judgement('cannot tell', None, reason), classes)
    return Score(name, after.value, before.value, *judge(before.tally, after.tally), classes)


def unseen_indices(dataset: Any, trained_on: Collection[str]) -> list[int]:
    """The images of a built data set that have no digest among `trained_on`."""
    digests = image_digests(dataset) if trained_on else {}
    seen = {path for path, own in digests.items() if any(digest in trained_on for digest in own)}
    return [index for index in range(len(dataset)) if str(dataset.get_data_info(index)['img_path']) not in seen]


def score_set(
    networks: dict[str, Any],
    dataset: dict,
    metrics: list[dict],
    scope: str,
    trained_on: Collection[str] = (),
    max_images: int | None = None,
) -> SetScores:
    """Score networks['after'] and, if there is one, compare it with networks['before']."""
    built = build_dataset(copy.deepcopy(dataset))
    unseen = unseen_indices(built, trained_on)
    indices, left_out = unseen[:max_images], len(built) - len(unseen)
    if not indices:
        return SetScores(0, left_out, [])
    results = dict(zip(networks, evaluate(list(networks.values()), built, metrics, scope, indices), strict=True))
    before = results['before'].readings if 'before' in results else {}
    scores = [_score(name, reading, before.get(name)) for name, reading in results['after'].readings.items()]
    return SetScores(len(indices), left_out, scores, {when: result.evaluator for when, result in results.items()})
