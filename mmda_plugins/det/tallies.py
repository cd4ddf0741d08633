"""Each image's share in a detector's AP, so that any resample of the images can be scored without matching again."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from mmdet.evaluation import CocoMetric, VOCMetric
from mmdet.evaluation.functional.mean_ap import get_cls_results, tpfp_default
from mmengine.evaluator import BaseMetric
from mmengine.fileio import load
from scipy.sparse import csr_matrix

from .readers.matching import EVERY_BOX, SparseCocoEval

AT_ONCE = 2_000_000  # labelled objects, over the resamples that are scored together
COCO_DETECTIONS = 100  # of a class in an image: pycocotools' mAP counts no more
COCO_ITEMS = dict(mAP=None, mAP_50=0.5, mAP_75=0.75)  # the one IoU threshold that each keeps


class Matches(NamedTuple):
    """One class's D detections in N images, best first, at T IoU thresholds. Ignored ones are not true or false."""

    image: np.ndarray  # (D,)
    true: np.ndarray  # (T, D)
    false: np.ndarray  # (T, D)
    objects: np.ndarray  # (N,) the labelled objects in each image


def ranked(rows: Sequence[tuple[int, Any, Any, Any]], objects: np.ndarray, thresholds: int) -> Matches:
    """From an (image, scores, true, false) row for each image."""
    nothing = np.zeros((thresholds, 0), bool)
    images, scores, true, false = zip((0, [], nothing, nothing), *rows, strict=True)
    order = np.argsort(-np.concatenate(scores), kind='stable')
    image = np.repeat(images, [len(part) for part in scores])
    return Matches(image[order], np.hstack(true)[:, order], np.hstack(false)[:, order], objects)


def average_precision(matches: Matches, weights: np.ndarray, recall_points: np.ndarray | None) -> np.ndarray:
    """AP (B,) when image n counts weights[b, n] times, averaged over the IoU thresholds; NaN with no labelled object.

    AP = Σ_j (r_j − r_{j−1}) · max_{i ≥ j} precision_i over the true detections j, where r is the recall or, with
    `recall_points`, the share of those points that it has reached.
    """
    objects, total = weights @ matches.objects, np.zeros(len(weights))
    drawn, by_image = weights.any(0)[matches.image], np.ascontiguousarray(weights.T, np.float32)  # (N, B)
    if recall_points is not None:  # the points that each number of hits reaches, for each number of objects that occurs
        sizes, size = np.unique(objects.clip(min=1), return_inverse=True)
        recalls = np.arange(sizes[-1] + 1) / sizes[:, None]
        reached = (np.searchsorted(recall_points, recalls, side='right') / len(recall_points)).astype(np.float32)
    for true, false in zip(matches.true & drawn, matches.false & drawn, strict=True):
        if not (count := int(true.sum())):
            continue
        # Row j counts, by image, the false detections that rank between the true ones j − 1 and j.
        places = true.cumsum()[false], matches.image[false]
        gaps = csr_matrix((np.ones(false.sum(), np.float32), places), (count + 1, len(by_image)))
        hits, misses = by_image[matches.image[true]].cumsum(0), (gaps @ by_image)[:count].cumsum(0)  # (count, B)
        precision = np.maximum.accumulate((hits / np.maximum(hits + misses, 1))[::-1])[::-1]
        recall = hits / objects.clip(min=1) if recall_points is None else reached[size, hits.astype(np.intp)]
        total += recall[0] * precision[0] + ((recall[1:] - recall[:-1]) * precision[1:]).sum(0)
    return np.where(objects > 0, total / len(matches.true), np.nan)


@dataclass(frozen=True)
class MatchTally:
    name: str
    key: str
    classes: list[Matches]
    recall_points: np.ndarray | None
    scale: float = 100.0

    def scores(self, weights: np.ndarray) -> np.ndarray:
        columns = []
        for one in self.classes:
            batches = np.array_split(weights, min(int((weights @ one.objects).sum()) // AT_ONCE + 1, len(weights)))
            columns.append(np.concatenate([average_precision(one, batch, self.recall_points) for batch in batches]))
        return 100 * np.stack(columns, 1)

    def outcomes(self) -> np.ndarray:
        return np.stack(
            [
                np.bincount(one.image, flags.sum(0), len(one.objects))
                for one in self.classes
                for flags in (one.true, one.false)
            ],
            1,
        )


def _coco_tally(metric: BaseMetric, kind: str, item: str) -> MatchTally:
    predictions = [prediction for _, prediction in metric.results]
    with tempfile.TemporaryDirectory() as folder:
        found = load(metric.results2json(predictions, f'{folder}/results')[kind])
    truth = metric._coco_api
    evaluation = SparseCocoEval(truth, truth.loadRes(found) if found else type(truth)(), kind)
    settings, thresholds = evaluation.params, np.atleast_1d(metric.iou_thrs)
    settings.catIds, settings.imgIds = metric.cat_ids, metric.img_ids
    settings.iouThrs = thresholds if COCO_ITEMS[item] is None else np.array([COCO_ITEMS[item]])
    settings.maxDets = [EVERY_BOX if metric.proposal_nums[-1] == EVERY_BOX else COCO_DETECTIONS]
    settings.areaRng = settings.areaRng[:1]
    evaluation.evaluate()
    index = {prediction['img_id']: number for number, prediction in enumerate(predictions)}
    rows: dict[int, list] = {category: [] for category in metric.cat_ids}
    objects = {category: np.zeros(len(predictions)) for category in metric.cat_ids}
    for entry in filter(None, evaluation.evalImgs):
        image, matched, counted = index[entry['image_id']], entry['dtMatches'] > 0, ~entry['dtIgnore'].astype(bool)
        rows[entry['category_id']].append((image, entry['dtScores'], matched & counted, ~matched & counted))
        objects[entry['category_id']][image] = np.sum(entry['gtIgnore'] == 0)
    family = 'COCO mask' if kind == 'segm' else 'COCO'
    name = f'{family} {item.replace("mAP_", "AP")}'
    classes = [ranked(rows[category], objects[category], len(settings.iouThrs)) for category in metric.cat_ids]
    return MatchTally(name, f'{kind}_{item}', classes, settings.recThrs)


def _voc_tally(metric: BaseMetric) -> MatchTally:
    truths, predictions = zip(*metric.results, strict=True)
    classes = []
    for label in range(len(predictions[0])):
        found, labelled, ignored = get_cls_results(predictions, truths, label)
        rows = []
        for image, boxes in enumerate(zip(found, labelled, ignored, strict=True)):
            flags = np.array([tpfp_default(*boxes, iou, use_legacy_coordinate=True) for iou in metric.iou_thrs], bool)
            rows.append((image, boxes[0][:, 4], flags[:, 0, 0], flags[:, 1, 0]))
        classes.append(ranked(rows, np.array([len(boxes) for boxes in labelled]), len(metric.iou_thrs)))
    name = f'VOC AP{round(100 * metric.iou_thrs[0])}' if len(metric.iou_thrs) == 1 else 'VOC mAP'
    return MatchTally(name, 'mAP', classes, np.arange(0, 1.001, 0.1) if metric.eval_mode == '11points' else None)


def tallies_of(metric: BaseMetric) -> list[MatchTally]:
    """A tally for each main score of a metric that has just been computed; none for a metric of another kind."""
    if isinstance(metric, VOCMetric) and metric.metric == 'mAP' and not metric.scale_ranges:
        return [_voc_tally(metric)]
    # LVIS's and the occlusion metrics derive from CocoMetric without its ground truth.
    if isinstance(metric, CocoMetric) and getattr(metric, '_coco_api', None) is not None:
        item = (metric.metric_items or ['mAP'])[0]
        return [
            _coco_tally(metric, kind, item)
            for kind in metric.metrics
            if kind in ('bbox', 'segm') and item in COCO_ITEMS
        ]
    return []
