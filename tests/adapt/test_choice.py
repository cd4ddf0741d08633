"""When a run hands back the user's own checkpoint."""

import dataclasses

import numpy as np
import pytest
import torch

from mmda_plugins.adapt import choice, results
from mmda_plugins.assess.shift import told_apart
from mmda_plugins.engine.health import Reading
from mmda_plugins.inputs.check import check_inputs
from mmda_plugins.inputs.stock import read_stock
from support.tiny import DETECTOR, SEGMENTOR, mmda, same_weights


def health(origin, *readings):
    origin, *readings = (dataclasses.asdict(Reading(0, agreement=1, **fields)) for fields in (origin, *readings))
    return dict(origin=origin, readings=readings, source_shares=[0.5, 0.5], classes=['cat', 'dog'])


USUAL, FEW = dict(counts=[5, 5]), dict(counts=[1, 1])


@pytest.mark.parametrize(
    ('record', 'labelled', 'reason'),
    [
        (health(USUAL, FEW), True, ''),  # false positives may go
        (health(USUAL, dict(FEW, alarm='x'), USUAL), True, ''),
        (health(USUAL, dict(FEW, alarm='x'), FEW), True, 'still amiss: pseudo-labels are vanishing'),
        (health(USUAL, dict(USUAL, alarm='x', trust=0.5), dict(USUAL, trust=0.5)), False, ''),
        (health(USUAL, dict(USUAL, alarm='x', trust=0), dict(USUAL, trust=0)), False, 'health alarm: x'),
        (health(dict(USUAL, second_opinion=0.5), dict(FEW, alarm='x', second_opinion=0.6)), True, ''),
        (health(dict(USUAL, second_opinion=0.5), dict(USUAL, second_opinion=0.4)), True, r'(mIoU 50%) than'),
        (dict(readings=[]), True, ''),
    ],
)
def test_the_targets_evidence(record, labelled, reason):
    found = choice.target_evidence(record, labelled)
    assert reason in found and bool(found) == bool(reason)


def test_two_samples_are_told_apart_only_if_they_differ():
    one, other = np.random.default_rng(0).normal(size=(2, 24, 4))
    assert told_apart(one, other + 2) and not told_apart(one, other) and not told_apart(one, one)


@pytest.mark.parametrize(
    ('target', 'taught', 'worse', 'reason'),
    [
        ('clear', True, True, 'looks like the source'),
        ('clear', True, False, ''),
        ('murky', True, True, ''),
        ('murky', False, True, 'taught nothing'),
    ],
)
def test_the_source_decides_only_for_a_target_like_it_or_one_that_taught_nothing(target, taught, worse, reason):
    stock = read_stock(SEGMENTOR)
    inputs = check_inputs(stock, None, [f'scenes/{target}/images'], None, None, 'frames')
    all_ground, all_discs = networks = [stock.build_network().eval() for _ in range(2)]
    for label, network in enumerate(networks):
        network.decode_head.conv_seg.bias.data[label] = 1000
    pair = (all_ground, all_discs) if worse else (all_discs, all_ground)
    found = choice.source_evidence(inputs, dict(zip(('before', 'after'), pair, strict=True)), taught)
    assert reason in found and bool(found) == bool(reason)


def test_an_objection_hands_back_the_checkpoint_and_says_so(monkeypatch, capsys):
    stock = read_stock(DETECTOR)
    torch.save(dict(state_dict=(start := stock.build_network().state_dict()), meta={}), 'start.pth')
    inputs = check_inputs(stock, None, ['scenes/murky/images'], None, None, 'frames')
    assert len(choice.source_sample(stock, inputs.source.config, 3).images) == 3
    monkeypatch.setattr(results, 'objection', lambda *evidence: 'it was better')
    words = '--checkpoint', 'start.pth', '--target', 'scenes/murky', '--steps', 2, '--work-dir', 'out'
    assert mmda('adapt', DETECTOR, *words) == 0
    assert same_weights(torch.load('out/adapted.pth')['state_dict'], start)
    assert 'your own checkpoint, unchanged: it was better.' in capsys.readouterr().out
