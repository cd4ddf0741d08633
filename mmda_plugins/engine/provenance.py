"""Which images a checkpoint has learned the labels of, so that it is never scored on them."""

import os
from collections.abc import Collection, Sequence

from mmengine.dataset import BaseDataset
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..data.cache import file_digests
from ..data.image_info import image_infos
from ..data.labels import LabelReader
from ..data.streams import DomainStreams
from ..data.tiles import ORIGIN_DIGITS, Window, origin_of
from ..data.walk import branches, records


def tile_digests(path: str, size: Sequence[int]) -> set[str]:
    """For a tile, one that says where it was cut from. For any other image, none."""
    origin = origin_of(path, size)
    return {' '.join(['tile', origin[0], *map(str, origin[1])])} if origin else set()


def _tile_in(digest: str) -> tuple[str, Window] | None:
    kind, *parts = digest.split(' ')
    return (parts[0], Window(*map(int, parts[1:]))) if kind == 'tile' else None


def image_digests(dataset: BaseDataset) -> dict[str, set[str]]:
    """By path, the digests of each image of a built data set: of its file, of its pixels, and any `tile_digests`."""
    found: dict[str, set[str]] = {}
    for reader in map(LabelReader, branches(dataset)):
        indices = range(len(reader.leaf))
        loaded = image_infos((str(reader.record(index)['img_path']) for index in indices), loader=reader.loader)
        for record, info in zip(records(reader.leaf), loaded, strict=True):
            path = str(record['img_path'])
            found[path] = set() if info.problem else {info.digest, *tile_digests(path, (info.height, info.width))}
    files = list(filter(os.path.isfile, found))  # a loader of one's own may need no file
    for path, digest in zip(files, file_digests(files), strict=True):
        found[path].add(digest)
    return found


class Learned:
    """The images whose labels a model has learned, from the digests on record."""

    def __init__(self, digests: Collection[str]) -> None:
        self.digests, self.origins = set(digests), {digest[:ORIGIN_DIGITS] for digest in digests}
        self.tiles: dict[str, list[Window]] = {}
        for origin, window in filter(None, map(_tile_in, digests)):
            self.tiles.setdefault(origin, []).append(window)

    def _covers(self, digest: str) -> bool:
        if not (tile := _tile_in(digest)):
            return digest in self.digests or digest[:ORIGIN_DIGITS] in self.tiles
        return tile[0] in self.origins or any(map(tile[1].overlaps, self.tiles.get(tile[0], ())))

    def covers(self, digests: Collection[str]) -> bool:
        """Whether the image with these digests is one of them, a part of one, or shares pixels with a tile of them."""
        return any(map(self._covers, digests))


def trained_on(checkpoint: dict) -> frozenset[str]:
    """The digests of the images whose labels a checkpoint has learned from, in its own run or any before."""
    return frozenset(((checkpoint.get('meta') or {}).get('mmda') or {}).get('labelled') or ())


class RecordTrainingImages(Hook):
    """Gives every saved checkpoint the digests of the run's labelled images, and those of any that the run loaded."""

    def __init__(self, dataset: DomainStreams) -> None:
        self.digests: set[str] = set()
        for stream in dataset.streams.values():
            if stream.labelled and not stream.translation:
                self.digests.update(*image_digests(stream.dataset).values())

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        self.digests |= trained_on(checkpoint)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        checkpoint['meta']['mmda'] = dict(labelled=sorted(self.digests))
