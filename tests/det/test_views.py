import cv2
import numpy as np
import pytest
import torch
from mmdet.structures.bbox import HorizontalBoxes
from mmdet.structures.mask import BitmapMasks, PolygonMasks
from mmengine.registry import TRANSFORMS

from mmda_plugins.data.seeding import seeded
from mmda_plugins.det.boxes import project_boxes, project_masks
from mmda_plugins.errors import InputError
from support.tiny import LOAD

pytestmark = pytest.mark.usefixtures('det')
BLACK = dict(prob=1.0, img_border_value=0)
GEOMETRY = [
    dict(type='Resize', scale=(90, 140)),
    dict(type='RandomResize', scale=[(80, 80), (200, 160)], keep_ratio=True),
    dict(type='RandomChoiceResize', scales=[(70, 70), (180, 180)], keep_ratio=True),
    dict(type='FixScaleResize', scale=(150, 150), keep_ratio=True),
    dict(type='ResizeShortestEdge', scale=70, max_size=200),
    dict(type='FixShapeResize', width=150, height=170, keep_ratio=True),
    dict(type='Pad', size=(200, 200)),
    dict(type='RandomFlip', prob=1.0, direction=['horizontal', 'vertical', 'diagonal']),
    dict(type='RandomCrop', crop_size=(100, 80)),
    dict(type='RandomZoom'),
    dict(type='RandomCropOrPad'),
    dict(type='RandomZoom', keep_size=True),
    dict(type='RandomZoom', turn=True),
    *(dict(type=name, **BLACK) for name in ('Rotate', 'ShearX', 'ShearY', 'TranslateX', 'TranslateY')),
    dict(type='RandomOrder', transforms=[dict(type='RandomZoom'), dict(type='RandomFlip', prob=0.5)]),
    dict(type='RandomChoice', transforms=[[dict(type='RandomZoom')], [dict(type='RandomCropOrPad')]]),
]


def white_box(view):
    left, top, width, height = cv2.boundingRect((view['inputs'][0].numpy() > 127).astype(np.uint8))
    return torch.tensor([[left, top, left + width, top + height]], dtype=torch.float32)


def views_of(seed, results=(), **lists):
    image = np.zeros((96, 128, 3), np.uint8)
    image[35:55, 45:75] = 255
    cv2.imwrite('box.png', image)
    cv2.imwrite('translated.png', image // (1, 2, 2))
    with seeded(seed):
        loaded = TRANSFORMS.build(LOAD)(dict(results, img_path='box.png'))
        return TRANSFORMS.build(dict(type='DetViews', **lists))(loaded)


@pytest.mark.parametrize('step', GEOMETRY, ids=lambda step: step['type'])
def test_boxes_land_on_the_right_pixels(step):
    for seed in range(5):
        views = views_of(
            seed,
            shared=[dict(type='RandomFlip', prob=0.5)],
            teacher=[dict(type='Resize', scale=(200, 120))],
            student=[step],
        )
        carried = project_boxes(white_box(views['weak']), views['weak']['data_samples'], views['data_samples'])
        assert (carried - white_box(views)).abs().max() < 2.5


def test_a_translation_gets_the_same_random_geometry():
    views = views_of(1, dict(teacher_img_path='translated.png'), shared=GEOMETRY[7:11])
    assert torch.equal(white_box(views['weak']), white_box(views))
    assert (views['weak']['inputs'][1].max(), views['inputs'][1].max()) == (127, 255)


@pytest.mark.parametrize('name', ['RandomAffine', 'Expand', 'MinIoURandomCrop', 'RandomShift', 'Mosaic'])
def test_a_transform_that_cannot_be_tracked_is_refused_when_built(name):
    for step in (dict(type=name), dict(type='RandomApply', transforms=[dict(type=name)], prob=0.01)):
        with pytest.raises(InputError, match=f'{name} cannot be in the `student` list'):
            TRANSFORMS.build(dict(type='DetViews', student=[step]))


def test_masks_land_on_the_right_pixels():
    views = views_of(0, student=[dict(type='RandomFlip', prob=1.0), dict(type='Resize', scale=(256, 192))])
    views['data_samples'].set_metainfo(dict(batch_input_shape=(192, 256)))
    moved = project_masks(views['weak']['inputs'][:1] > 127, views['weak']['data_samples'], views['data_samples'])
    assert np.array_equal(moved.masks[0], views['inputs'][0] > 127)


@pytest.mark.parametrize('factor', [0.7, 1.4])
def test_a_zoom_can_keep_the_size_that_the_neck_needs(factor):
    assert views_of(0, student=[dict(type='RandomZoom', factors=(factor,) * 2, keep_size=True)])['inputs'].shape == (
        3,
        96,
        128,
    )


def test_a_zoom_never_loses_every_box():
    zoom, box = TRANSFORMS.build(dict(type='RandomZoom', factors=(4, 4))), np.float32([[0, 0, 4, 4]])
    with seeded(0):
        made = zoom(dict(img=np.zeros((96, 128, 3), np.uint8), gt_bboxes=box.copy(), gt_bboxes_labels=np.array([0])))
    assert np.array_equal(made['gt_bboxes'], box) and made['img'].shape == (96, 128, 3)


@pytest.mark.parametrize('polygons', [False, True])
def test_labels_turn_with_the_image_which_never_grows(polygons):
    image, outline = np.zeros((40, 60, 3), np.uint8), np.float64([22, 12, 38, 12, 38, 18, 22, 18])
    image[12:18, 22:38] = 255
    masks = PolygonMasks([[outline]], 40, 60) if polygons else BitmapMasks(image[None, ..., 0] // 255, 40, 60)
    given = dict(img=image, gt_masks=masks, gt_seg_map=image[..., 0], gt_bboxes=HorizontalBoxes([[22.0, 12, 38, 18]]))
    zoom, places = TRANSFORMS.build(dict(type='RandomZoom', factors=(1, 1), turn=True)), set()
    for seed in range(12):
        with seeded(seed):
            made = zoom(dict(given, gt_bboxes_labels=np.array([0])))
        white = made['img'][..., 0]
        left, top, width, height = cv2.boundingRect(white)
        assert made['gt_bboxes'].tensor.tolist() == [[left, top, left + width, top + height]]
        assert np.array_equal(made['gt_masks'].to_ndarray()[0], white > 0) and np.array_equal(made['gt_seg_map'], white)
        places.add((white.shape, left if width < height else top))
    assert places == {((40, 60), 12), ((40, 60), 22), ((40, 40), 12), ((40, 40), 22)}
