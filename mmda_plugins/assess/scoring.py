"""Scoring models on a labelled set, with the config's own evaluator."""

import copy
import itertools
import math
import numbers
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from mmengine.dataset import BaseDataset
from mmengine.evaluator import BaseMetric, Evaluator
from mmengine.structures import BaseDataElement

from ..data.labels import IGNORE
from ..data.names import printable
from ..data.paths import short_names
from ..data.terminal import progress, quiet
from ..data.walk import build_dataset, metainfo_of
from ..data.workers import copies, prefetched
from ..engine.provenance import Learned, image_digests
from ..inputs.labelled import LabelledSet
from ..task import Tally, Task
from .bootstrap import Judgement, Verdict, class_mean, judge
from .inference import Predictor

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


def _results(
    predictor: Predictor, dataset: BaseDataset, indices: Sequence[int], tile: int | None, ignored: int
) -> Iterator[tuple[dict, dict[str, BaseDataElement]]]:
    """Each image's packed sample, and each network's result as metrics take it."""
    task, chosen, paths, unknowns = predictor.task, predictor.chosen, [], []
    for record in map(dataset.get_data_info, indices):
        paths.append(record['img_path'])
        unknowns.append(chosen.unknown(record.get('unlisted', ())))
    if tile:
        packed = prefetched(dataset.__getitem__, indices, ahead=1)
        found = predictor(paths, score_thr=0.0, tile=tile)
        for unknown, data, row in zip(unknowns, packed, found, strict=True):
            sample = data['data_samples']
            yield data, {name: task.for_scoring(sample, own, chosen, unknown, ignored) for name, own in row.items()}
        return
    packed, items = copies(prefetched(dataset.__getitem__, indices), 2)
    for unknown, data, inferred in zip(unknowns, packed, predictor.infer(items), strict=True):
        results = {name: own.result for name, own in inferred.items()}
        if unknown or not chosen.is_all:
            for name, result in results.items():
                results[name] = task.for_scoring(result, predictor.prediction(result, 0.0), chosen, unknown, ignored)
        yield data, results


def _evaluate_groups(
    predictor: Predictor,
    dataset: BaseDataset,
    metrics: list[dict],
    groups: Sequence[Collection[int]],
    tile: int | None = None,
) -> list[dict[str, Evaluation]]:
    """[group][network]. The groups of images may overlap, and each image is predicted once."""
    if not groups:
        return []
    metainfo, image_ids, indices = metainfo_of(dataset), {}, sorted(set().union(*groups))
    if not predictor.chosen.is_all:
        metainfo = dict(classes=tuple(predictor.chosen.names))
    with quiet():
        evaluators = [{name: Evaluator(copy.deepcopy(metrics)) for name in predictor.networks} for _ in groups]
        for evaluator in itertools.chain(*(row.values() for row in evaluators)):
            evaluator.dataset_meta = metainfo
        ignored = getattr(evaluator.metrics[0], 'ignore_index', IGNORE)
        scored = zip(indices, _results(predictor, dataset, indices, tile, ignored), strict=True)
        for index, (data, results) in progress(scored, 'Scoring', len(indices)):
            image_ids[index] = data['data_samples'].get('img_id')
            for group, row in zip(groups, evaluators, strict=True):
                if index in group:
                    for name, result in results.items():
                        row[name].process([result], data)
        return [
            {name: _conclude(one, predictor.task, [image_ids[n] for n in sorted(group)]) for name, one in row.items()}
            for group, row in zip(groups, evaluators, strict=True)
        ]


def evaluate(predictor: Predictor, dataset: BaseDataset, metrics: list[dict]) -> dict[str, Evaluation]:
    """Each network's results on a built data set."""
    return _evaluate_groups(predictor, dataset, metrics, [range(len(dataset))])[0]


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
    digests, learned = image_digests(dataset) if trained_on else {}, Learned(trained_on)
    seen = {path for path, own in digests.items() if learned.covers(own)}
    return [index for index in range(len(dataset)) if str(dataset.get_data_info(index)['img_path']) not in seen]


def score_set(
    predictor: Predictor, labelled: LabelledSet, trained_on: Collection[str] = (), max_images: int | None = None
) -> SetScores:
    """Score the network 'after' and, if there is one, compare it with 'before'.

    Images whose files' digests are among `trained_on` are left out. If the records name several labelled sets, each
    is also scored on its own.
    """
    built = build_dataset(copy.deepcopy(labelled.dataset))
    unseen, members = unseen_indices(built, trained_on), defaultdict(set)
    for index in range(len(built)):
        members[built.get_data_info(index).get('label_set', '')].add(index)
    scored = set(unseen[:max_images])
    sets = {}
    if len(members) > 1:
        sets = dict(zip(map(printable, short_names(list(members))), members.values(), strict=True))
    groups = [set(range(len(built))), *sets.values()]
    filled = [group & scored for group in groups if group & scored]
    rows = iter(_evaluate_groups(predictor, built, labelled.metrics, filled, labelled.tile))
    results = []
    for group in groups:
        evaluations = next(rows) if group & scored else {}
        results.append(_set_scores(evaluations, len(group & scored), len(group.difference(unseen))))
    return replace(results[0], label_sets=dict(zip(sets, results[1:], strict=True)))
