import io
import json
import os
import shutil
import zipfile
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from PIL import Image

from mmda_plugins.assess import compare, pick, predict
from mmda_plugins.assess.drawing import colour_of
from mmda_plugins.assess.labelling import mask_stems, unique
from mmda_plugins.assess.selection import representatives
from mmda_plugins.data.owned import file_digest
from mmda_plugins.engine.configs import load_config
from mmda_plugins.errors import InputError
from mmda_plugins.formats.label_studio import brush_rle
from support.painted import classifier, guesser, segmentor
from support.tiny import DETECTOR, mmda


def load(path):
    return json.loads(Path(path).read_bytes())


def saved_anew(folder):
    """As a labelling tool would, with the same pixels."""
    for path in Path(folder).rglob('*.png'):
        cv2.imwrite(str(path), cv2.imread(str(path), cv2.IMREAD_UNCHANGED))


def brush_mask(rle, shape):
    """The alpha channel of a brush region, read bit by bit."""
    bits = io.StringIO(''.join(f'{byte:08b}' for byte in rle))

    def read(width):
        return int(bits.read(width), 2)

    total, word, widths, values = read(32), read(5) + 1, [read(4) + 1 for _ in range(4)], []
    while len(values) < total:
        assert read(1)
        length = read(widths[read(2)]) + 1
        values += [read(word)] * length
    return np.reshape(values, (*shape, 4))[..., 3]


def test_the_brush_code():
    # 8 values of 8 bits, run lengths of 3, 4, 8 and 16 bits; then 4 zeros, and 4 times 255.
    bits = f'{8:032b}00111' + '0010001101111111' + f'111{3:016b}00000000' + f'111{3:016b}11111111' + '00000'
    assert brush_rle(np.array([[False, True]])) == list(int(bits, 2).to_bytes(14, 'big'))
    mask = np.zeros((200, 200), bool)
    mask[150:, 7] = True  # after a run that is too long for one code
    assert np.array_equal(brush_mask(brush_rle(mask), mask.shape), 255 * mask)


def test_boxes_are_stocks_with_the_users_ids_and_each_tool_gets_the_same(det, capsys):
    from mmdet.apis import inference_detector, init_detector

    source = load('scenes/clear/boxes.json')
    for item in source['categories'] + source['annotations']:
        key = 'category_id' if 'bbox' in item else 'id'
        item[key] = {1: 0, 2: 40, 3: 7}[item[key]]
    Path('scenes/clear/boxes.json').write_text(json.dumps(source))
    Path('site/a b').mkdir(parents=True)
    cv2.imwrite('site/a b/big.png', cv2.resize(cv2.imread('scenes/murky/images/0000.jpg'), (256, 192)))
    checkpoint = guesser('a.pth', dataset_meta=dict(classes=('disc', 'square', 'triangle')))
    assert mmda('predict', DETECTOR, checkpoint, '--target', 'site', '--out', 'out', '--score-thr', 0.35) == 0
    assert 'predictions for 1 image' in capsys.readouterr().out
    coco = load('out/annotations.json')
    assert coco['images'] == [dict(id=1, file_name='a b/big.png', width=256, height=192)]
    assert [(item['id'], item['name']) for item in coco['categories']] == [(0, 'disc'), (40, 'square'), (7, 'triangle')]
    stock = inference_detector(init_detector(DETECTOR, checkpoint, device='cpu'), 'site/a b/big.png').pred_instances
    stock = stock[stock.scores >= 0.35].numpy()
    boxes = np.array([item['bbox'] for item in coco['annotations']])
    np.testing.assert_allclose(boxes, np.c_[stock.bboxes[:, :2], stock.bboxes[:, 2:] - stock.bboxes[:, :2]], atol=0.02)
    assert [item['category_id'] for item in coco['annotations']] == [[0, 40, 7][label] for label in stock.labels] != []

    cvat = json.loads(zipfile.ZipFile('out/cvat/annotations.zip').read('annotations/instances_default.json'))
    assert [item['category_id'] for item in cvat['annotations']] == list(stock.labels + 1)
    assert [label['name'] for label in load('out/cvat/labels.json')] == ['disc', 'square', 'triangle']
    assert [item['name'] for item in load('out/cvat/labels.json')[0]['attributes']] == ['is_crowd']
    (task,) = load('out/label-studio/tasks.json')
    values = [region['value'] for region in task['predictions'][0]['result']]
    percent = [[value[key] for key in ('x', 'y', 'width', 'height')] for value in values]
    np.testing.assert_allclose(np.multiply(percent, [2.56, 1.92] * 2), boxes, atol=0.02)
    assert task['data']['image'] == '/data/local-files/?d=a%20b/big.png'
    assert len(ElementTree.parse('out/label-studio/interface.xml').findall('RectangleLabels/Label')) == 3


def test_instance_masks_are_written_scored_and_read_back(det):
    from pycocotools.coco import COCO

    config = load_config(DETECTOR)
    config.model.type = 'MaskRCNN'
    config.model.roi_head.update(
        mask_roi_extractor=config.model.roi_head.bbox_roi_extractor,
        mask_head=dict(type='FCNMaskHead', num_convs=1, in_channels=32, conv_out_channels=8, num_classes=3),
    )
    config.model.test_cfg.rcnn.update(mask_thr_binary=0.2, max_per_img=5)
    config.val_evaluator.metric = config.test_evaluator.metric = ['bbox', 'segm']
    config.dump('masks.py')
    checkpoint = guesser('a.pth', config='masks.py')
    result = pick('masks.py', checkpoint, 'scenes/murky', 2, 'out')
    coco = COCO(result.labels)
    assert len(coco.anns) > 1
    for item in coco.anns.values():
        mask = coco.annToMask(item)
        assert mask.shape == (96, 128) and mask.sum() == item['area'] > 0
    assert ElementTree.parse('out/label-studio/interface.xml').find('PolygonLabels') is not None
    points = load('out/label-studio/tasks.json')[0]['predictions'][0]['result'][0]['value']['points']
    outline = cv2.boundingRect((np.array(points) * (1.28, 0.96)).astype(np.int32))
    np.testing.assert_allclose(outline, cv2.boundingRect(coco.annToMask(coco.anns[1])), atol=2)
    Path('out/export.json').write_text(json.dumps(dict(coco.dataset, predictions={})))
    scored = compare(
        'masks.py', guesser('b.pth', 1, 'masks.py'), checkpoint, 'scenes/murky/images/0000.jpg', 'verdict', 'out'
    )
    assert [(score.name, score.after) for score in scored.target.scores] == [('COCO mAP', 100), ('COCO mask mAP', 100)]


@pytest.mark.parametrize(
    ('dataset', 'values'),
    [
        (dict(), [0, 1, 2, 3]),
        (dict(reduce_zero_label=True), [1, 2, 3, 4]),
        (dict(type='CityscapesDataset', metainfo=dict(classes=('sky', 'road', 'car', 'wall'))), [10, 0, 13, 3]),
    ],
    ids=['plain', 'reduce_zero_label', 'label_map'],
)
def test_masks_are_numbered_as_the_sources_and_read_back_as_they_were_predicted(seg, dataset, values):
    config = segmentor(
        **{
            f'{part}_dataloader.dataset.{key}': value
            for part in ('train', 'val', 'test')
            for key, value in dataset.items()
        }
    )
    checkpoint = classifier('a.pth')
    plain = predict(segmentor('plain.py'), checkpoint, 'scenes/murky/images', 'plain')
    shutil.rmtree('scenes/clear')
    shutil.rmtree('scenes/murky_test')
    result = pick(config, checkpoint, 'scenes/murky/images', 3, 'out')
    for name, path in result.images.items():
        assert Path('out/images', name).read_bytes() == Path(path).read_bytes()
        stored, labels = (
            cv2.imread(str(one.labels / f'{name[:-4]}.png'), cv2.IMREAD_UNCHANGED) for one in (result, plain)
        )
        assert len(np.unique(labels)) > 1 and np.array_equal(stored, np.array(values)[labels])
    with pytest.raises(InputError, match="a model's predictions, with no correction"):
        compare(config, checkpoint, checkpoint, path, 'verdict', 'out')
    saved_anew('out/labels')
    assert compare(config, checkpoint, checkpoint, path, 'verdict', 'out').target.scores[0].after == 100


def test_masks_reach_cvat_and_label_studio(seg):
    result = predict(segmentor(), classifier('a.pth'), 'scenes/murky/images', 'out')
    labels, archive = (
        cv2.imread('out/labels/0003.png', cv2.IMREAD_UNCHANGED),
        zipfile.ZipFile('out/cvat/annotations.zip'),
    )
    rows = [line.split(':') for line in archive.read('labelmap.txt').decode().splitlines()]
    assert [row[0] for row in rows] == ['background', 'ground', 'disc', 'square', 'triangle'] and rows[0][1] == '0,0,0'
    colours = np.array([row[1].split(',') for row in rows[1:]], int)
    assert np.array_equal(Image.open(archive.open('SegmentationClass/0003.png')).convert('RGB'), colours[labels])
    assert archive.read('ImageSets/Segmentation/default.txt').split() == [b'%04d' % n for n in range(8)]
    task = load('out/label-studio/tasks.json')[3]
    assert (result.document_root / unquote(task['data']['image'].partition('=')[2])).samefile(
        'scenes/murky/images/0003.jpg'
    )
    regions = {region['value']['brushlabels'][0]: region['value']['rle'] for region in task['predictions'][0]['result']}
    assert len(regions) == len(np.unique(labels))
    assert np.array_equal(brush_mask(regions['ground'], (96, 128)) > 0, labels == 0)
    assert len({colour_of(label) for label in range(2000)} - {(0, 0, 0)}) == 2000


def test_no_two_images_share_a_file(seg):
    assert mask_stems(['a.jpg', 'A.png', 'a.jpg.png', 'b/a.jpg']) == ['a.jpg', 'A.png', 'a.jpg-2', 'b/a']
    assert unique(['a', 'A', 'a-2', 'a']) == ['a', 'A-3', 'a-2', 'a-4']
    names = ['x/a.jpg', 'x/a.jpeg', 'x_a.jpg', 'café.jpg', os.fsdecode(b'caf\xe9.jpg')]
    Path('site/x').mkdir(parents=True)
    for number, name in enumerate(names):
        shutil.copy(f'scenes/murky/images/{number:04}.jpg', f'site/{name}')
    predict(segmentor(), classifier('a.pth'), 'site', 'all')
    assert len(list(Path('all/labels').rglob('*.png'))) == 5 and os.path.exists(b'all/labels/caf\xe9.png')
    pick('seg.py', 'a.pth', 'site', 5, 'out')
    stems = [sorted(path.stem for path in Path('out', part).iterdir()) for part in ('images', 'labels')]
    assert stems[0] == stems[1] == ['caf%E9', 'café', 'x_a', 'x_a-2', 'x_a-3']


def test_picks_are_typical_then_different():
    points = np.array([0, 1, 2, 3, 4, 50, 51, 52, 70], float)[:, None]
    assert representatives(points, 2) == [4, 6]
    assert representatives(points, 1, labelled=[6]) == [2]
    assert sorted(representatives(np.zeros((3, 2)), 2, labelled=[1])) == [0, 2]


def test_a_pick_covers_both_kinds_of_image_and_passes_over_copies_and_those_trained_on(seg):
    for kind in ('clear', 'murky'):
        shutil.copytree(f'scenes/{kind}/images', f'site/{kind}')
    first = pick(segmentor(), classifier('a.pth'), 'site', 2, 'site/first')
    assert sorted(name[:5] for name in first.images) == ['clear', 'murky']
    shutil.copy('site/clear/0000.jpg', 'site/copy.jpg')
    trained = classifier('b.pth', mmda=dict(labelled=[file_digest(path) for path in first.images.values()]))
    with pytest.raises(InputError, match='the target has 14 different'):
        pick('seg.py', trained, 'site', 15, 'second')
    second = pick('seg.py', trained, 'site', 14, 'second')
    assert not set(second.images) & set(first.images) and 'Passing over 2 images' in ' '.join(second.summary())
    assert not any('first' in path for path in second.images.values())


@pytest.mark.parametrize('correction', ['labels/0000.png', 'labels/new.png', 'export.zip'])
def test_a_corrected_folder_is_never_overwritten(seg, correction, capsys):
    words = (segmentor(), classifier('a.pth'), '--target', 'scenes/murky/images', '--out', 'out')
    assert mmda('pick', *words, '--count', 8) == 0 and mmda('predict', *words) == 1
    assert 'pass --overwrite' in capsys.readouterr().err
    assert mmda('predict', *words, '--overwrite') == 0 and not Path('out/images').exists()
    Path('out', correction).write_text('an hour of work')
    files = {path: path.read_bytes() for path in Path('out').rglob('*.*')}
    assert mmda('pick', *words, '--count', 1, '--overwrite') == mmda('predict', *words, '--overwrite') == 1
    assert correction in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path('out').rglob('*.*')} == files


@pytest.mark.parametrize(
    ('options', 'message'),
    [(dict(count=0), 'from 1 to'), (dict(count=1001), 'from 1 to'), (dict(count=1, score_thr=30), 'from 0 to 1')],
)
def test_bad_numbers_are_refused_at_once(options, message):
    with pytest.raises(InputError, match=message):
        pick('absent.py', 'absent.pth', 'scenes/murky', out='out', **options)
    assert not Path('out').exists()


def test_what_cvat_is_given_reads_back_as_the_same_masks(seg):
    pick(segmentor(), classifier('a.pth'), 'scenes/murky/images', 2, 'out')
    zipfile.ZipFile('out/cvat/annotations.zip').extractall('export')
    saved_anew('export')
    result = compare('seg.py', 'a.pth', 'a.pth', 'out/images', 'verdict', ['export', 'out/images'], max_images=1)
    assert (result.target.images, result.target.scores[0].after) == (2, 100)


def test_a_videos_frames_are_kept_beside_their_predictions(seg):
    video = cv2.VideoWriter('drive.avi', cv2.VideoWriter_fourcc(*'MJPG'), 4, (128, 96))
    for number in range(8):
        video.write(cv2.imread(f'scenes/murky/images/{number:04}.jpg'))
    video.release()
    assert mmda('predict', segmentor(), classifier('a.pth'), '--target', 'drive.avi', '--fps', 2, '--out', 'out') == 0
    frames, masks = (sorted(path.stem for path in Path('out', part).rglob('*.*')) for part in ('images', 'labels'))
    assert len(frames) == 4 and frames == masks
