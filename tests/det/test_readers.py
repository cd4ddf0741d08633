import json
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.registry import DATASETS, METRICS
from PIL import Image

from mmda_plugins.data.checks import check_dataset
from mmda_plugins.errors import InputError

pytestmark = pytest.mark.usefixtures('det')
CLASSES = dict(classes=('traffic light', 'car', 'bus'))


def objects(dataset, index=0):
    return [
        (item['bbox_label'], item['bbox'], item['ignore_flag']) for item in dataset.get_data_info(index)['instances']
    ]


def coco(categories, size=(128, 96), **options):
    """A file with a box for each category, 10 pixels right of the last, saved with a BOM."""
    Path('coco.json').write_text(
        json.dumps(
            dict(
                images=[dict(id=7, file_name='images\\0000.jpg', width=size[0], height=size[1])],
                categories=[dict(id=number, name=name) for number, name in categories.items()]
                + [dict(id=99, name='unused')],
                annotations=[
                    dict(id=index, image_id=7, category_id=number, bbox=[10 * index, 0, 8, 8])
                    for index, number in enumerate(categories)
                ],
            )
        ),
        'utf-8-sig',
    )
    return DATASETS.build(
        dict(
            type='NamedCocoDataset',
            ann_file='coco.json',
            data_prefix=dict(img='scenes/clear'),
            metainfo=CLASSES,
            **options,
        )
    )


def test_coco_classes_are_matched_by_name_in_training_and_scoring():
    dataset = coco({5: 'Bus ', 2: 'TrafficLight'})
    assert objects(dataset) == [(2, [0, 0, 8, 8], 0), (0, [10, 0, 18, 8], 0)]
    assert check_dataset(dataset, 'source').counts == {'traffic light': 1, 'car': 0, 'bus': 1}
    metric = METRICS.build(dict(type='NamedCocoMetric', ann_file='coco.json', classwise=True))
    metric.dataset_meta = CLASSES
    metric.process(
        {},
        [
            dict(
                img_id=7,
                ori_shape=(96, 128),
                pred_instances=dict(
                    bboxes=torch.tensor([[0.0, 0, 8, 8], [50, 0, 58, 8]]),
                    scores=torch.ones(2),
                    labels=torch.tensor([2, 0]),
                ),
            )
        ],
    )
    scores = metric.evaluate(1)
    assert [scores[f'coco/{name}'] for name in ('bus_precision', 'traffic light_precision', 'bbox_mAP')] == [1, 0, 0.5]


def test_an_unknown_name_is_an_error_unless_it_is_listed():
    with pytest.raises(InputError, match="coco.json: the class 'van'"):
        coco({1: 'car', 2: 'van'})
    assert len(objects(coco({1: 'car', 2: 'van'}, ignore_classes=['Van']))) == 1


def test_another_size_is_a_note_unless_the_boxes_are_surely_misplaced():
    assert '0000.jpg (128x96, not 127x96)' in check_dataset(coco({1: 'car'}, size=(127, 96)), 'source').notes[0]
    with pytest.raises(InputError, match='0000.jpg is 128x96 as it is loaded.* for 256x192, and has boxes outside'):
        check_dataset(coco(dict.fromkeys(range(15), 'car'), size=(256, 192)), 'source')
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new('RGB', (128, 96)).save('scenes/clear/images/0000.jpg', exif=exif)
    with pytest.raises(InputError, match='0000.jpg is 96x128 as it is loaded.* for 128x96, by its EXIF rotation'):
        check_dataset(coco({1: 'car'}), 'source')
    unturned = [dict(type='LoadImageFromFile', color_type='color_ignore_orientation')]
    assert not check_dataset(coco({1: 'car'}, pipeline=unturned), 'source').notes


@pytest.mark.parametrize(
    ('old', 'new', 'message'),
    [
        ('[0, 0, 8, 8]', '[null, 0, 8, 8]', 'annotation 0 has the bbox'),
        ('[0, 0, 8, 8]', '[0, 0, 8]', 'not 4 numbers'),
        ('"name": "car"', '"label": "car"', r"categories\[0\] has no 'name'"),
        ('"width": 128', '"width": null', r"images\[0\] has no 'width'"),
    ],
)
def test_coco_errors_name_the_file_and_the_entry(old, new, message):
    coco({1: 'car'})
    Path('coco.json').write_bytes(Path('coco.json').read_bytes().replace(old.encode(), new.encode()))
    with pytest.raises(InputError, match=f'coco.json.*{message}'):
        DATASETS.build(dict(type='NamedCocoDataset', ann_file='coco.json', metainfo=CLASSES))


def voc(*items, size='<size><width>40</width><height>30</height></size>'):
    for folder in ('JPEGImages', 'Annotations'):
        Path('voc', folder).mkdir(parents=True, exist_ok=True)
    Image.new('RGB', (40, 30)).save('voc/JPEGImages/é 1.PNG')
    body = ''.join(
        f'<object><name>{name}</name>{extra}<bndbox><xmin>{box[0]}</xmin><ymin>{box[1]}</ymin><xmax>{box[2]}'
        f'</xmax><ymax>{box[3]}</ymax></bndbox></object>\r\n'
        for name, extra, box in items
    )
    Path('voc/Annotations/é 1.xml').write_text(f'<annotation>{size}{body}</annotation>', 'utf-8-sig')
    Path('voc/list.txt').write_text('\r\né 1\r\n\r\n', 'utf-8-sig')
    return DATASETS.build(dict(type='NamedVOCDataset', data_root='voc', ann_file='list.txt', metainfo=CLASSES))


@pytest.mark.parametrize(
    'size', ['', '<size><width>0</width><height/></size>', '<size><width>40.0</width><height>30</height></size>']
)
def test_voc_as_tools_really_write_it(size):
    dataset = voc(
        (' Car\n', '', (1.5, 2, 11.25, 12)),
        ('bus', '<difficult/>', (1, 1, 5, 5)),
        ('bus', '<difficult>1</difficult>', (1, 1, 9, 9)),
        ('car', '', (7, 7, 7, 20)),
        size=size,
    )
    assert objects(dataset) == [(1, [0.5, 1, 10.25, 11], 0), (2, [0, 0, 4, 4], 0), (2, [0, 0, 8, 8], 1)]
    assert check_dataset(dataset, 'source').images == 1


@pytest.mark.parametrize(
    ('item', 'message'),
    [
        (('van', '', (1, 1, 5, 5)), "the class 'van'"),
        (('car', '', ('1,5', 1, 5, 5)), "'1,5', which is not a number"),
        (('car', '<', (1, 1, 5, 5)), 'cannot be read as XML'),
    ],
)
def test_voc_errors_name_the_file(item, message):
    with pytest.raises(InputError, match=f'é 1.xml.*{message}'):
        voc(item)


@pytest.mark.parametrize('listed', ['', 'list.txt'])
def test_voc_files_are_found_with_the_extension_in_capitals(listed):
    voc(('car', '', (1, 1, 5, 5)))
    Path('voc/Annotations/é 1.xml').rename('voc/Annotations/é 1.XML')
    dataset = DATASETS.build(dict(type='NamedVOCDataset', data_root='voc', ann_file=listed, metainfo=CLASSES))
    assert objects(dataset) == [(1, [0, 0, 4, 4], 0)]


def test_voc_metric_gives_eleven_point_ap_by_class():
    metric = METRICS.build(dict(type='NamedVOCMetric', eval_mode='11points'))
    metric.dataset_meta = CLASSES
    boxes, none = torch.tensor([[0.0, 0, 9, 9], [20, 0, 29, 9]]), dict(bboxes=torch.zeros(0, 4), labels=torch.zeros(0))
    metric.process(
        {},
        [
            dict(
                gt_instances=dict(bboxes=boxes, labels=torch.tensor([1, 1])),
                ignored_instances=none,
                pred_instances=dict(bboxes=boxes[:1], scores=torch.ones(1), labels=torch.tensor([1])),
            )
        ],
    )
    assert metric.evaluate(1)['pascal_voc/AP.car'] == round(6 / 11, 3)


def test_cityscapes_boxes_come_from_the_instance_file_and_fog_picks_its_level():
    instances = np.full((30, 40), 7, np.uint16)
    instances[2:8, 3:9], instances[4:6, 20:22], instances[10:20, 5:7], instances[25:, :4] = 26000, 26000, 24, 29001
    for folder in ('gt/ulm', 'fog/ulm'):
        Path(folder).mkdir(parents=True)
    for frame, content in (('ulm_1', instances), ('ulm_2', instances * 0)):
        Image.fromarray(content).save(f'gt/ulm/{frame}_gtFine_instanceIds.png')
        for level in (0.005, 0.01, 0.02):
            Image.new('RGB', (40, 30)).save(f'fog/ulm/{frame}_leftImg8bit_foggy_beta_{level}.png')
    config = dict(
        type='CityscapesBoxesDataset',
        data_prefix=dict(img='fog', instances='gt'),
        fog=[0.02],
        filter_cfg=dict(filter_empty_gt=True),
    )
    training, testing = DATASETS.build(config), DATASETS.build(dict(config, test_mode=True))
    assert objects(training) == [
        (0, [5, 10, 7, 20], 1),
        (2, [3, 2, 22, 8], 0),
    ]  # a crowd, a car in two parts, no caravan
    assert training.get_data_info(0)['img_path'].endswith('ulm_1_leftImg8bit_foggy_beta_0.02.png')
    assert (len(training), len(testing)) == (1, 2)
