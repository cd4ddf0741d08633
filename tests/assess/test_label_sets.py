"""Scoring several labelled sets, and sets that say nothing about some classes."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from mmda_plugins.assess import Predictor, compare
from mmda_plugins.assess.scoring import evaluate, score_set
from mmda_plugins.data.owned import file_digest
from mmda_plugins.data.paths import short_names
from mmda_plugins.data.walk import build_dataset
from mmda_plugins.inputs.classes import class_names
from mmda_plugins.inputs.labelled import read_labelled
from mmda_plugins.inputs.user_config import read_user_config
from scenes import write_split
from support.painted import classifier, guesser, segmentor
from support.tiny import DETECTOR


def predictor_of(labelled, **networks):
    return Predictor(labelled.user_config, class_names(labelled.user_config), networks)


def opened(config, checkpoint, *paths):
    user_config = read_user_config(config, {})
    network = user_config.build_network(torch.load(checkpoint)['state_dict'])
    return network, read_labelled(paths, user_config, class_names(user_config), [])


def test_a_camera_that_loses_is_not_hidden_by_one_that_gains(seg):
    write_split(Path('site/dusk'), 8, seed=5, murky=True)
    models = classifier('old.pth', 'scenes/clear'), classifier('new.pth')
    options = dict(max_images=1, cfg_options=dict(val_dataloader=None))
    both = compare(segmentor(), *models, 'scenes/murky', 'out', ['site/dusk', 'scenes/clear'], **options)
    alone = compare('seg.py', *models, 'scenes/murky', 'alone', 'scenes/clear', **options)
    assert (both.outcome, both.verdict, both.target.images) == ('mixed', 'cannot tell', 16)
    assert both.target.label_sets['clear'] == alone.target and alone.verdict == 'worse'
    assert both.summary()[1].startswith('  dusk: BETTER. mIoU') and both.summary()[2].startswith('  clear: WORSE.')
    sets = json.loads(Path('out/scores.json').read_text())['sets']['target']['label_sets']
    assert {name: entry['verdict'] for name, entry in sets.items()} == dict(dusk='better', clear='worse')


def test_a_set_with_no_objects_or_no_image_left_has_no_verdict_and_spoils_no_other(det):
    write_split(Path('empty'), 2, seed=8, murky=True)
    write_split(Path('seen'), 2, seed=9, murky=True)
    coco = json.loads(Path('empty/boxes.json').read_text())
    Path('empty/boxes.json').write_text(json.dumps(dict(coco, annotations=[])))
    paths = 'seen/boxes.json', 'empty/boxes.json', 'scenes/murky_test/boxes.json'
    network, labelled = opened(DETECTOR, guesser('a.pth'), *paths)
    predictor = predictor_of(labelled, before=network, after=network)
    trained_on = set(map(file_digest, Path('seen/images').iterdir()))
    seen, empty, full = score_set(predictor, labelled, trained_on).label_sets.values()
    assert (seen.images, seen.left_out, seen.verdict) == (0, 2, 'not measured')
    assert empty.images == 2 and 'nothing of these classes' in empty.scores[0].reason
    alone = read_labelled(paths[2:], labelled.user_config, class_names(labelled.user_config), [])
    np.testing.assert_equal(full.evaluator, score_set(predictor, alone).evaluator)


def test_sets_are_named_by_as_little_of_their_paths_as_tells_them_apart():
    assert short_names(['/u/north', '/u/south/']) == ['north', 'south']
    assert short_names(['/u/a/labels/x.json', '/u/b/labels/x.json']) == ['a/labels/x.json', 'b/labels/x.json']


def test_boxes_of_an_unlisted_class_are_not_false_in_that_image(det):
    network, labelled = opened(DETECTOR, guesser('a.pth'), 'scenes/murky_test/boxes.json')
    dataset = build_dataset(labelled.dataset)

    def false_boxes():
        (evaluation,) = evaluate(predictor_of(labelled, own=network), dataset, labelled.metrics).values()
        return next(iter(evaluation.readings.values())).tally.outcomes()[:, 1::2]  # by image and class

    expected = false_boxes()
    label = int(expected[0].argmax())
    assert expected[0, label] and expected[1:, label].any()
    dataset.data_list[0]['unlisted'], expected[0, label] = [label], 0
    np.testing.assert_equal(false_boxes(), expected)


def test_pixels_predicted_as_an_unlisted_class_count_neither_way(seg):
    network, labelled = opened(segmentor(), classifier('a.pth', 'scenes/clear'), 'scenes/murky_test')
    dataset = build_dataset(labelled.dataset)
    result = next(predictor_of(labelled, own=network).infer([dataset[0]]))['own'].result
    found, truth = result.pred_sem_seg.data.numpy(), result.gt_sem_seg.data.numpy()
    label = int(np.bincount(found[found > 0]).argmax())
    dataset.data_list[0]['unlisted'] = [label]
    (evaluation,) = evaluate(predictor_of(labelled, own=network), dataset, labelled.metrics).values()
    _, predicted, labelled_pixels = evaluation.readings['mIoU'].tally.areas
    assert predicted[0, label] == 0 and predicted[1:, label].any()
    assert labelled_pixels[0] == pytest.approx(np.bincount(truth[found != label], minlength=4))
