"""Whether the config's test pipeline shrinks the target's images until the model loses its objects.

A large image may show more scene than the model's own did, or the same scene more sharply. Only the first needs tiles,
and only the model can tell which it is.
"""

import functools
import math
import statistics
from collections.abc import Mapping, Sequence

import numpy as np
from mmengine.dataset import Compose
from torch import Tensor

from ..data.pictures import spread
from ..data.tiles import Frame, Window, windows
from ..errors import InputError
from ..formats.predictions import Boxes, LabelMap, Size, resized
from ..inputs.pixels import own_images
from ..inputs.target import Target, TargetImage
from ..inputs.usage import LARGEST_TILE, SMALLEST_TILE
from ..inputs.user_config import UserConfig
from .drawing import SIDE
from .inference import Predictor
from .shift import FEWEST_SIGHTINGS, HARDLY

TOLERATED = 2  # times smaller than the model's own images are read: about as far as scale jitter goes
FRAMES, TILES = 3, 12  # that are tried, and of each of them
KEPT_PIXELS = 0.5  # of what tiles show of each class, on average. Shrinking blurs a class long before it is gone


def loses_boxes(whole: Sequence[Boxes], tiles: Sequence[Boxes], tiles_per_frame: float) -> bool:
    """Whether tiles show many times the objects, and more surely. Enlarged fragments are many, but doubtful."""
    if sum(len(found.scores) > 0 for found in tiles) < FEWEST_SIGHTINGS:
        return False
    in_whole, in_tiles = (np.concatenate([found.scores for found in views]) for views in (whole, tiles))
    are_fewer = len(in_whole) / len(whole) < HARDLY * len(in_tiles) / len(tiles) * tiles_per_frame
    return are_fewer and (not len(in_whole) or bool(in_whole.mean() < in_tiles.mean()))


def loses_pixels(whole: np.ndarray, tiles: np.ndarray) -> bool:
    """From each class's share (N, K) of the same N windows, as read within the whole image and as tiles."""
    in_whole, in_tiles = whole.mean(0), tiles.mean(0)
    judged = (tiles > 0).sum(0) >= FEWEST_SIGHTINGS
    judged[in_tiles.argmax()] = False
    if not judged.any():
        return False
    kept, kept_by_tiles = (
        np.minimum(in_whole, in_tiles)[judged] / own[judged].clip(1e-9) for own in (in_tiles, in_whole)
    )
    return bool(kept.mean() < KEPT_PIXELS and kept.mean() < np.where(in_whole[judged] > 0, kept_by_tiles, 1).mean())


def _scale(user_config: UserConfig, pixel: dict, size: Size) -> float:
    """The factor by which the test pipeline resizes an image of this size. `pixel` is a loaded image of one pixel."""
    image = np.zeros((*size, *pixel['img'].shape[2:]), pixel['img'].dtype)
    packed = Compose(user_config.inference_pipeline()[1:])(dict(pixel, img=image, img_shape=size, ori_shape=size))
    return float(np.sqrt(np.prod(packed['data_samples'].get('scale_factor', (1, 1))[:2])))


def _loses_objects(predictor: Predictor, images: Sequence[TargetImage], side: int) -> bool:
    whole, tiles, shares, counts = [], [], [], []
    for image, row in zip(images, predictor([image.path for image in images], SIDE), strict=True):
        frame, places = Frame(image.path, predictor.loader), windows(image.size, side, overlap=0)
        whole.append(found := row['model'])
        counts.append(len(places))
        places = [places[index] for index in np.random.default_rng(len(whole)).permutation(len(places))[:TILES]]
        rows = predictor.on_windows([(frame, window) for window in places], SIDE)
        tiles += [own['model'] for own in rows]
        if isinstance(found, LabelMap):
            labels = resized(found.labels, image.size)
            shares += [LabelMap(labels[window.slices]).amounts(len(predictor.chosen.names) + 1) for window in places]
    if shares:
        return loses_pixels(np.array(shares), np.array([found.amounts(len(shares[0])) for found in tiles]))
    return loses_boxes(whole, tiles, statistics.mean(counts))  # type: ignore[arg-type]


def check_scale(
    user_config: UserConfig,
    classes: Sequence[str],
    weights: Mapping[str, Tensor] | None,
    target: Target,
    notes: list[str],
) -> None:
    """Refuse whole images in which the model loses its objects, and note any other large change of scale.

    Args:
        weights: of the trained model, if there is one.
    """
    if (tile := user_config.usage.tile) == 0:
        return
    by_area = sorted(target.images, key=lambda image: math.prod(image.size))
    own_sizes = sorted(((info.height, info.width) for info in own_images(user_config).values()), key=math.prod)
    own_size = own_sizes[len(own_sizes) // 2] if own_sizes else None
    if not tile and own_size and math.prod(by_area[-1].size) <= math.prod(own_size):
        return
    pixel = Frame(by_area[0].path, user_config.image_loader()).read(Window(0, 0, 1, 1))
    scale_of = functools.partial(_scale, user_config, pixel)
    usual = scale_of(own_size) if own_size else 1.0
    suited = min(max(round(1024 * scale_of((1024, 1024)) / usual), SMALLEST_TILE), LARGEST_TILE)
    if tile:
        if own_size and not 0.9 < (ratio := scale_of((tile, tile)) / usual) < 1.1:
            notes.append(
                f"The config's test pipeline reads a tile at {ratio:.2g} times the scale of the config's own images. "
                f'If objects are as large in both, --tile {suited} suits the model better.'
            )
        return
    if (times := usual / scale_of(by_area[-1].size)) <= TOLERATED:
        return
    height, width = by_area[-1].size
    shrunk = f"The config's test pipeline shrinks images of {width}x{height} by {times:.1f} times"
    shrunk += " more than the config's own" if own_size else ''
    if weights is not None:
        predictor = Predictor(user_config, classes, dict(model=user_config.build_network(weights)))
        large = [image for image in target.images if 2 * math.prod(image.size) > height * width]
        if _loses_objects(predictor, spread(large, FRAMES), suited):
            raise InputError(
                f'{shrunk}, and the model then misses most of what it finds in tiles. Add --tile {suited} to read them '
                'in tiles, or --tile 0 to read them whole all the same.'
            )
    notes.append(f'{shrunk}. That suits a sharper view of a like scene. For small objects, add --tile {suited}.')
