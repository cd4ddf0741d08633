"""Joining the predictions on overlapping tiles into one for the whole image."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..data.tiles import Window
from .patches import union
from .predictions import SAME_OBJECT, Boxes, LabelMap, Prediction, Size, box_iou

EDGE = 0.02  # of a tile's side: a box that ends this near a seam may be of an object that goes on beyond it


def _owned_starts(spans: Iterable[tuple[int, int]]) -> dict[int, int]:
    """By each tile's start along one axis, the middle of its overlap with the tile before."""
    ordered = sorted(set(spans))
    return {0: 0, **{start: (start + end) // 2 for (_, end), (start, _) in itertools.pairwise(ordered)}}


class _Candidates:
    """The boxes of all tiles, in the whole image's coordinates."""

    def __init__(self, size: Size, windows: Sequence[Window], found: Sequence[Boxes]) -> None:
        self.windows, counts = np.array(windows), [len(tile.boxes) for tile in found]
        self.tiles = np.repeat(np.arange(len(found)), counts)
        self.of_tile = np.split(np.arange(len(self.tiles)), np.cumsum(counts)[:-1])
        own = self.windows[self.tiles]
        self.boxes = np.concatenate([tile.boxes for tile in found]) + own[:, [0, 1, 0, 1]]
        self.scores = np.concatenate([tile.scores for tile in found])
        self.labels = np.concatenate([tile.labels for tile in found])
        self.margin = EDGE * (self.windows[0, 2:] - self.windows[0, :2]).max()
        self.is_seam = self.windows != [0, 0, size[1], size[0]]  # (T, 4)
        self.is_cut = self.is_seam[self.tiles] & (abs(self.boxes - own) < self.margin)  # (D, 4)
        self.counterparts: dict[int, list[tuple[float, int]]] = defaultdict(list)
        self.is_whole_elsewhere = np.zeros(len(self.tiles), bool)
        for one, window in enumerate(self.windows):
            later = self.windows[one + 1 :]
            overlapping = ((later[:, :2] < window[2:]) & (later[:, 2:] > window[:2])).all(1)
            for other in one + 1 + np.flatnonzero(overlapping):
                self._match(one, other)

    def _match(self, one: int, other: int) -> None:
        """Two boxes are counterparts if they agree within the area that both tiles see."""
        pair = self.windows[[one, other]]
        low, high = np.tile(pair[:, :2].max(0), 2), np.tile(pair[:, 2:].min(0), 2)
        first, second = self.of_tile[one], self.of_tile[other]
        for indices, tile in ((first, other), (second, one)):
            room = (self.boxes[indices] - self.windows[tile]) * [1, 1, -1, -1]
            self.is_whole_elsewhere[indices] |= ((room >= self.margin) | ~self.is_seam[tile]).all(1)
        overlaps = box_iou(self.boxes[first].clip(low, high), self.boxes[second].clip(low, high))
        overlaps *= self.labels[first, None] == self.labels[second]
        for row, column in np.argwhere(overlaps >= SAME_OBJECT):
            self.counterparts[first[row]].append((overlaps[row, column], second[column]))
            self.counterparts[second[column]].append((overlaps[row, column], first[row]))

    def objects(self) -> Iterator[list[int]]:
        """The boxes of each object, the surest first. Two boxes of one tile are never joined: its NMS kept both."""
        is_taken, has_cut = np.zeros(len(self.tiles), bool), self.is_cut.any(1)
        for leader in np.argsort(-self.scores, kind='stable').tolist():
            if is_taken[leader]:
                continue
            members, is_taken[leader] = [leader], True
            for member in members:
                for _, other in sorted(self.counterparts.get(member, ()), reverse=True):
                    if not is_taken[other] and self.tiles[other] not in self.tiles[members]:
                        is_taken[other] = True
                        members.append(other)
            # Of a mere piece, a tile that had a better view and found nothing is believed.
            if not (has_cut[members] & self.is_whole_elsewhere[members]).all():
                yield members

    def box(self, members: list[int]) -> np.ndarray:
        """Each edge is a mean over the tiles that see it, by score and size. If none does, it is the outermost."""
        boxes = self.boxes[members]
        if len(members) == 1:
            return boxes[0]
        weights = (self.scores[members] * (boxes[:, 2:] - boxes[:, :2]).prod(1))[:, None] * ~self.is_cut[members]
        outermost, totals = np.r_[boxes[:, :2].min(0), boxes[:, 2:].max(0)], weights.sum(0)
        return np.divide((weights * boxes).sum(0), totals, out=outermost, where=totals > 0)


def _stitch_boxes(size: Size, windows: Sequence[Window], found: Sequence[Boxes]) -> Boxes:
    candidates = _Candidates(size, windows, found)
    objects = list(candidates.objects())
    leaders, masks = [members[0] for members in objects], None
    if any(tile.masks is not None for tile in found):
        patches = [
            patch.moved(window.left, window.top)
            for window, tile in zip(windows, found, strict=True)
            for patch in tile.masks or ()
        ]
        whole = [[index for index in members if not candidates.is_cut[index].any()] for members in objects]
        masks = [union([patches[index] for index in own[:1] or cut]) for own, cut in zip(whole, objects, strict=True)]
    boxes = np.array([candidates.box(members) for members in objects]).reshape(-1, 4)
    return Boxes(size, boxes, candidates.scores[leaders], candidates.labels[leaders], masks)


class Stitcher:
    """Takes the prediction on each of an image's `windows`, in their order.

    Each pixel is taken from the tile in which it lies furthest from a seam.
    """

    def __init__(self, size: Size, windows: Sequence[Window]) -> None:
        self.size, self.windows, self.added = size, windows, 0
        self.rows = _owned_starts((window.top, window.bottom) for window in windows)
        self.columns = _owned_starts((window.left, window.right) for window in windows)
        self.boxes: list[Boxes] = []
        self.labels: np.ndarray | None = None

    def add(self, found: Prediction) -> None:
        window = self.windows[self.added]
        self.added += 1
        if isinstance(found, Boxes):
            self.boxes.append(found)
            return
        if self.labels is None:
            self.labels = np.empty(self.size, found.labels.dtype)
        top, left = self.rows[window.top], self.columns[window.left]
        self.labels[top : window.bottom, left : window.right] = found.labels[top - window.top :, left - window.left :]

    def whole(self) -> Prediction:
        return _stitch_boxes(self.size, self.windows, self.boxes) if self.labels is None else LabelMap(self.labels)
