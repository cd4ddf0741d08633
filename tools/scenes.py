"""Generated scenes of discs, squares and triangles: clear ones, and murky ones from "another camera"."""

import json
from pathlib import Path

import cv2
import numpy as np

SHAPES = ('disc', 'square', 'triangle')
HEIGHT, WIDTH = 96, 128


def _outline(shape: str, x: int, y: int, radius: int) -> np.ndarray:
    if shape == 'disc':
        return cv2.ellipse2Poly((x, y), (radius, radius), 0, 0, 360, 15)
    corners = [(-1, -1), (1, -1), (1, 1), (-1, 1)] if shape == 'square' else [(0, -1), (1, 1), (-1, 1)]
    return (np.array(corners) * radius + (x, y)).astype(np.int32)


def scene(random: np.random.Generator, murky: bool) -> tuple[np.ndarray, np.ndarray, list[tuple[int, np.ndarray]]]:
    """An image, its mask (0 is the ground), and each object's class and outline."""
    image = cv2.resize(random.uniform(170, 235, (3, 4, 3)), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    mask, objects = np.zeros((HEIGHT, WIDTH), np.uint8), []
    for cell in random.choice(6, random.integers(2, 5), replace=False):
        label = int(random.integers(len(SHAPES)))
        x, y = 21 + 43 * (cell % 3) + random.integers(-4, 5), 24 + 48 * (cell // 3) + random.integers(-6, 7)
        outline = _outline(SHAPES[label], int(x), int(y), int(random.integers(10, 17)))
        colour = random.uniform(20, 90, 3)
        colour[label] += 80  # each shape leans to a colour of its own, which the murk then distorts
        cv2.fillPoly(image, [outline], colour.tolist())
        cv2.fillPoly(mask, [outline], label + 1)
        objects.append((label, outline))
    if murky:
        image = cv2.GaussianBlur(image, (0, 0), 0.8) * (0.3, 0.35, 0.25) + (75, 45, 15)
    return (image + random.normal(0, 3, image.shape)).clip(0, 255).astype(np.uint8), mask, objects


def write_split(folder: Path, count: int, seed: int, murky: bool, labelled: bool = True) -> None:
    """Write images/ and, if `labelled`, the masks in labels/ and the COCO file boxes.json."""
    random, images, annotations = np.random.default_rng(seed), [], []
    for part in ['images'] + ['labels'] * labelled:
        (folder / part).mkdir(parents=True, exist_ok=True)
    for index in range(count):
        image, mask, objects = scene(random, murky)
        cv2.imwrite(str(folder / 'images' / f'{index:04}.jpg'), image)
        if labelled:
            cv2.imwrite(str(folder / 'labels' / f'{index:04}.png'), mask)
        images.append(dict(id=index, file_name=f'{index:04}.jpg', width=WIDTH, height=HEIGHT))
        annotations += [
            dict(
                image_id=index,
                category_id=label + 1,
                bbox=cv2.boundingRect(outline),
                iscrowd=0,
                area=cv2.contourArea(outline),
                segmentation=[outline.ravel().tolist()],
            )
            for label, outline in objects
        ]
    if labelled:
        (folder / 'boxes.json').write_text(
            json.dumps(
                dict(
                    info={},
                    images=images,
                    annotations=[dict(item, id=number) for number, item in enumerate(annotations, 1)],
                    categories=[dict(id=number, name=name) for number, name in enumerate(SHAPES, 1)],
                )
            )
        )


def write_scenes(folder: Path, train: int = 200, test: int = 60, unlabelled: int | None = None) -> None:
    write_split(folder / 'clear', train, seed=0, murky=False)
    write_split(folder / 'murky', unlabelled or train, seed=1, murky=True, labelled=False)
    write_split(folder / 'murky_test', test, seed=2, murky=True)
