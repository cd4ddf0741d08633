"""Large labelled images, made by laying small ones side by side."""

import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from mmda_plugins.data.images import read_image, read_mask

Place = tuple[int, int, int]  # an image's number, and its left and top in the mosaic


def _laid_out(images: Sequence[np.ndarray], size: tuple[int, int], count: int, seed: int) -> Iterator[list[Place]]:
    """Rows of whole images, in shuffled rounds so that each is used about as often."""
    random = np.random.default_rng(seed)
    numbers = itertools.chain.from_iterable(random.permutation(len(images)).tolist() for _ in itertools.count())
    height, width = np.max([image.shape[:2] for image in images], 0).tolist()
    corners = list(itertools.product(range(0, size[1] - height + 1, height), range(0, size[0] - width + 1, width)))
    for _ in range(count):
        yield [(next(numbers), left, top) for top, left in corners]


def _pasted(parts: Sequence[np.ndarray], places: list[Place], size: tuple[int, int], rest: int) -> np.ndarray:
    mosaic = np.full((size[1], size[0], *parts[0].shape[2:]), rest, np.uint8)
    for number, left, top in places:
        mosaic[top:, left:][: parts[number].shape[0], : parts[number].shape[1]] = parts[number]
    return mosaic


def write_box_mosaics(labels: Path, images: Path, out: Path, size: tuple[int, int], count: int, seed: int = 0) -> None:
    """From a COCO file and its images: `out`/images and `out`/boxes.json. `size` is the width and height."""
    coco, entries, annotations = json.loads(labels.read_bytes()), [], list[dict]()
    parts = [read_image(images / entry['file_name']) for entry in coco['images']]
    boxes = [[item for item in coco['annotations'] if item['image_id'] == entry['id']] for entry in coco['images']]
    (out / 'images').mkdir(parents=True, exist_ok=True)
    for index, places in enumerate(_laid_out(parts, size, count, seed)):
        entries.append(dict(id=index, file_name=f'{index:03}.png', width=size[0], height=size[1]))
        cv2.imwrite(str(out / 'images' / f'{index:03}.png'), _pasted(parts, places, size, 114))
        for number, left, top in places:
            for item in boxes[number]:
                moved = dict(bbox=np.add(item['bbox'], [left, top, 0, 0]).tolist(), segmentation=[])
                annotations.append(dict(item, id=len(annotations) + 1, image_id=index, **moved))
    (out / 'boxes.json').write_text(json.dumps(dict(coco, images=entries, annotations=annotations)))


def write_mask_mosaics(split: Path, out: Path, size: tuple[int, int], count: int, seed: int = 0) -> None:
    """From images/ and labels/ in `split`, the same in `out`. What no image covers is ignored."""
    paths = sorted((split / 'images').iterdir())
    parts = dict(
        images=[read_image(path) for path in paths],
        labels=[read_mask(split / 'labels' / f'{path.stem}.png') for path in paths],
    )
    for index, places in enumerate(_laid_out(parts['images'], size, count, seed)):
        for kind, rest in (('images', 114), ('labels', 255)):
            (out / kind).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(out / kind / f'{index:03}.png'), _pasted(parts[kind], places, size, rest))
