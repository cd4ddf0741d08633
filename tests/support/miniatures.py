"""Tiny trees in the official layouts of the benchmarks' data sets, under data/."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from scenes import scene, write_split


def _save(path, array):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), array)


def _frames(count, murky=False):
    random = np.random.default_rng(count)
    return [scene(random, murky) for _ in range(count)]


def _voc(root, names, lists, murky=False):
    for folder in ('Annotations', 'ImageSets/Main'):
        Path(root, folder).mkdir(parents=True)
    for index, (image, _, objects) in enumerate(_frames(4, murky)):
        _save(f'{root}/JPEGImages/{index}.jpg', image)
        boxes = ''.join(
            '<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>'
            '</object>'.format(names[number % len(names)], *outline.min(0), *outline.max(0))
            for number, (_, outline) in enumerate(objects)
        )
        Path(root, f'Annotations/{index}.xml').write_text(f'<annotation>{boxes}</annotation>')
    for name, ids in lists.items():
        Path(root, f'ImageSets/Main/{name}.txt').write_text('\n'.join(ids))


def _street_ids(mask, ids):
    return np.array(ids, np.uint16)[mask]


def write_miniatures():
    for year in ('2007', '2012'):
        _voc(f'data/VOCdevkit/VOC{year}', ['car', 'sofa'], dict(trainval='012'))
    for name in ('clipart', 'watercolor'):
        _voc(f'data/{name}', ['car', 'dog'], dict(train='01', test='23'), murky=True)
    _voc('data/sim10k/VOC2012', ['car', 'motorbike'], {})
    for split, city in (('train', 'aachen'), ('val', 'lindau')):
        for index, (image, mask, _) in enumerate(_frames(2)):
            frame = f'{split}/{city}/{city}_00000{index}_000019'
            _save(f'data/cityscapes/leftImg8bit/{frame}_leftImg8bit.png', image)
            for level in (0.005, 0.01, 0.02):
                _save(f'data/cityscapes/leftImg8bit_foggy/{frame}_leftImg8bit_foggy_beta_{level}.png', image // 2 + 100)
            _save(f'data/cityscapes/gtFine/{frame}_gtFine_instanceIds.png', _street_ids(mask, [7, 26000, 26001, 24000]))
            _save(
                f'data/cityscapes/gtFine/{frame}_gtFine_labelIds.png',
                _street_ids(mask, [7, 26, 26, 24]).astype(np.uint8),
            )
    for index, (image, mask, _) in enumerate(_frames(3)):
        _save(f'data/gta5/images/0000{index}.png', image)
        Path('data/gta5/labels').mkdir(exist_ok=True)
        Image.fromarray(_street_ids(mask, [7, 26, 34, 24]).astype(np.uint8)).convert('P').save(
            f'data/gta5/labels/0000{index}.png'
        )
        _save(f'data/synthia/RAND_CITYSCAPES/RGB/000000{index}.png', image)
        _save(
            f'data/synthia/RAND_CITYSCAPES/GT/LABELS/000000{index}.png',
            np.dstack([_street_ids(mask, ids) for ids in ([0] * 4, [0, 900, 901, 902], [3, 8, 21, 10])]),
        )
    for split in ('train', 'test'):
        for name in (
            'camvid/day',
            'camvid/dusk',
            'wbc/jiangxi',
            'wbc/cellavision',
            'city_masks/idda',
            'city_masks/cityscapes',
        ):
            write_split(Path('data', name, split), 2, 0, murky=False)
            for path in Path('data', name, split, 'labels').iterdir():
                cv2.imwrite(str(path), cv2.imread(str(path), 0) % 3)
        boxes = json.loads(Path('scenes/clear/boxes.json').read_text())
        boxes['categories'] = [
            dict(id=number, name=name) for number, name in enumerate(('white cell', 'red cell', 'platelet'), 1)
        ]
        for name in ('pbc', 'bccd', 'raabin'):
            shutil.copytree('scenes/clear/images', f'data/cells/{name}/{split}')
            Path(f'data/cells/{name}/{split}.json').write_text(json.dumps(boxes))
        cars = [dict(item, category_id=1) for item in boxes['annotations']]
        boxes.update(categories=[dict(id=1, name='car')], annotations=cars)
        for name in ('clear', 'fog'):
            shutil.copytree('scenes/clear/images', f'data/fog_cars/{name}/{split}')
            Path(f'data/fog_cars/{name}/{split}.json').write_text(json.dumps(boxes))
