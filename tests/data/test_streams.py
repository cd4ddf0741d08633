import itertools
import math
from collections import Counter

import numpy as np
import pytest
import torch

from mmda_plugins.data.sampling import Draw, RareClasses, StepSampler, rare_class_weights, shuffled_index
from mmda_plugins.data.streams import as_streams, collate_streams
from mmda_plugins.errors import InputError
from support.tiny import det_config, seg_config


def test_each_image_comes_once_an_epoch_and_equal_sets_are_not_paired():
    source, target = (
        [shuffled_index(0, stream, position, 50) for position in range(100)] for stream in ('source', 'target')
    )
    assert sorted(source[:50]) == sorted(source[50:]) == sorted(target[:50]) == list(range(50))
    assert source[:50] != source[50:]
    assert sum(one == other for one, other in zip(source, target, strict=True)) < 10


def test_ranks_share_out_the_positions_and_a_late_start_needs_no_replay():
    ranks = [StepSampler(2, rank, 2) for rank in (0, 1)]
    assert [[draw.position for draw in itertools.islice(rank, 4)] for rank in ranks] == [[0, 1, 4, 5], [2, 3, 6, 7]]
    ranks[1].start = 10**12
    assert next(iter(ranks[1])).position == 4 * 10**12 + 2


def test_rare_class_weights():
    common, rare = 1 / math.log(1.91), 1 / math.log(1.11)
    assert rare_class_weights(np.array([90, 10, 0])) == pytest.approx(
        [common / (common + rare), rare / (common + rare), 0]
    )


def test_the_one_image_with_a_rare_class_is_drawn_most():
    sampler = RareClasses([{0: 100}] * 9 + [{0: 90, 1: 10}])
    drawn = Counter(sampler.index(0, 'source', position) for position in range(1000))
    rare = (1 / math.log(1.02)) / (1 / math.log(1.02) + 1 / math.log(2.0))
    assert drawn[9] / 1000 == pytest.approx(rare + (1 - rare) / 10, abs=0.02)


@pytest.mark.parametrize('config', [det_config, seg_config])
def test_a_sample_depends_on_its_seed_and_place_alone(config):
    streams = as_streams(config(options={'train_dataloader.dataset.rare_classes': True}).train_dataloader.dataset)
    first, other_seed, again = (collate_streams([streams[Draw(seed, 5)]])['target']['inputs'][0] for seed in (0, 1, 0))
    assert torch.equal(first, again)
    assert not torch.equal(first, other_seed)


def test_each_stream_has_its_own_batch_size():
    streams = as_streams(
        det_config(options={'train_dataloader.dataset.ratio': dict(target=3)}).train_dataloader.dataset
    )
    batch = collate_streams([streams[Draw(0, position)] for position in (0, 1)])
    assert {name: len(part['inputs']) for name, part in batch.items()} == dict(source=2, target=6, teacher=6)
    assert len({sample.img_path for sample in batch['target']['data_samples']}) == 6


@pytest.mark.parametrize(
    ('option', 'message'),
    [
        (dict(ratio=dict(target=0)), 'whole numbers'),
        (dict(ratio=dict(tagret=1)), 'tagret'),
        (dict(source=dict(indices=0, serialize_data=False)), 'no images'),
    ],
)
def test_what_would_hang_a_sampler_is_refused(option, message):
    with pytest.raises(InputError, match=message):
        as_streams(det_config(options={'train_dataloader.dataset': option}).train_dataloader.dataset)
