# ruff: noqa: E501  (a folder's layout reads best on one line)
import copy
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.evaluator import Evaluator
from mmengine.registry import DATASETS
from mmseg.datasets import BaseSegDataset
from PIL import Image

from mmda_plugins.data.owned import OwnedFolder
from mmda_plugins.data.walk import build_dataset, metainfo_of, records
from mmda_plugins.engine.configs import config_text
from mmda_plugins.errors import InputError
from mmda_plugins.inputs.check import check_inputs
from mmda_plugins.inputs.labelled import read_labelled, validation_set
from support.user_configs import BOXES, LABELS, LOAD, PIXELS, RESIZE, det_user_config, seg_user_config

TEST = 'scenes/murky_test/boxes.json'
# One square of 32 by 24 pixels, at (16, 12) in an image of 128 by 96.
XML = '<annotation><object><name>Square</name><bndbox><xmin>17</xmin><ymin>13</ymin><xmax>49</xmax><ymax>37</ymax></bndbox></object></annotation>'
YOLO, OUTLINE = '{} 0.25 0.25 0.25 0.25\r\n', '0 0.125 0.125 0.375 0.125 0.375 0.375'
IMAGE = object()


@DATASETS.register_module(force=True)
class Shapes(BaseSegDataset):
    METAINFO = dict(classes=PIXELS)


def coco(name, size=(128, 96), category='square'):
    return json.dumps(
        dict(
            images=[dict(id=0, file_name=name, width=size[0], height=size[1])],
            categories=[dict(id=0, name='shapes'), dict(id=5, name=category)],
            annotations=[dict(id=0, image_id=0, category_id=5, bbox=[16, 12, 32, 24], segmentation=[])],
        )
    )


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if content is IMAGE:
            shutil.copy('scenes/murky/images/0000.jpg', name)
        elif isinstance(content, str):
            Path(name).write_text(content)
        else:
            content.save(name)


def evaluate(labelled, predict):
    dataset, evaluator = build_dataset(copy.deepcopy(labelled.dataset)), Evaluator(copy.deepcopy(labelled.metrics))
    evaluator.dataset_meta = metainfo_of(dataset)
    for index in range(len(dataset)):
        sample = dataset[index]['data_samples']
        evaluator.process([dict(sample.to_dict(), **predict(sample))])
    return evaluator.evaluate(len(dataset))


def discs_only(sample):
    boxes = torch.tensor([item['bbox'] for item in sample.instances if item['bbox_label'] == 0]).float().reshape(-1, 4)
    return dict(pred_instances=dict(bboxes=boxes, scores=torch.ones(len(boxes)), labels=torch.zeros(len(boxes)).long()))


@pytest.mark.parametrize(
    ('files', 'paths'),
    [
        ({'d/annotations/instances_default.json': coco('a.jpg'), 'd/images/default/a.jpg': IMAGE}, ['d']),
        ({'d/annotations/instances_default.json': coco('a.jpg'), 'e/a.jpg': IMAGE}, ['d', 'e']),
        ({'d/result.json': coco('..\\..\\upload\\4\\cb0618f6-a.jpg', (None, None)), 'd/images/cb0618f6-a.jpg': IMAGE}, ['d']),
        ({'d/result.json': coco('/data/upload/4/cb0618f6-a.jpg'), 'e/a.jpg': IMAGE}, ['d/result.json', 'e']),
        ({'d/valid/_annotations.coco.json': coco('a.jpg', ('128', '96')), 'd/valid/a.jpg': IMAGE}, ['d']),
        ({'d/.mmda.json': '{}', 'd/annotations.json': coco('x/a.jpg'), 'd/images/x/a.jpg': IMAGE, 'd/cvat/b.json': coco('a.jpg')}, ['d']),
        ({'d/annotations.json': coco('a.jpg'), 'd/images/a.jpg': IMAGE, 'd/to do.txt': 'the rest'}, ['d']),
        ({'d/Annotations/a.xml': XML, 'd/JPEGImages/a.jpg': IMAGE, 'd/ImageSets/Main/default.txt': 'a'}, ['d']),
        ({'d/Annotations/a.xml': XML, 'd/JPEGImages/a.jpg': IMAGE}, ['d/Annotations']),
        ({'d/a.XML': XML, 'd/a.JPG': IMAGE, 'd/unlabelled.jpg': IMAGE}, ['d']),
        ({'d/a.txt': YOLO.format(1), 'd/a.jpg': IMAGE, 'd/notes.txt': 'to do'}, ['d']),
        ({'d/labels/a.txt': YOLO.format(0), 'd/images/a.jpg': IMAGE, 'd/classes.txt': 'square\ndisc', 'd/notes.json': '{}'}, ['d']),
        ({'d/obj_train_data/a.txt': YOLO.format(2), 'd/obj_train_data/a.jpg': IMAGE, 'd/obj.names': 'x\ndisc\nsquare', 'd/train.txt': 'a'}, ['d']),
        ({'d/valid/labels/a.txt': OUTLINE, 'd/valid/images/a.jpg': IMAGE, 'd/data.yaml': "names: ['square']"}, ['d/valid']),
        ({'d/labels/b/a.txt': YOLO.format(7), 'd/images/b/a.jpg': IMAGE, 'd/images/c/a.jpg': IMAGE, 'd/data.yaml': 'names:\n  7: square'}, ['d/data.yaml']),
    ],
)  # fmt: skip
def test_boxes_in_every_form(files, paths):
    write(files)
    user_config = det_user_config()
    (record,) = records(user_config.open(read_labelled(paths, user_config, list(BOXES), []).dataset, 'labelled'))
    assert [(item['bbox_label'], item['bbox']) for item in record['instances']] == [(1, [16, 12, 48, 36])]
    assert (record['width'], record['height']) == (128, 96) and '/c/' not in record['img_path']


@pytest.mark.parametrize(
    ('files', 'message'),
    [
        ({'d/a.jpg': IMAGE}, 'holds no labels'),
        ({'d/a.xml': XML, 'd/b.jpg': IMAGE}, 'have no image in .*: a.xml'),
        ({'d/annotations.xml': '<annotations/>'}, 'Export the task as "CVAT for images"'),
        ({'d/a.json': coco('b.jpg'), 'd/a.jpg': IMAGE}, 'have no image in .*: b.jpg'),
        ({'d/a.json': coco('a.jpg', category='squares'), 'd/a.jpg': IMAGE}, "'squares'.*--cfg-options ignore_classes="),
        ({'d/a.json': coco('a.jpg'), 'd/b.json': coco('a.jpg'), 'd/a.jpg': IMAGE}, 'labelled more than once'),
        ({'d/a.txt': '1 32 24 32 24', 'd/a.jpg': IMAGE}, 'not in shares of the image'),
        ({'d/a.txt': '1 0,25 0,25 0,25 0,25', 'd/a.jpg': IMAGE}, 'a.txt: .* is neither'),
        ({'d/a.txt': YOLO.format(3), 'd/a.jpg': IMAGE}, 'there is no class 3'),
        ({'d/a.txt': YOLO.format(0), 'd/a.jpg': IMAGE, 'd/classes.txt': ''}, 'there is no class 0'),
        ({'d/a.txt': '', 'd/a.jpg': IMAGE}, 'has no objects'),
    ],
)
def test_bad_boxes_are_named(files, message):
    write(files)
    with pytest.raises(InputError, match=message):
        read_labelled(['d'], det_user_config(), list(BOXES), [])


def test_picked_labels_are_noted_until_corrected_and_give_way_to_a_tools_own():
    def read():
        return read_labelled(
            ['d'], det_user_config(), list(BOXES), notes := [], for_training=True
        ).stats.totals, ' '.join(notes)

    write({'d/annotations.json': coco('a.jpg', category='disc'), 'd/images/a.jpg': IMAGE})
    (owned := OwnedFolder('d')).adopt('annotations.json', 'images')
    owned.save()
    totals, notes = read()
    assert totals == {0: 1} and "still a model's predictions" in notes
    with pytest.raises(InputError, match='nothing can be scored against them'):
        read_labelled(['d'], det_user_config(), list(BOXES), [])
    write({'d/images/a.xml': XML})
    assert read() == ({1: 1}, '')
    Path('d/images/a.xml').unlink()
    write({'d/annotations.json': coco('a.jpg', category='triangle')})
    assert read()[0] == {2: 1} and 'predictions' not in read()[1]


def test_the_same_files_get_the_same_score_and_no_file_of_the_users_is_written():
    evaluator = [
        dict(type='CocoMetric', ann_file=TEST, outfile_prefix='mine/results', format_only=True),
        dict(type='DumpDetResults', out_file_path='mine/results.pkl'),
    ]
    inputs = check_inputs(det_user_config(val_evaluator=evaluator), target_val=[TEST], need_source=False)
    for labelled in (inputs.validation, inputs.target_val):
        assert evaluate(labelled, discs_only)['coco/bbox_mAP'] == 0.333
    validation_set(seg_user_config(val_evaluator=dict(type='IoUMetric', output_dir='mine')), list(PIXELS), [])
    assert not Path('mine').exists()


@pytest.mark.parametrize(
    ('evaluator', 'message'),
    [
        (dict(ann_file='other.json'), 'other.json, does not have these images'),
        (dict(ann_file='absent.json'), 'absent.json cannot be read'),
        (dict(ann_file=TEST, metric=['bbox', 'segm']), 'predicts no masks'),
        (dict(ann_file=TEST, metric_items=['mAP_90']), 'cannot score.*mAP_90'),
    ],
)
def test_an_evaluator_that_cannot_score_is_refused(evaluator, message):
    Path('other.json').write_text(coco('a.jpg'))
    with pytest.raises(InputError, match=message):
        validation_set(det_user_config(val_evaluator=dict(type='CocoMetric', **evaluator)), list(BOXES), [])


def test_images_that_are_trained_on_are_not_scored():
    write({'five/a.xml': XML})
    shutil.copy('scenes/murky_test/images/0001.jpg', 'five/a.jpg')
    inputs = check_inputs(det_user_config(), target_val=[TEST], target_labels=['five'], need_source=False)
    for labelled in (inputs.validation, inputs.target_val):
        assert [Path(path).name for path in labelled.images] == ['0000.jpg', '0002.jpg', '0003.jpg']
        assert evaluate(labelled, discs_only)['coco/disc_precision'] == 1
    assert [Path(path).name for path in inputs.target_val.without(labelled.images[:2]).images] == ['0003.jpg']
    assert inputs.target_labels.without(['scenes/murky_test/images/0001.jpg']) is None


@pytest.mark.parametrize('outlines', [True, False])
def test_training_goes_through_the_sources_wrappers_with_masks_where_there_are_any(outlines):
    write({'d/a.txt': OUTLINE if outlines else YOLO.format(0), 'd/a.jpg': IMAGE})
    user_config = det_user_config(val_evaluator=dict(type='CocoMetric', metric=['bbox', 'segm']))
    labelled = read_labelled(['d'], user_config, list(BOXES), [])
    assert labelled.metrics[0]['metric'] == (['bbox', 'segm'] if outlines else 'bbox')
    leaf = dict(user_config.dataset_config('source'), pipeline=[LOAD, dict(LABELS, with_mask=True)])
    steps = [RESIZE, dict(type='FilterAnnotations', by_mask=True), dict(type='PackDetInputs')]
    source = dict(
        type='RepeatDataset', times=3, dataset=dict(type='MultiImageMixDataset', dataset=leaf, pipeline=steps)
    )
    dataset = build_dataset(labelled.for_training(source))
    found = dataset[0]['data_samples'].gt_instances
    assert len(dataset) == 1 and found.bboxes.tensor.tolist() == [[8, 6, 24, 18]] and ('masks' in found) == outlines


MASK = np.tile(np.repeat(np.array([0, 2, 3, 0], np.uint8), 32), (96, 1))
COLOURS = np.array([(0, 0, 0), (9, 9, 200), (250, 50, 83), (0, 128, 0)], np.uint8)
LABELMAP = '# label:color_rgb:parts:actions\nbackground:0,0,0::\ntriangle:0,128,0::\nsquare:250,50,83::\n'


def grey(values=(0, 1, 2, 3)):
    return Image.fromarray(np.array(values, np.uint8)[MASK])


def paletted():
    mask = grey()
    mask.putpalette(COLOURS.ravel().tolist())
    return mask


def loaded(config):
    dataset = build_dataset(copy.deepcopy(config))
    return [dataset[index]['data_samples'].gt_sem_seg.data[0].numpy() for index in range(len(dataset))]


@pytest.mark.parametrize(
    ('files', 'paths'),
    [
        ({'d/images/a.jpg': IMAGE, 'd/images/more/a.jpg': IMAGE, 'd/labels/a.png': grey()}, ['d']),
        ({'e/a.jpg': IMAGE, 'd/a.png': paletted()}, ['d', 'e']),
        ({'d/images/a.jpg': IMAGE, 'd/masks/a.jpg.png': grey().convert('RGB')}, ['d/masks']),
        ({'d/a.jpg': IMAGE, 'd/a.png': grey(), 'e/a.jpg': IMAGE, 'e/a_mask.png': grey().convert('RGBA')}, ['d', 'e']),
        ({'d/images/a.jpg': IMAGE, 'd/images/b.jpg': IMAGE, 'd/labels/a.png': paletted(), 'd/labels/b.png': paletted().convert('RGB')}, ['d']),
        ({'d/JPEGImages/a.jpg': IMAGE, 'd/SegmentationClass/a.png': Image.fromarray(COLOURS[MASK]), 'd/SegmentationObject/a.png': grey(), 'd/labelmap.txt': LABELMAP}, ['d']),
        ({'e/a.jpg': IMAGE, 'd/SegmentationClass/a.png': grey((0, 9, 2, 1)), 'd/labelmap.txt': LABELMAP}, ['d', 'e']),
        ({'d/.mmda.json': '{}', 'd/images/a.jpg': IMAGE, 'd/labels/a.png': grey((0, 0, 0, 1)), 'd/SegmentationClass/a.png': paletted(), 'd/labelmap.txt': LABELMAP}, ['d']),
        ({'d/JPEGImages/a.jpg': IMAGE, 'd/SegmentationClass/a.png': grey((0, 9, 2, 1)), 'd/SegmentationClassVisualization/a.jpg': IMAGE, 'd/class_names.txt': '_background_\ntriangle\nsquare'}, ['d']),
        ({'d/test/a.jpg': IMAGE, 'd/test/a_mask.png': grey((0, 9, 1, 2)), 'd/test/_classes.csv': 'Pixel Value, Class\n0, background\n1, square\n2, triangle'}, ['d']),
    ],
)  # fmt: skip
def test_masks_in_every_form(files, paths):
    write(files)
    user_config = seg_user_config()
    labelled = read_labelled(paths, user_config, list(PIXELS), [])
    source = dict(user_config.dataset_config('source'), pipeline=[LOAD, LABELS, RESIZE, dict(type='PackSegInputs')])
    assert all(np.array_equal(mask, MASK) for mask in loaded(labelled.dataset))
    assert all(np.array_equal(mask, MASK[::2, ::2]) for mask in loaded(labelled.for_training(source)))


@pytest.mark.parametrize(
    ('mask', 'message'),
    [
        (grey((0, 0, 255, 255)), '0 and 255'),
        (Image.fromarray(COLOURS[MASK]), r'a.png .*the colour \(0, 0, 0\) belongs to none'),
        (grey().resize((64, 48), Image.NEAREST), 'a.png is 64x48'),
    ],
)
def test_bad_masks_are_named(mask, message):
    write({'d/images/a.jpg': IMAGE, 'd/labels/a.png': mask})
    with pytest.raises(InputError, match=message):
        read_labelled(['d'], seg_user_config(), list(PIXELS), [])


@pytest.mark.parametrize('with_data', [True, False])
@pytest.mark.parametrize(
    ('options', 'stored'),
    [
        (dict(type='Shapes', metainfo=dict(classes=('ground', 'triangle', 'disc', 'square'))), [0, 3, 1, 2]),
        (dict(reduce_zero_label=True), [1, 2, 3, 4]),
    ],
)
def test_masks_are_numbered_as_the_configs_own(options, stored, with_data):
    write({'d/images/a.jpg': IMAGE, 'd/labels/a.png': grey(stored)})
    if not with_data:
        shutil.rmtree('scenes')
    user_config = seg_user_config(options, options)
    assert user_config.datasets.stored_numbers(list(PIXELS)) == stored
    Path('written.py').write_text(
        config_text(dict(dataset=read_labelled(['d'], user_config, list(PIXELS), []).dataset))
    )
    assert np.array_equal(loaded(Config.fromfile('written.py').dataset)[0], MASK)


def labelme(*shapes):
    return json.dumps(
        dict(
            shapes=[dict(label=name, shape_type=kind, points=points) for name, kind, points in shapes],
            imagePath='a.jpg',
        )
    )


def stripe(name, left):
    return name, 'polygon', [[left, 0], [left + 32, 0], [left + 32, 96], [left, 96]]


def test_polygons_train_a_segmentor_and_find_their_images_in_the_target():
    write({'d/a.json': labelme(stripe('square', 32), stripe('triangle', 64)), 'site/north/a.jpg': IMAGE})
    user_config = seg_user_config()
    inputs = check_inputs(user_config, target=['site'], target_labels=['d'], need_source=False)
    source = dict(user_config.dataset_config('source'), pipeline=[LOAD, LABELS, RESIZE, dict(type='PackSegInputs')])
    Path('written.py').write_text(config_text(dict(dataset=inputs.target_labels.for_training(source))))
    sample = build_dataset(Config.fromfile('written.py').dataset)[0]['data_samples']
    assert np.array_equal(sample.gt_sem_seg.data[0], MASK[::2, ::2]) and (sample.unlisted, sample.background) == (
        [1],
        0,
    )
    assert 'whose labels do not list them: disc.' in ' '.join(inputs.notes)
    write({'d/a.json': labelme(('square', 'rectangle', [[0, 0], [9, 9]]))})
    with pytest.raises(InputError, match='holds only boxes'):
        read_labelled(['d', 'site'], user_config, list(PIXELS), [])


def test_masks_give_a_detector_boxes_if_a_legend_names_their_values():
    write({'d/images/a.jpg': IMAGE, 'd/masks/a.png': grey((0, 0, 2, 1))})
    with pytest.raises(InputError, match='nothing says which class each value is'):
        read_labelled(['d'], det_user_config(), list(BOXES), [])
    write({'d/class_names.txt': '_background_\ntriangle\nsquare'})
    user_config = det_user_config()
    (record,) = records(user_config.open(read_labelled(['d'], user_config, list(BOXES), []).dataset, 'labelled'))
    assert [(item['bbox_label'], item['bbox']) for item in record['instances']] == [
        (1, [32, 0, 64, 96]),
        (2, [64, 0, 96, 96]),
    ]
    assert record['unlisted'] == [0]


def test_a_segmentor_of_over_255_classes_stores_them_as_they_are():
    assert seg_user_config().datasets.stored_numbers([f'class {label}' for label in range(257)]) == list(range(257))


def test_the_configs_own_file_may_lack_an_empty_images_size_but_not_repeat_an_id():
    content = json.loads(Path(TEST).read_text())
    content['images'].append(dict(id=99, file_name='empty.jpg', width=None, height=None))
    write({TEST: json.dumps(content), 'scenes/murky_test/images/empty.jpg': IMAGE})
    assert len(validation_set(det_user_config(), list(BOXES), []).images) == 5
    content['images'][-1].update(content['images'][0], file_name='empty.jpg')
    write({'scenes/clear/boxes.json': json.dumps(content), 'scenes/clear/images/empty.jpg': IMAGE})
    with pytest.raises(InputError, match="'0000.jpg' and 'empty.jpg' share the id"):
        check_inputs(det_user_config())
