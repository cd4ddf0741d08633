import json
import os
import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from mmengine.dataset import Compose

from mmda_plugins.assess import Model, Training, assess, compare, describe_shift, inference, rehearse, report
from mmda_plugins.assess.changes import Change, Changes
from mmda_plugins.assess.comparison import Comparison
from mmda_plugins.assess.drawing import TINT, colour_of, layer
from mmda_plugins.assess.shift import hardly_found
from mmda_plugins.data.owned import file_digest
from mmda_plugins.errors import InputError
from mmda_plugins.formats.predictions import Boxes
from mmda_plugins.inputs.labelled import validation_set
from mmda_plugins.inputs.target import find_target
from mmda_plugins.inputs.user_config import read_user_config
from scenes import write_split
from support.painted import classifier, guesser, segmentor
from support.tiny import DETECTOR, mmda

CLASSES = ['ground', 'disc', 'square', 'triangle']


@pytest.fixture
def models(seg):
    write_split(Path('labelled'), 8, seed=5, murky=True)
    return classifier('old.pth', 'scenes/clear'), classifier('new.pth')


def scores(folder='out'):
    return json.loads(Path(folder, 'scores.json').read_text())


def weights(path):
    return torch.load(path)['state_dict']


def test_the_headline_is_the_targets_in_the_configs_own_metric(models, capsys, here):
    config = segmentor(**{'val_evaluator.iou_metrics': ['mDice'], 'val_dataloader.dataset.data_root': 'scenes/clear'})
    words = ('--target', 'scenes/murky', '--target-val', 'labelled', '--work-dir', 'out')
    assert mmda('compare', config, *models, *words) == 0
    lines, content = capsys.readouterr().out.splitlines(), scores()
    assert re.match(
        r'On the target: BETTER\. mDice [\d.]+ -> [\d.]+ \(\+.*95% interval.*on 8 labelled images', lines[1]
    )
    assert any(re.search('validation set: mDice.*worse.*on 8 labelled images', line) for line in lines)
    assert 'Use new.pth on the target. Keep old.pth for' in lines[3]
    assert content['metrics'] == dict(validation='mDice', target='mDice') and content['verdict'] == 'better'
    after, target = content['scores']['target']['after'], content['sets']['target']
    assert list(after) == ['all', *CLASSES] and after['all'] == target['evaluator']['after']['mDice']
    assert after['all'] == pytest.approx(np.mean([after[name] for name in CLASSES]), abs=0.02)
    low, high = target['metrics']['mDice']['interval']
    assert 0 < low < after['all'] - content['scores']['target']['before']['all'] < high
    page = Path('out/report.html').read_text()
    assert 'Blind review' not in page and str(here) not in page + json.dumps(content)
    assert cv2.imread('out/before_after.jpg') is not None
    assert compare(config, *models[::-1], 'scenes/murky', 'back', 'labelled', max_images=1).verdict == 'worse'


def test_without_labels_or_source_data_it_says_what_changed_by_class_and_folder(models):
    shutil.copytree('scenes/murky/images', 'site/night')
    Path('site/day').mkdir()
    cv2.imwrite('site/day/empty.png', np.random.default_rng(0).normal((136, 116, 66), 3, (20, 30, 3)))  # murky ground
    shutil.rmtree('scenes')
    result = compare(segmentor(), *models, 'site', 'out')
    assert result.summary()[0] == 'On the target: NOT MEASURED.' and result.validation is None
    assert scores()['scores'] == {} and result.offers_review
    day, night = result.changes.folders.values()
    assert (day.images, night.images, day.amounts['after']) == (1, 8, [100, 0, 0, 0])
    assert result.changes.overall.changed == pytest.approx((day.changed + 8 * night.changed) / 9)
    few = compare('seg.py', *models, 'site', 'few', max_images=3)
    assert few.changes.overall.images == 3 and '3 random ones of the 9 target images' in ' '.join(few.summary())
    same = compare('seg.py', 'new.pth', 'new.pth', 'site', 'same', 'labelled')
    assert same.verdict == 'cannot tell' and not same.offers_review and 'predict alike' in ' '.join(same.summary())


def test_images_that_either_model_was_trained_on_are_neither_scored_nor_reviewed(det):
    files = sorted(Path('scenes/murky_test/images').iterdir())
    first, rest = [file_digest(files[0])], [file_digest(file) for file in files[1:]]
    old, new = guesser('old.pth', mmda=dict(labelled=first)), guesser('new.pth', 1)
    result = compare(DETECTOR, old, new, files[0].parent, 'out', 'scenes/murky_test/boxes.json')
    assert (result.target.images, result.target.left_out, result.validation.images, result.reviewable) == (3, 1, 3, 3)
    assert result.verdict == 'cannot tell' and 'Left out: 1 image' in ' '.join(result.summary())
    coco = json.loads(Path('scenes/murky_test/boxes.json').read_text())
    coco.update(images=coco['images'][1:], annotations=[item for item in coco['annotations'] if item['image_id']])
    Path('scenes/murky_test/three.json').write_text(json.dumps(coco))
    only = dict(cfg_options=dict(val_dataloader=None))
    three = compare(DETECTOR, guesser('clean.pth'), new, files[1], 'three', 'scenes/murky_test/three.json', **only)
    assert three.target.evaluator['before']['coco/bbox_mAP_50'] > 0
    np.testing.assert_equal(three.target.evaluator, result.target.evaluator)
    none = compare(
        DETECTOR,
        old,
        guesser('all.pth', mmda=dict(labelled=rest)),
        files[1],
        'none',
        'scenes/murky_test/boxes.json',
        **only,
    )
    assert none.verdict == 'not measured' and 'No labelled image is left' in ' '.join(none.summary())


def test_users_names_stay_text_and_the_page_stands_alone(models, here, monkeypatch):
    monkeypatch.setenv('SERVICE_TOKEN', 'abc123xyz456')
    names = ['all', '</script><b>', 7, '$a^$']
    classes = {f'{part}_dataloader.dataset.metainfo.classes': names for part in ('train', 'val', 'test')}
    user_config = read_user_config(segmentor(**classes), {})
    shutil.move('scenes/murky/images/0000.jpg', os.fsdecode(b'scenes/murky/images/caf\xe9 <i>{{7*7}}.jpg'))
    reading = dict(step=1, counts=[1, 2, 0, 4], agreement=0.5, trust=1.0, alarm='')
    training = Training(
        'default',
        notes=[f'Read {here}/scenes/list.txt with abc123xyz456'],
        series=dict(loss=([1, 2], [0.5, 0.4])),
        health=dict(readings=[reading], source_shares=[0.25] * 4),
        pseudo_counts=[3, 1, 0, 2],
    )
    result = assess(
        user_config,
        names,
        *(Model(f'{here}/{path}', weights(path)) for path in models),
        find_target(['scenes/murky'], user_config, Path('frames')),
        Path('out'),
        validation=validation_set(user_config, [str(name) for name in names], []),
        training=training,
    )
    assert result.summary()[0].startswith('Warning: No pseudo-labels for 7:')
    page, after = Path('out/report.html').read_text('utf-8'), scores()['scores']['validation']['after']
    assert after['all'] == result.validation.scores[0].after != after['all (class 0)']
    assert 'caf%E9 &lt;i&gt;{{7*7}}.jpg' in page and '&lt;/script&gt;&lt;b&gt;' in page and page.count('</script>') == 1
    assert page.index('No pseudo-labels') < page.index('Which file') and 'raised no alarm' not in page
    assert 'Read list.txt with (hidden)' in page and str(here) not in page
    assert set(re.findall(r'(?:src="|href="|url\()(.{5})', page)) == {'data:'}
    assert page.count('image/svg+xml') == 4


def test_the_page_stays_within_its_size(models, monkeypatch):
    monkeypatch.setattr(report, 'PICTURE_BYTES', 40_000)
    page = compare(segmentor(), *models, 'scenes/murky', 'cut').report.read_text('utf-8')
    assert len(page) < 80_000 and 0 < page.count('class="example"') < 8
    assert 'blind review' not in page  # too few of its images fit


@pytest.mark.parametrize('scale', [None, (64, 48)], ids=['tiled', 'resized'])
def test_a_huge_image_with_many_classes_never_has_all_its_logits_in_memory(seg, scale, monkeypatch):
    user_config = read_user_config(segmentor(classes=150), {})
    network = user_config.build_network(weights(classifier('many.pth', classes=150)))
    pipeline = user_config.inference_pipeline()
    pipeline[1:1] = [dict(type='Resize', scale=scale)] if scale else []
    predictor, sizes = inference.Predictor(user_config, list(map(str, range(150))), dict(own=network)), []
    predictor.transforms = Compose(pipeline[1:])
    stock_result = next(predictor(['scenes/murky/images/0000.jpg']))['own']
    network = predictor.networks['own'].network
    monkeypatch.setattr('mmda_plugins.seg.task.MOST_LOGITS', 150 * 64 * 48)
    postprocess = network.postprocess_result

    def watched(*arguments):
        results = postprocess(*arguments)
        sizes.append(results[0].seg_logits.data.numel())
        return results

    network.postprocess_result = watched
    bounded = next(predictor(['scenes/murky/images/0000.jpg']))['own']
    assert max(sizes) <= 150 * 64 * 48 and bounded.size == (96, 128) and len(np.unique(bounded.labels)) > 1
    assert bounded.difference(stock_result)[0] <= (0.05 if scale else 0)


def test_boxes_predicted_for_a_picture_are_the_stock_ones_scaled(det):
    user_config = read_user_config(DETECTOR, {})
    network = user_config.build_network(weights(guesser('a.pth')))
    predictor = inference.Predictor(user_config, CLASSES[1:], dict(own=network))
    full, half = (next(predictor(['scenes/murky/images/0000.jpg'], side))['own'] for side in (None, 64))
    assert len(full.boxes) and half.size == (48, 64)
    np.testing.assert_allclose(half.boxes * 2, full.boxes, atol=1e-3)


def test_a_box_is_unchanged_only_with_one_counterpart_of_its_class():
    def boxes(*rows):
        rows = np.array(rows, float).reshape(-1, 5)
        return Boxes.of((99, 99), rows[:, :4], np.ones(len(rows)), rows[:, 4].astype(int))

    one = boxes([0, 0, 10, 10, 0], [0, 0, 10, 9, 0], [50, 50, 60, 60, 0], [20, 20, 30, 30, 1])
    other = boxes([0, 0, 10, 8, 0], [50, 50, 60, 60, 1], [20, 20, 30, 26, 1])
    assert [part.tolist() for part in one.unmatched(other)] == [[False, True, True, True], [False, True, True]]
    assert one.difference(other) == (5, 7) and one.difference(boxes()) == boxes().difference(one) == (4, 4)


def test_scores_and_pictures_reach_tensorboard_inside_the_work_folder(models):
    events = pytest.importorskip('tensorboard.backend.event_processing.event_accumulator')
    backends = [
        dict(type='TensorboardVisBackend', save_dir='elsewhere'),
        dict(type='Absent'),
        dict(type='LocalVisBackend'),
    ]
    result = compare(segmentor(**{'visualizer.vis_backends': backends}), *models, 'scenes/murky', 'out', 'labelled', 1)
    (file,) = Path('out/vis_data').iterdir()
    logged, score = events.EventAccumulator(str(file)).Reload(), result.target.scores[0]
    assert [event.value for event in logged.Scalars('target/mIoU/all')] == pytest.approx([score.before, score.after])
    assert logged.Tags()['images'] == ['target/before_after'] and not Path('elsewhere').exists()
    assert len(result.warnings) == 1 and 'did not reach Absent' in result.warnings[0]


def test_nothing_is_lost_to_a_comparison(models):
    def refused(message, *pair, folder='out', **options):
        with pytest.raises(InputError, match=message):
            compare('seg.py', *(pair or models), 'scenes/murky/images', folder, max_images=1, **options)

    segmentor()
    torch.save(dict(state_dict={}), 'empty.pth')
    refused('does not fit', 'old.pth', 'empty.pth')
    refused('is an input', folder='scenes/murky/images')
    refused('is a file', folder='seg.py')
    assert not Path('out').exists()
    compare('seg.py', *models, 'scenes/murky/images', 'out', max_images=1)
    refused('pass --overwrite')
    refused('does not fit', 'old.pth', 'empty.pth', overwrite=True)
    assert scores()['before'] == 'old.pth'
    compare('seg.py', *models[::-1], 'scenes/murky/images', 'out', max_images=1, overwrite=True)
    assert scores()['before'] == 'new.pth'
    Path('out/report.html').write_text('mine')
    refused('changed since', overwrite=True)


def test_the_rehearsal_meets_a_broken_metric_and_leaves_no_trace(models, here):
    user_config = read_user_config(segmentor(), {})
    target, validation = (
        find_target(['scenes/murky'], user_config, Path('frames')),
        validation_set(user_config, CLASSES, []),
    )
    files, state = set(here.rglob('*')), torch.get_rng_state()
    rehearse(user_config, CLASSES, weights('new.pth'), target, None, validation)
    assert set(here.rglob('*')) == files and torch.equal(state, torch.get_rng_state())
    validation.metrics[0]['iou_metrics'] = ['mNothing']
    with pytest.raises(KeyError, match='mNothing'):
        rehearse(user_config, CLASSES, weights('new.pth'), target, None, validation)


def test_the_plan_names_the_classes_that_are_hardly_found(models):
    source = np.array([[4, 4, 1], [4, 4, 1], [4, 4, 0], [4, 4, 0]])
    assert hardly_found(source, np.array([[1, 0.7, 0]])).tolist() == [False, True, False]
    user_config = read_user_config(segmentor(), {})
    cv2.imwrite('white.png', np.full((20, 30, 3), 200, np.uint8))
    clear = sorted(map(str, Path('scenes/clear/images').iterdir()))
    network = user_config.build_network(weights('old.pth'))
    predictor = inference.Predictor(user_config, CLASSES, dict(own=network))
    shift = describe_shift(predictor, clear, ['white.png'])
    assert shift.target == [100, 0, 0, 0] and shift.hardly_found == CLASSES[1:]
    assert 'Hardly found on the target: disc, square, triangle' in shift.lines()[1]
    assert describe_shift(predictor, clear, clear).hardly_found == []


def test_a_model_with_mmcvs_sync_batch_norm_is_scored_without_a_process_group(models):
    head = {'model.decode_head.num_convs': 1, 'model.decode_head.norm_cfg': dict(type='BN')}
    torch.save(dict(state_dict=read_user_config(segmentor(**head), {}).build_network().state_dict()), 'bn.pth')
    config = segmentor('sync.py', **{**head, 'model.decode_head.norm_cfg': dict(type='MMSyncBN')})
    assert compare(config, 'bn.pth', 'bn.pth', 'scenes/murky', 'out', max_images=1).validation.images == 4


def test_instance_masks_are_drawn_where_they_are():
    masks = np.zeros((2, 50, 100), bool)
    masks[0, 30:45, 10:40], masks[1, 30:45, 30:60] = True, True
    found = Boxes.of((50, 100), np.zeros((2, 4)), np.array([0.4, 0.9]), np.array([0, 1]), masks).flattened()
    assert found.boxes.tolist() == [[30, 30, 60, 45], [10, 30, 40, 45]]
    pixels = np.asarray(layer(found, (100, 200), 2))
    assert [tuple(pixels[75, x]) for x in (20, 40, 70)] == [
        (*colour_of(0), 255),
        (*colour_of(0), TINT),
        (*colour_of(1), TINT),
    ]
    assert not pixels[:40].any() and not pixels[60:, 125:].any()


def test_two_detectors_that_find_nothing_are_not_said_to_agree():
    def reasons(boxes):
        changes = Changes('boxes', 2, Change(2, 0.0, dict(before=[boxes], after=[boxes])), {}, [])
        return Comparison('a', 'b', ['cat'], None, None, changes, 0, [], [], Path()).reasons()[-1]

    assert reasons(0).startswith('Neither model finds a box') and 'predict alike' in reasons(1)
