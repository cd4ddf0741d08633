from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from mmengine.registry import DATASETS, METRICS, TRANSFORMS
from PIL import Image

from mmda_plugins.data.checks import check_dataset
from mmda_plugins.errors import InputError
from support.tiny import LOAD, seg_config, train

pytestmark = pytest.mark.usefixtures('seg')


def street(kind, loader):
    return DATASETS.build(dict(type=kind, data_root='set', pipeline=[LOAD, dict(type=loader)]))


@pytest.fixture
def frames():
    for folder in ('images', 'labels'):
        Path('set', folder).mkdir(parents=True)
    Image.new('RGB', (4, 2)).save('set/images/1.PNG')


def test_gta5_palette_ids_and_its_frames_of_the_wrong_size(frames):
    label = Image.fromarray(np.array([[7, 26, 34, 0]] * 2, np.uint8))
    label.putpalette(list(range(255, -1, -1)) * 3)
    label.save('set/labels/1.png')
    Image.new('RGB', (5, 2)).save('set/images/2.png')
    label.save('set/labels/2.png')
    dataset = street('GTA5Dataset', 'LoadAnnotations')
    assert len(dataset) == 1 and dataset[0]['gt_seg_map'][0].tolist() == [0, 13, 255, 255]
    assert +check_dataset(dataset, 'source').counts == dict(road=2, car=2)


def test_synthia_classes_are_in_the_red_channel_of_16_bits(frames):
    label = np.full((2, 4, 3), 3000, np.uint16)
    label[..., 2] = [3, 21, 1, 22]
    cv2.imwrite('set/labels/1.png', label)
    dataset = street('SynthiaDataset', 'LoadSynthiaAnnotations')
    assert dataset[0]['gt_seg_map'][0].tolist() == [0, 3, 10, 255]
    assert +check_dataset(dataset, 'source').counts == dict(road=2, wall=2, sky=2)


@pytest.mark.parametrize(
    ('mask', 'message'),
    [
        (Image.new('L', (128, 96), 9), r'has the labels \[9\], outside the 4 classes'),
        (Image.new('I;16', (128, 96), 257), r'has the labels \[257\]'),
        (Image.new('RGB', (128, 96)), 'is RGB'),
        (Image.new('L', (64, 48)), 'is 64x48, but its image'),
    ],
)
def test_a_bad_mask_is_named_before_training(mask, message):
    mask.save('scenes/clear/labels/0006.png')
    with pytest.raises(InputError, match=f'0006.png {message}'):
        train(seg_config())


def test_an_image_without_a_mask_is_named(frames):
    Image.new('L', (4, 2)).save('set/labels/other.png')
    with pytest.raises(InputError, match='1.PNG needs set/labels/1.png'):
        street('MaskFolder', 'LoadAnnotations')


def test_named_means_and_classes():
    metric = METRICS.build(dict(type='NamedIoUMetric', means=dict(mIoU_2=['a', 'C'])))
    metric.dataset_meta = dict(classes=['a', 'b', 'c'])
    metric.process(
        {},
        [
            dict(
                pred_sem_seg=dict(data=torch.tensor([[[0, 0], [1, 2]]])),
                gt_sem_seg=dict(data=torch.tensor([[[0, 1], [1, 2]]])),
            )
        ],
    )
    scores = metric.evaluate(1)
    assert [scores[name] for name in ('IoU.a', 'IoU.b', 'IoU.c', 'mIoU_2')] == [50, 50, 100, 75]


def test_geometry_outside_shared_is_refused():
    with pytest.raises(InputError, match='RandomFlip cannot be in the `student` list'):
        TRANSFORMS.build(dict(type='SegViews', student=[dict(type='RandomFlip', prob=0.5)]))
