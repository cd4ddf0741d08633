"""The predictor that every command uses: images in, predictions out."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

from mmengine.dataset import Compose
from mmengine.model import BaseModel
from mmengine.structures import BaseDataElement

from ..data.tiles import Frame, Window, windows
from ..data.workers import copies, prefetched
from ..formats.predictions import Prediction
from ..formats.stitching import Stitcher
from ..inputs.user_config import UserConfig
from .quick_network import Inference, QuickNetwork

SCORE_THR = 0.3  # the score from which a box counts as found, as in mmdet's demos


class Predictor:
    """Predicts with one network or several, as the config tests. Workers decode, and each image is read once.

    Args:
        classes: the model's names, by output number.
        networks: by any names, under which their predictions are given.

    Attributes:
        chosen: the classes that the command works with.
    """

    def __init__(self, user_config: UserConfig, classes: Sequence[str], networks: Mapping[str, BaseModel]) -> None:
        self.task, self.outputs, self.chosen = user_config.task, len(classes), user_config.chosen_classes(classes)
        self.loader, self.transforms = user_config.image_loader(), Compose(user_config.inference_pipeline()[1:])
        self.networks = {
            name: QuickNetwork(network, self.task, len(classes), user_config.usage.amp)
            for name, network in networks.items()
        }

    def packed(self, paths: Iterable[str]) -> Iterator[dict]:
        """What the test pipeline gives for each file."""
        return prefetched(lambda path: self.transforms(self.loader(dict(img_path=path, img_id=0))), paths)

    def infer(
        self, items: Iterable[dict], side: int | None = None, features: bool = False
    ) -> Iterator[dict[str, Inference]]:
        """Each network's own result for each packed image."""
        readers = zip(self.networks.values(), copies(items, len(self.networks)), strict=True)
        for row in zip(*(network(own, side, features) for network, own in readers), strict=True):
            yield dict(zip(self.networks, row, strict=True))

    def prediction(self, result: BaseDataElement, score_thr: float) -> Prediction:
        """A network's own result as plain arrays, in the chosen classes."""
        found = self.task.prediction(result, self.outputs, score_thr)
        return found if self.chosen.is_all else found.chosen(self.chosen)

    def _predict(self, items: Iterable[dict], side: int | None, score_thr: float) -> Iterator[dict[str, Prediction]]:
        for row in self.infer(items, side):
            yield {name: self.prediction(own.result, score_thr) for name, own in row.items()}

    def on_windows(
        self, views: Iterable[tuple[Frame, Window]], side: int | None = None, score_thr: float = SCORE_THR
    ) -> Iterator[dict[str, Prediction]]:
        """Each window is taken as an image of its own."""
        return self._predict(prefetched(lambda view: self.transforms(view[0].read(view[1])), views), side, score_thr)

    def _by_tile(self, paths: Iterable[str], tile: int, score_thr: float) -> Iterator[dict[str, Prediction]]:
        sizes: list[tuple[int, int]] = []  # of the images whose tiles have been asked for

        def views() -> Iterator[tuple[Frame, Window]]:
            for frame in prefetched(lambda path: Frame(path, self.loader), paths, ahead=1):
                sizes.append(frame.size)
                yield from ((frame, window) for window in windows(frame.size, tile))

        rows = self.on_windows(views(), None, score_thr)
        for first in rows:
            places = windows(size := sizes.pop(0), tile)
            stitchers = {name: Stitcher(size, places) for name in self.networks}
            for row in itertools.chain([first], itertools.islice(rows, len(places) - 1)):
                for name, found in row.items():
                    stitchers[name].add(found)
            yield {name: stitchers.pop(name).whole() for name in self.networks}

    def __call__(
        self, paths: Iterable[str], side: int | None = None, score_thr: float = SCORE_THR, tile: int | None = None
    ) -> Iterator[dict[str, Prediction]]:
        """For each file, in the chosen classes.

        Args:
            side: the longer side that predictions on whole images are given at, at most. By default, the image's own.
            tile: the side of the tiles in which the images are read.
        """
        if tile:
            return self._by_tile(paths, tile, score_thr)
        return self._predict(self.packed(paths), side, score_thr)
