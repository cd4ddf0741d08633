"""COCO's evaluation for images with thousands of objects."""

from typing import Any

import numpy as np
from mmdet.datasets.api_wrappers import COCOeval

EVERY_BOX = 10**7


def match(ious: np.ndarray, ignored: np.ndarray, crowd: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """(T, D): the object that each detection is matched with at each threshold, or -1.

    Detections come best first. Each takes the free object that it overlaps most, and an ignored one only if there is no
    other. A crowd stays free.
    """
    matched, limits = np.full((len(thresholds), len(ious)), -1), np.minimum(thresholds, 1 - 1e-10).tolist()
    taken: list[set[int]] = [set() for _ in limits]
    for row in np.flatnonzero((ious >= min(limits)).any(1)).tolist():
        near = np.flatnonzero(ious[row] >= min(limits)).tolist()
        ranked = sorted(((not ignored[column], float(ious[row, column]), column) for column in near), reverse=True)
        for level, limit in enumerate(limits):
            column = next((column for _, iou, column in ranked if iou >= limit and column not in taken[level]), -1)
            matched[level, row] = column
            if column >= 0 and not crowd[column]:
                taken[level].add(column)
    return matched


class SparseCocoEval(COCOeval):
    """pycocotools' own results, without its loop over every pair of a detection and an object.

    If the last of `params.maxDets` is `EVERY_BOX`, the mAP counts all of an image's boxes, and not its best 100.
    """

    def evaluateImg(self, image: Any, category: Any, areas: list[float], most: int) -> dict | None:
        if not self.params.useCats:
            return super().evaluateImg(image, category, areas, most)
        objects, found = self._gts[image, category], sorted(self._dts[image, category], key=lambda box: -box['score'])
        if not objects and not found:
            return None
        found, thresholds = found[:most], np.asarray(self.params.iouThrs)
        ignored = np.array([bool(one['ignore']) or not areas[0] <= one['area'] <= areas[1] for one in objects], bool)
        ious = np.reshape(self.ious[image, category], (-1, len(objects)))[: len(found)] if objects and found else None
        if ious is None:
            matched = np.full((len(thresholds), len(found)), -1)
        else:
            matched = match(ious, ignored, np.array([bool(one['iscrowd']) for one in objects]), thresholds)
        is_outside = np.array([not areas[0] <= box['area'] <= areas[1] for box in found], bool)
        matches = np.array([*(one['id'] for one in objects), 0])[matched]  # as there, an id of 0 counts as no match
        return dict(
            image_id=image,
            category_id=category,
            dtMatches=matches,
            dtScores=[box['score'] for box in found],
            gtIgnore=ignored.astype(int),
            dtIgnore=np.append(ignored, False)[matched] | ((matches == 0) & is_outside),
        )

    def summarize(self) -> None:
        super().summarize()
        if self.params.maxDets[-1] == EVERY_BOX:
            precision = self.eval['precision'][:, :, :, 0, -1]
            self.stats[0] = precision[precision > -1].mean() if (precision > -1).any() else -1
