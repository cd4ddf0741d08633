"""Which images a checkpoint has learned the labels of, so that it is never scored on them."""

import itertools
import os
from collections.abc import Collection

from mmengine.dataset import BaseDataset
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..data.cache import file_digests
from ..data.image_info import image_infos
from ..data.labels import LabelReader
from ..data.streams import DomainStreams
from ..data.tiles import ORIGIN_DIGITS, origin_in
from ..data.walk import branches, records


def image_digests(dataset: BaseDataset) -> dict[str, set[str]]:
    """By path, two digests of each image of a built data set: of its file, and of its pixels in any format."""
    found: dict[str, set[str]] = {}
    for reader in map(LabelReader, branches(dataset)):
        indices = range(len(reader.leaf))
        loaded = image_infos((str(reader.record(index)['img_path']) for index in indices), loader=reader.loader)
        for record, info in zip(records(reader.leaf), loaded, strict=True):
            found[str(record['img_path'])] = set() if info.problem else {info.digest}
    files = list(filter(os.path.isfile, found))  # a loader of one's own may need no file
    for path, digest in zip(files, file_digests(files), strict=True):
        found[path].add(digest)
    return found


def learned_with(path: str, digests: set[str]) -> set[str]:
    """What is recorded of an image whose labels are learned: its `digests`, and for a tile the start of its image's."""
    origin = origin_in(path)
    return digests | {origin} if origin else digests


def was_learned(digests: set[str], learned: Collection[str]) -> bool:
    """Whether the image with these `digests`, or a tile of it, is on record."""
    return any(digest in learned or digest[:ORIGIN_DIGITS] in learned for digest in digests)


def trained_on(checkpoint: dict) -> frozenset[str]:
    """The digests of the images whose labels a checkpoint has learned from, in its own run or any before."""
    return frozenset(((checkpoint.get('meta') or {}).get('mmda') or {}).get('labelled') or ())


class RecordTrainingImages(Hook):
    """Gives every saved checkpoint the digests of the run's labelled images, and those of any that the run loaded."""

    def __init__(self, dataset: DomainStreams) -> None:
        self.digests: set[str] = set()
        for stream in dataset.streams.values():
            if stream.labelled and not stream.translation:
                self.digests.update(*itertools.starmap(learned_with, image_digests(stream.dataset).items()))

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        self.digests |= trained_on(checkpoint)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        checkpoint['meta']['mmda'] = dict(labelled=sorted(self.digests))
