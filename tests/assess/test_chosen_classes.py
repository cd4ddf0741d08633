"""`--classes`."""

import json
import math
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from mmengine.structures import InstanceData
from mmseg.structures import SegDataSample

from mmda_plugins.assess import compare, pick, predict
from mmda_plugins.data.chosen_classes import choose_classes
from mmda_plugins.data.walk import build_dataset
from mmda_plugins.engine.safe_load import load_checkpoint
from mmda_plugins.errors import InputError
from mmda_plugins.inputs.labelled import read_labelled
from mmda_plugins.inputs.usage import Usage
from mmda_plugins.inputs.user_config import read_user_config
from mmda_plugins.seg.unlisted import merged_logits
from support.blobs import blob_detector, write_frame, written_boxes
from support.painted import classifier, guesser, segmentor
from support.tiny import CONFIGS, DETECTOR, first_batch, mmda, runner_for
from support.user_configs import BOXES, PIXELS

CLASSES = ('background', 'car', 'truck', 'traffic light', 'a=b')
SCENE = [(0, 5, 5, 25, 25), (1, 40, 5, 60, 25), (2, 80, 5, 100, 25), (0, 5, 50, 25, 70), (1, 5, 50, 25, 70)]


def test_words_name_classes_and_groups():
    chosen = choose_classes(CLASSES, ['Traffic Light', 'vehicle = truck, car', 'a=b'])
    assert chosen.groups == {'traffic light': [3], 'vehicle': [2, 1], 'a=b': [4]}
    assert chosen.table().tolist() == [3, 1, 1, 0, 2, 3] and chosen.summed([1, 2, 4, 8, 16]) == [8, 6, 16]
    assert choose_classes(CLASSES[::-1], ['car']).others == [4, 0, 1, 2]
    assert choose_classes(CLASSES).is_all and choose_classes(CLASSES, CLASSES).is_all and not chosen.is_all


@pytest.mark.parametrize(
    ('words', 'message'),
    [
        (['bus'], "no class 'bus'. It has background, car"),
        (['car,truck'], 'write a group as'),
        (['vehicle='], "no class ''"),
        (['=car'], 'needs a name'),
        (['car', 'CAR'], 'needs a name that no other has'),
        (['car', 'vehicle=car,truck'], 'car is named twice'),
        (['car=truck'], 'must hold it'),
        (['bg=truck'], 'keep the name'),
    ],
)
def test_bad_words_are_refused(words, message):
    with pytest.raises(InputError, match=message):
        choose_classes(CLASSES, words)


def test_boxes_and_the_tools_lists_hold_only_the_chosen_and_a_group_finds_an_object_once(det):
    write_frame('one', SCENE, (128, 96))
    predict(*blob_detector(), 'one/images', 'out', classes=['blob=disc,square'])
    assert written_boxes('out') == [('blob', 5, 5, 25, 25), ('blob', 5, 50, 25, 70), ('blob', 40, 5, 60, 25)]
    assert [label['name'] for label in json.loads(Path('out/cvat/labels.json').read_bytes())] == ['blob']
    assert Path('out/label-studio/interface.xml').read_text().count('<Label ') == 1


@pytest.mark.parametrize('evaluator', [dict(), dict(_delete_=True, type='VOCMetric', eval_mode='area')])
@pytest.mark.parametrize('names', [('disc', 'square', 'triangle'), ('blob', 'disc', 'triangle')])
def test_a_detector_is_scored_on_the_chosen_whether_labels_name_the_group_or_its_members(det, evaluator, names):
    write_frame('one', SCENE, (128, 96))
    write_frame('labels', [*SCENE[:4], (2, 60, 60, 90, 90)], (128, 96), names=names)  # one triangle is not there
    config, weights = blob_detector(val_evaluator=dict(evaluator))
    labels, classes = ['labels/boxes.json', 'one/images'], ['triangle', 'blob=disc,square']
    result = compare(config, weights, weights, 'scenes/murky', 'out', labels, classes=classes)
    assert result.classes == ['triangle', 'blob'] and len(result.validation.scores[0].classes['after']) == 2
    assert result.target.scores[0].classes['after'] == pytest.approx([50, 100], abs=0.5)
    assert 'square' not in Path('out/scores.json').read_text().replace('blob=disc,square', '')


@pytest.mark.parametrize(('word', 'members'), [('square', [2]), ('pointed=square,triangle', [2, 3]), ('ground', [0])])
def test_a_segmentors_one_class_is_scored_against_all_others(seg, word, members):
    config, weights, shared, either = segmentor(), classifier('a.pth', 'scenes/murky_test'), 0, 0
    plain = predict(config, weights, 'scenes/murky_test/images', 'all').labels
    chosen = predict(config, weights, 'scenes/murky_test/images', 'some', classes=[word]).labels
    for path in plain.iterdir():
        found, truth = (
            np.isin(cv2.imread(f'{x}/{path.name}', 0), members) for x in (plain, 'scenes/murky_test/labels')
        )
        shared, either = shared + (found & truth).sum(), either + (found | truth).sum()
        assert np.array_equal(cv2.imread(str(chosen / path.name), 0), np.where(found, members[0], int(members == [0])))
    result = compare(config, weights, weights, 'scenes/murky', 'out', 'scenes/murky_test', classes=[word])
    for scores in (result.target, result.validation):
        assert scores.scores[0].after == pytest.approx(100 * shared / either, abs=0.01)
    with zipfile.ZipFile('some/cvat/annotations.zip') as archive:
        assert len(archive.read('labelmap.txt').splitlines()) == 2


def write_labelme(shapes):
    rows = [
        dict(label=name, shape_type='polygon', points=[[x, y], [r, y], [r, b], [x, b]]) for name, x, y, r, b in shapes
    ]
    content = dict(version='5', shapes=rows, imagePath='frame.png', imageHeight=96, imageWidth=128)
    Path('one/images/frame.json').write_text(json.dumps(content))


@pytest.mark.parametrize(('name', 'unlisted'), [('blob', [2]), ('disc', [1, 2])])
def test_a_format_without_a_list_of_classes_labels_a_whole_group(det, name, unlisted):
    write_frame('one', SCENE[:2], (128, 96))
    write_labelme([(name, *box) for _, *box in SCENE[:2]])
    (config, weights), classes = blob_detector(), ['blob=disc,square']
    result = compare(config, weights, weights, 'scenes/murky', 'out', 'one/images', classes=classes)
    assert result.target.scores[0].after == 100 and ('does not list square' in str(result.notes)) == (name == 'disc')
    labelled = read_labelled(['one/images'], read_user_config(config).used(Usage(classes=classes)), list(BOXES), [])
    assert build_dataset(labelled.dataset).get_data_info(0)['unlisted'] == unlisted


@pytest.mark.parametrize('classes', [['ground', 'square'], ['square']])
def test_unpainted_pixels_stay_the_background_if_that_is_chosen(seg, classes):
    write_frame('one', SCENE[:2], (128, 96))
    write_labelme([('square', 40, 5, 60, 25)])
    labelled = read_labelled(
        ['one/images'], read_user_config(segmentor()).used(Usage(classes=classes)), list(PIXELS), []
    )
    assert build_dataset(labelled.dataset)[0]['data_samples'].gt_sem_seg.data.unique().tolist() == [0, 2]


def test_check_counts_the_chosen_classes(det, capsys):
    assert mmda('check', DETECTOR, '--classes', 'pointed=square,triangle') == 0
    table, coco = capsys.readouterr().out, json.loads(Path('scenes/clear/boxes.json').read_bytes())
    count = sum(item['category_id'] > 1 for item in coco['annotations'])
    assert 'disc' not in table and table.partition('pointed')[2].split()[1] == str(count)


def test_corrected_masks_of_some_classes_say_nothing_of_the_others(seg):
    config = segmentor()
    pick(config, classifier('a.pth'), 'scenes/murky', 2, 'picked', classes=['pointed=square,triangle'])
    with zipfile.ZipFile('picked/cvat/annotations.zip') as archive:
        archive.extractall('export')

    def read(classes, *paths):
        user_config = read_user_config(config).used(Usage(classes=classes))
        dataset = build_dataset(read_labelled(paths, user_config, list(PIXELS), [], for_training=True).dataset)
        return dataset.get_data_info(0)['unlisted'], dataset[0]['data_samples'].gt_sem_seg.data

    assert read([], 'picked')[0] == [1]
    own, exported = (read(['pointed=square,triangle'], *paths) for paths in (['picked'], ['export', 'picked/images']))
    assert own[0] == exported[0] == [] and torch.equal(own[1], exported[1]) and own[1].unique().tolist() == [0, 2]


def test_a_groups_probability_goes_to_its_first_class():
    logits = torch.tensor([0.1, 0.2, 0.3, 0.4]).log().view(1, 4, 1, 1)
    merged = merged_logits(logits, [SegDataSample(metainfo=dict(class_groups=[[3, 1], [0], [2]]))])
    assert merged.softmax(1).flatten().tolist() == pytest.approx([0.1, 0, 0.3, 0.6])


@pytest.mark.parametrize('soft', [False, True])
def test_a_segmentor_is_not_taught_to_tell_the_other_classes_apart_on_the_target(seg, soft):
    options = {'model.class_groups': [[2], [0, 1, 3]], 'model.self_training.soft': soft, 'model.discriminator': None}
    runner = runner_for(CONFIGS['seg'](options=options))
    batch, model = first_batch(runner), runner.model
    for network, shares in ((model.teacher, [0.1, 0.3, 0.4, 0.2]), (model.student, [0.1, 0.1, 0.2, 0.6])):
        network.decode_head.conv_seg.weight.data.zero_()
        network.decode_head.conv_seg.bias.data = torch.tensor(shares).log()
    loss = model(**batch, mode='loss')['target.loss_soft' if soft else 'target.decode.loss_ce']
    expected = -(0.6 * math.log(0.8) + 0.4 * math.log(0.2)) if soft else -math.log(0.8)
    assert float(loss) == pytest.approx(expected * 64 * 72 / 80**2, rel=0.01)  # the rest of a crop is padding
    assert model.pseudo_counts[1:].sum() == 0 < model.pseudo_counts[0]


def test_pseudo_boxes_are_of_the_chosen_classes_and_one_for_each_object(det):
    labeller = runner_for(CONFIGS['det'](options={'model.class_groups': [[0, 2]]})).model.labeller
    boxes = torch.tensor([[0.0, 0, 9, 9], [0, 0, 9, 9], [20, 20, 30, 30], [40, 40, 50, 50]])
    found = InstanceData(bboxes=boxes, scores=torch.tensor([0.8, 0.9, 0.95, 0.7]), labels=torch.tensor([0, 2, 1, 0]))
    assert labeller.select([found], None)[0].labels.tolist() == [2, 0]
    with pytest.raises(InputError, match='class_groups holds a number'):
        runner_for(CONFIGS['det'](options={'model.class_groups': [[3]]}))


@pytest.mark.slow
@pytest.mark.parametrize('task', ['det', 'seg'])
def test_the_loop_runs_on_a_group_and_the_users_config_loads_the_result(task, capsys):
    config, weights = (DETECTOR, guesser('a.pth')) if task == 'det' else (segmentor(), classifier('a.pth'))
    words = '--target', 'scenes/murky', '--classes', 'pointed=square,triangle'
    assert mmda('pick', config, weights, *words, '--count', 2, '--out', 'picked', '--score-thr', 0.05) == 0
    more = '--checkpoint', weights, '--target-labels', 'picked', '--steps', 4, '--set', 'threshold=0.05'
    assert mmda('adapt', config, *words, *more, '--work-dir', 'out', rehearse=True) == 0
    counts = load_checkpoint('out/training/iter_4.pth')['state_dict']['pseudo_counts'].tolist()
    assert counts[0 if task == 'det' else 1] == 0 < sum(counts)
    read_user_config(config).build_network(load_checkpoint('out/adapted.pth')['state_dict'])
    assert 'disc' not in Path('out/scores.json').read_text() and 'pointed' in Path('out/report.html').read_text()
    assert mmda('adapt', config, *words[:-1], 'squares', '--work-dir', 'bad') == 1
    assert "no class 'squares'" in capsys.readouterr().err and not Path('bad/config.py').exists()
