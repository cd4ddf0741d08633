"""Scoring, and training on, images with very many objects."""

import copy

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmda_plugins.data.seeding import seeded
from mmda_plugins.det import RandomTile
from mmda_plugins.det.readers.matching import SparseCocoEval
from mmda_plugins.formats import shapes
from mmda_plugins.task import Pipelines, task_of


@pytest.mark.parametrize('seed', range(5))
def test_matching_gives_pycocotools_own_precision_and_recall(seed):
    random = np.random.default_rng(seed)

    def boxes(count):  # on a coarse grid, so that overlaps and scores tie
        for number in range(count):
            box = (10 * np.r_[random.integers(0, 4, 2), random.integers(2, 6, 2)]).tolist()
            place = dict(image_id=int(random.integers(4)), category_id=int(random.integers(2)))
            yield dict(place, id=number, bbox=box, area=box[2] * box[3], score=random.integers(9) / 9)

    truth = COCO()
    annotations = [dict(item, iscrowd=int(random.random() < 0.15)) for item in boxes(40)]
    truth.dataset = dict(info={}, images=[dict(id=n) for n in range(5)], annotations=annotations)
    truth.dataset['categories'] = [dict(id=n) for n in range(3)]
    truth.createIndex()
    found, results = truth.loadRes(list(boxes(150))), []
    for kind in (COCOeval, SparseCocoEval):
        evaluation = kind(copy.deepcopy(truth), copy.deepcopy(found), 'bbox')
        evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
        results.append([evaluation.eval['precision'], evaluation.eval['recall'], evaluation.stats])
    np.testing.assert_equal(*results)
    assert results[0][2][0] > 0


def test_a_random_tile_keeps_its_labels_on_their_pixels():
    image, instances = np.zeros((200, 300, 3), np.uint8), []
    for label, (left, top) in enumerate([(20, 30), (130, 90), (250, 150)], 1):
        image[top : top + 40, left : left + 40] = label
        drawn = (
            shapes.bitmap(0, image[..., 0] == label)
            if label == 2
            else shapes.rectangle(0, [left, top, left + 40, top + 40])
        )
        instances.append(dict(bbox=drawn.box, bbox_label=label, mask=drawn.region))
    for seed in range(20):
        with seeded(seed):
            tile = RandomTile(100)(dict(img=image, instances=instances))
        assert tile['ori_shape'] == (100, 100) and len(tile['instances']) == len(np.unique(tile['img'])) - 1 > 0
        for item in tile['instances']:
            pixels = tile['img'][..., 0] == item['bbox_label']
            assert np.array_equal(shapes.pixels(item['mask'], (100, 100)), pixels)
            assert item['bbox'] == shapes.bitmap(0, pixels).box


def test_the_target_is_cropped_if_the_source_is(det):
    image, resize = np.zeros((400, 600, 3), np.uint8), dict(type='Resize', scale=(600, 400), keep_ratio=True)
    crop, shared = dict(type='RandomCrop', crop_size=(160, 120)), task_of('mmdet').shared_transforms
    assert shared(Pipelines([dict(type='LoadAnnotations'), resize, crop], [resize], image)) == [
        resize,
        dict(crop, allow_negative_crop=True),
    ]
    assert shared(Pipelines([dict(type='LoadAnnotations'), crop, resize], [resize], image)) == [resize]
