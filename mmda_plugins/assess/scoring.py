"""Scoring models on a labelled set, with the config's own evaluator."""

import copy
import itertools
import math
import numbers
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from mmengine.dataset import BaseDataset
from mmengine.evaluator import BaseMetric, Evaluator
from mmengine.model import BaseModel

from ..data.names import printable
from ..data.paths import short_names
from ..data.terminal import progress, quiet
from ..data.walk import build_dataset, metainfo_of
from ..engine.provenance import image_digests
from ..task import Tally, Task
from .bootstrap import Judgement, Verdict, class_mean, judge

ROUNDING = 0.06  # in percent: mmdet reports three decimals


class MetricValue(NamedTuple):
    """One model's value of one score."""

    value: float
    classes: list[float] = []
    tally: Tally | None = None


class Evaluation(NamedTuple):
    """One model's results on a labelled set."""

    readings: dict[str, MetricValue]  # the main scores, by name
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
    label_sets: dict[str, 'SetScores'] = field(default_factory=dict)  # each on its own, if there are several

    @property
    def verdicts(self) -> set[Verdict]:
        """Those of every score, on all the images and on each labelled set."""
        return {score.verdict for scored in (self, *self.label_sets.values()) for score in scored.scores}

    @property
    def disputed(self) -> bool:
        """Whether there is both a gain and a loss: on two cameras, say, or for boxes and masks."""
        return {'better', 'worse'} <= self.verdicts

    @property
    def verdict(self) -> Verdict:
        if not self.scores:
            return 'not measured'
        return 'cannot tell' if self.disputed else self.scores[0].verdict


def _readings(metric: BaseMetric, values: dict[str, float], task: Task) -> dict[str, MetricValue]:
    """A metric's main scores. A tally is kept only if it has just given the metric's own number."""
    readings = {}
    for tally in task.tallies(metric):
        classes = tally.scores(np.ones((1, len(metric.results))))[0]
        ours = float(class_mean(classes))
        if values and tally.key not in values:
            continue
        # With no box predicted mmdet returns nothing, and with none labelled a placeholder.
        value = tally.scale * values[tally.key] if values and not math.isnan(ours) else ours
        if math.isnan(ours) or abs(value - ours) < ROUNDING:
            readings[tally.name] = MetricValue(value, classes.tolist(), tally)
        elif value >= 0:
            readings[tally.name] = MetricValue(value)
    if not readings and (keys := [key for key, value in values.items() if value != -1]):  # COCO's 'undefined'
        main = next((key for key in keys if key != 'aAcc'), keys[0])
        readings[main] = MetricValue(values[main])
    return readings


def _conclude(evaluator: Evaluator, task: Task, image_ids: list) -> Evaluation:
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
        for name, reading in _readings(metric, values, task).items():
            readings[f'{name} ({metric.prefix})' if name in readings else name] = reading
    return Evaluation(dict(sorted(readings.items(), key=lambda item: item[1].tally is None)), everything)


def _evaluate_groups(
    networks: Sequence[BaseModel],
    dataset: BaseDataset,
    metrics: list[dict],
    task: Task,
    groups: Sequence[Collection[int]],
) -> list[list[Evaluation]]:
    """[group][network]. The groups of images may overlap, and each image is predicted once."""
    metainfo, image_ids = metainfo_of(dataset), {}
    with quiet():
        evaluators = [[Evaluator(copy.deepcopy(metrics)) for _ in networks] for _ in groups]
    for evaluator in itertools.chain(*evaluators):
        evaluator.dataset_meta = metainfo
    for index in progress(sorted(set().union(*groups)), 'Scoring'):
        with quiet():
            data, unlisted = dataset[index], dataset.get_data_info(index).get('unlisted')
            image_ids[index] = data['data_samples'].get('img_id')
            for number, network in enumerate(networks):
                result = task.infer(network, data, len(metainfo['classes']))
                if unlisted:
                    task.leave_out(result, unlisted, evaluators[0][number].metrics[0])
                for group, row in zip(groups, evaluators, strict=True):
                    if index in group:
                        row[number].process([result], data)
    with quiet():
        return [
            [_conclude(evaluator, task, [image_ids[index] for index in sorted(group)]) for evaluator in row]
            for group, row in zip(groups, evaluators, strict=True)
        ]


def evaluate(networks: Sequence[BaseModel], dataset: BaseDataset, metrics: list[dict], task: Task) -> list[Evaluation]:
    """Each network's results on a built data set."""
    return _evaluate_groups(networks, dataset, metrics, task, [range(len(dataset))])[0]


def _score(name: str, after: MetricValue, before: MetricValue | None) -> Score:
    if before is None:
        return Score(name, after.value, classes=dict(after=after.classes) if after.classes else {})
    if before.tally is None or after.tally is None:
        reason = (
            f'{name} cannot be split by image, so the change may be chance. A verdict takes IoUMetric, CocoMetric or '
            "VOCMetric in the config's val_evaluator."
        )
        return Score(name, after.value, before.value, *Judgement('cannot tell', None, reason))
    classes = dict(before=before.classes, after=after.classes)
    if math.isnan(after.value - before.value):
        reason = 'The labels hold nothing of these classes to score.'
        return Score(name, after.value, before.value, *Judgement('cannot tell', None, reason), classes)
    return Score(name, after.value, before.value, *judge(before.tally, after.tally), classes)


def _set_scores(results: dict[str, Evaluation], images: int, left_out: int) -> SetScores:
    if not results:
        return SetScores(0, left_out, [])
    before = results['before'].readings if 'before' in results else {}
    scores = [_score(name, value, before.get(name)) for name, value in results['after'].readings.items()]
    return SetScores(images, left_out, scores, {when: result.evaluator for when, result in results.items()})


def unseen_indices(dataset: BaseDataset, trained_on: Collection[str]) -> list[int]:
    """The images of a built data set that have no digest among `trained_on`."""
    digests = image_digests(dataset) if trained_on else {}
    seen = {path for path, own in digests.items() if any(digest in trained_on for digest in own)}
    return [index for index in range(len(dataset)) if str(dataset.get_data_info(index)['img_path']) not in seen]


def score_set(
    networks: dict[str, BaseModel],
    dataset: dict,
    metrics: list[dict],
    task: Task,
    trained_on: Collection[str] = (),
    max_images: int | None = None,
) -> SetScores:
    """Score networks['after'] and, if there is one, compare it with networks['before'].

    Images whose files' digests are among `trained_on` are left out. If the records name several labelled sets, each
    is also scored on its own.
    """
    built = build_dataset(copy.deepcopy(dataset))
    unseen, members = unseen_indices(built, trained_on), defaultdict(set)
    for index in range(len(built)):
        members[built.get_data_info(index).get('label_set', '')].add(index)
    scored = set(unseen[:max_images])
    sets = {}
    if len(members) > 1:
        sets = dict(zip(map(printable, short_names(list(members))), members.values(), strict=True))
    groups = [set(range(len(built))), *sets.values()]
    filled = [group & scored for group in groups if group & scored]
    rows = iter(_evaluate_groups(list(networks.values()), built, metrics, task, filled))
    results = []
    for group in groups:
        evaluations = dict(zip(networks, next(rows), strict=True)) if group & scored else {}
        results.append(_set_scores(evaluations, len(group & scored), len(group.difference(unseen))))
    return replace(results[0], label_sets=dict(zip(sets, results[1:], strict=True)))
