import json
import shutil
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from mmcv.transforms import BaseTransform
from mmdet.datasets import CocoDataset
from mmengine.registry import DATASETS, TRANSFORMS
from PIL import Image

from mmda_plugins.data.labels import LabelReader, label_counts
from mmda_plugins.data.walk import records
from mmda_plugins.errors import InputError
from mmda_plugins.inputs.check import check_inputs
from mmda_plugins.inputs.classes import class_names
from mmda_plugins.inputs.labelled import read_labelled
from mmda_plugins.inputs.source import read_source
from mmda_plugins.inputs.user_config import read_user_config, user_config_of
from support.user_configs import BOXES, LABELS, LOAD, PIXELS, det_user_config, seg_user_config

SOURCE, TEST = 'scenes/clear/boxes.json', 'scenes/murky_test/boxes.json'
TWO = dict(metainfo=dict(classes=('ground', 'thing')))


@DATASETS.register_module(force=True)
class EvenImages(CocoDataset):
    def filter_data(self):
        return self.data_list[::2]


@DATASETS.register_module(force=True)
class NamesFromFile(CocoDataset):
    """As OpenImages and V3Det, which have no classes until they have read their files."""

    METAINFO = {}

    def load_data_list(self):
        self._metainfo['classes'] = [item['name'] for item in json.loads(Path(self.ann_file).read_text())['categories']]
        return super().load_data_list()


@TRANSFORMS.register_module(force=True)
class BrightIsThing(BaseTransform):
    def transform(self, results):
        return dict(results, gt_seg_map=(results['gt_seg_map'] > 127).astype(np.uint8))


@TRANSFORMS.register_module(force=True)
class NeedsScale(BaseTransform):
    def transform(self, results):
        return dict(results, zoom=results['scale_factor'])


def edit(path, change):
    content = json.loads(Path(path).read_text())
    change(content)
    Path(path).write_text(json.dumps(content))
    return content


def edit_masks(change):
    for path in Path('scenes').glob('*/labels/*.png'):
        cv2.imwrite(str(path), change(np.array(Image.open(path))).astype(np.uint8))


def trained(*classes):
    return dict(meta=dict(iter=1, cfg='', dataset_meta=dict(classes=classes)))


def test_the_source_is_the_users_own_config_with_its_filter():
    user_config = det_user_config(source=dict(type='EvenImages'))
    source = read_source(user_config, [])
    assert source.config == user_config.dataset_config('source') and source.stats.images == 4


def test_classes_may_come_from_the_data_sets_files():
    assert read_source(det_user_config(source=dict(type='NamesFromFile', metainfo=None)), []).classes == list(BOXES)


@pytest.mark.parametrize('parent', ['disc', 'shapes'])
def test_a_parent_category_keeps_its_number_even_under_a_repeated_name(parent):
    def as_roboflow(content):
        own = [dict(item, supercategory=parent) for item in content['categories']]
        content['categories'] = [dict(id=0, name=parent, supercategory='none'), *own]

    content, _ = edit(SOURCE, as_roboflow), edit(TEST, as_roboflow)
    classes = dict(metainfo=dict(classes=(parent, *BOXES)))
    user_config = det_user_config(classes, classes)
    user_config.entries['model']['bbox_head']['num_classes'] = 4
    inputs = check_inputs(user_config, target_val=[TEST])
    assert inputs.source.stats.totals == Counter(item['category_id'] for item in content['annotations'])
    assert inputs.target_val.stats.totals == inputs.validation.stats.totals
    assert user_config.datasets.stored_numbers(class_names(user_config)) == [0, 1, 2, 3]


def test_what_stock_skips_is_noted():
    def leave_strays(content):
        content['categories'].append(dict(id=9, name='star'))
        content['annotations'] += [
            dict(content['annotations'][0], id=900, image_id=77),
            dict(content['annotations'][0], id=901, category_id=9),
        ]

    edit(SOURCE, leave_strays)
    read_source(det_user_config(), notes := [])
    assert '1 annotation of an image or a category' in notes[0] and "does not list them: ['star']" in notes[1]


def test_a_class_without_labels_is_an_error_if_the_user_listed_it():
    edit(SOURCE, lambda content: content['categories'][2].update(name='Triangle'))
    with pytest.raises(
        InputError, match=r"no objects of \['triangle'\] in .*boxes.json.*\['Triangle'\].*absent_classes"
    ):
        read_source(det_user_config(), [])
    read_source(det_user_config(absent_classes='triangle'), notes := [])
    assert notes[-1] == 'The source has no objects of triangle.'
    with pytest.raises(InputError, match=r"no pixels of \['sky'\]"):
        read_source(seg_user_config(dict(metainfo=dict(classes=(*PIXELS, 'sky')))), [])
    cityscapes = dict(type='CityscapesDataset', metainfo=None, img_suffix='.jpg', seg_map_suffix='.png')
    read_source(seg_user_config(cityscapes), notes := [])
    assert notes[0].startswith('The source has no pixels of fence')


def test_masks_of_0_and_255_need_a_step_of_the_users_own(monkeypatch):
    edit_masks(lambda mask: (mask > 0) * 255)
    with pytest.raises(InputError, match='scenes/clear/labels hold no class but the first.*0 and 255'):
        read_source(seg_user_config(TWO), [])
    user_config = seg_user_config(
        TWO, TWO, labels=[LABELS, dict(type='BrightIsThing')]
    )  # in training, after the resizing
    source, mask = read_source(user_config, []), cv2.imread('scenes/clear/labels/0000.png', 0) // 255
    assert label_counts(source.dataset)['scenes/clear/images/0000.jpg'] == dict(enumerate(np.bincount(mask.ravel())))
    assert [step['type'] for step in user_config.inference_pipeline()] == [
        'LoadImageFromFile',
        'Resize',
        'PackSegInputs',
    ]
    assert user_config.datasets.stored_numbers(source.classes) == [0, 255]
    loaded, load = [], LabelReader.load
    monkeypatch.setattr(LabelReader, 'load', lambda *arguments: loaded.append(1) or load(*arguments))
    assert label_counts(source.dataset)['scenes/clear/images/0000.jpg'] == Counter(mask.ravel().tolist())
    assert len(loaded) == 1  # the trial: the counts are remembered
    edit_masks(lambda mask: mask // 255)
    with pytest.raises(InputError, match=r'hold the values \[0, 1\].*as your own masks do: \[0, 255\]'):
        read_labelled(['scenes/murky_test'], user_config, source.classes, [])


def test_a_step_that_needs_an_augmentations_result_is_no_failure():
    assert (
        read_source(seg_user_config(labels=[LABELS, dict(type='NeedsScale')]), []).stats.totals.total() == 8 * 128 * 96
    )


def test_a_value_that_the_model_ignores_is_no_stray_label():
    edit_masks(lambda mask: np.where(np.arange(128) < 2, 100, mask))
    with pytest.raises(InputError, match=r'has the labels \[100\]'):
        read_source(seg_user_config(), [])
    user_config = seg_user_config()
    user_config.entries['model']['decode_head']['ignore_index'] = 100
    assert read_source(user_config, []).stats.ignored == 8 * 2 * 96


def test_a_smaller_mask_passes_only_where_it_is_resized_with_its_image():
    Image.open('scenes/clear/labels/0003.png').resize((32, 24), Image.NEAREST).save('scenes/clear/labels/0003.png')
    read_source(seg_user_config(), notes := [])
    assert '0003.jpg (128x96, not 32x24)' in notes[0]
    cropped = [LOAD, LABELS, dict(type='RandomCrop', crop_size=(8, 8)), dict(type='PackSegInputs')]
    with pytest.raises(InputError, match='0003.png is 32x24, but its image'):
        read_source(seg_user_config(dict(pipeline=cropped)), [])


@pytest.mark.parametrize(
    ('change', 'options', 'message'),
    [
        (lambda content: content['images'][1].update(width='128'), {}, r"images\[1\] has the width '128'"),
        (lambda content: content['annotations'][2].update(area=None), {}, r'annotations\[2\] has the area None'),
        (len, dict(metainfo=None, filter_cfg=dict(filter_empty_gt=True), serialize_data=True), 'no images.*person'),
        (len, dict(type='Mine'), "'Mine' is not registered"),
        (len, dict(ann_file='gone.json'), 'gone.json is not there.*--no-source'),
        (
            lambda content: [
                item.update(segmentation=[[0, 0, 9, 0, 9, 9]] * (item['image_id'] != content['images'][5]['id']))
                for item in content['annotations']
            ],
            dict(pipeline=[LOAD, dict(LABELS, with_mask=True), dict(type='PackDetInputs')]),
            'used:\n.*0005.jpg has an object with no segmentation[^\n]*$',
        ),
    ],
)
def test_what_stock_fails_on_is_named(change, options, message):
    edit(SOURCE, change)
    with pytest.raises(InputError, match=message):
        read_source(det_user_config(options), [])


def test_all_problems_come_at_once():
    Path('scenes/murky_test/labels/0001.png').unlink()
    with pytest.raises(InputError) as caught:
        check_inputs(
            seg_user_config(dict(img_suffix='.tif', serialize_data=True)), 'absent.pth', ['nowhere'], ['scenes/murky']
        )
    for part in (
        '5 problems',
        'absent.pth',
        "end in '.tif'",
        '0001.png is missing',
        'holds no labels',
        'nowhere is not',
    ):
        assert part in str(caught.value)


def test_class_numbers_follow_the_coco_file_and_then_whatever_is_left_without_it():
    for path in (SOURCE, TEST):
        edit(path, lambda content: content['categories'].reverse())
    backwards = list(BOXES[::-1])
    assert class_names(det_user_config(), trained(*BOXES)) == backwards and det_user_config().datasets.stored_numbers(
        backwards
    ) == [3, 2, 1]
    assert read_source(det_user_config(), []).dataset.metainfo['classes'] == BOXES[::-1]
    shutil.rmtree('scenes/clear')
    assert class_names(det_user_config(), trained(*BOXES)) == backwards
    shutil.rmtree('scenes/murky_test')
    assert class_names(det_user_config(), trained(*backwards)) == backwards and class_names(det_user_config()) == list(
        BOXES
    )
    inputs = check_inputs(det_user_config(), target=['scenes/murky'], need_source=False)
    assert inputs.validation is None and 'validation set is not scored' in inputs.notes[-1]


@pytest.mark.parametrize(('user_config', 'classes'), [(det_user_config, BOXES), (seg_user_config, PIXELS)])
def test_a_checkpoint_with_its_classes_in_another_order_is_refused(user_config, classes):
    assert class_names(user_config(), trained(*map(str.upper, classes))) == list(classes)
    with pytest.raises(InputError, match='would be swapped'):
        class_names(user_config(), trained(*classes[::-1]))


def test_files_in_different_orders_are_matched_by_name_with_a_note():
    before = [record['instances'] for record in records(det_user_config().try_open('validation'))]
    edit(TEST, lambda content: content['categories'].reverse())
    inputs = check_inputs(det_user_config())
    after = records(inputs.user_config.open(inputs.validation.dataset, 'validation'))
    assert [record['instances'] for record in after] == before and '`mim test` go by number' in inputs.notes[0]
    with pytest.raises(InputError, match='EvenImages numbers the classes of'):
        check_inputs(det_user_config(validation=dict(type='EvenImages')))


def test_keys_that_the_model_itself_renames_are_accepted():
    user_config = det_user_config()
    weights = user_config.build_network().state_dict()
    old = {key.replace('conv_cls', 'fcos_cls').replace('conv_reg', 'fcos_reg'): value for key, value in weights.items()}
    assert torch.equal(user_config.build_network(old).bbox_head.conv_cls.weight, old['bbox_head.fcos_cls.weight'])
    with pytest.raises(InputError, match='conv_cls.weight'):
        user_config.build_network(old | {'bbox_head.fcos_cls.weight': torch.zeros(1)})
    del old['backbone.conv1.weight']
    with pytest.raises(InputError, match='my.py:\n  backbone.conv1.weight is missing from the checkpoint$'):
        user_config.build_network(old)


def test_a_pure_python_config_names_its_ops_as_mmdet_looks_them_up():
    Path('pure.py').write_text(
        'from mmcv.ops import RoIAlign, nms\nfrom mmdet.models import FasterRCNN\n'
        'model = dict(type=FasterRCNN, roi_layer=dict(type=RoIAlign), test_cfg=dict(nms=dict(type=nms)))'
    )
    user_config = read_user_config('pure.py')
    model = user_config.entries['model']
    assert (user_config.task.name, model['roi_layer']['type'], model['test_cfg']['nms']['type']) == (
        'det',
        'RoIAlign',
        'nms',
    )


@pytest.mark.parametrize(
    ('entries', 'message'),
    [
        (dict(data={}), 'mmdet 2.x'),
        (dict(default_scope='mmpose'), "default_scope is 'mmpose'"),
        ({}, 'has no default_scope'),
    ],
)
def test_other_configs_are_refused_with_the_reason(entries, message):
    with pytest.raises(InputError, match=message):
        user_config_of(dict(model=dict(type='FasterRCNN'), **entries), 'my.py')


def test_an_unchanged_source_is_not_looked_through_again_and_a_changed_one_is(monkeypatch):
    first = read_source(seg_user_config(), [])
    counts = label_counts(first.dataset)
    with monkeypatch.context() as patch:
        patch.setattr(LabelReader, '__iter__', None)
        again = read_source(seg_user_config(), [])
        assert again.stats == first.stats and label_counts(again.dataset) == counts
    Image.new('L', (128, 96), 2).save('scenes/clear/labels/0004.png')
    assert label_counts(first.dataset)['scenes/clear/images/0004.jpg'] == {2: 128 * 96}
    assert read_source(seg_user_config(), []).stats != first.stats


def test_a_loader_that_skips_unreadable_images_may():
    Path('scenes/clear/images/0002.jpg').write_text('')
    with pytest.raises(InputError, match='0002.jpg is truncated'):
        read_source(det_user_config(), [])
    read_source(det_user_config(load=dict(LOAD, ignore_empty=True)), notes := [])
    assert 'ignore_empty: scenes/clear/images/0002.jpg' in notes[0]


def test_annotations_without_their_images_are_data_that_is_not_at_hand():
    for path in Path('scenes').glob('*/images/*.jpg'):
        path.unlink()
    with pytest.raises(InputError, match='0000.jpg is not there.*--no-source'):
        read_source(det_user_config(), [])
    assert check_inputs(det_user_config(), need_source=False).validation is None
