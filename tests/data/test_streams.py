import itertools
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image

from mmda_plugins.data.loader import build_loader, sampler_notes
from mmda_plugins.data.sampling import Draw, ImageSampler, StepSampler, capped, class_balanced, rare_classes_first
from mmda_plugins.data.streams import as_streams, collate_streams
from mmda_plugins.errors import InputError
from support.tiny import det_config, seg_config


def test_each_image_comes_once_an_epoch_and_equal_sets_are_not_paired():
    source, target = (
        [ImageSampler(stream, np.zeros(50)).index(0, position) for position in range(100)]
        for stream in ('source', 'target')
    )
    assert sorted(source[:50]) == sorted(source[50:]) == sorted(target[:50]) == list(range(50))
    assert source[:50] != source[50:]
    assert sum(one == other for one, other in zip(source, target, strict=True)) < 10


def test_ranks_share_out_the_positions_and_a_late_start_needs_no_replay():
    ranks = [StepSampler(2, rank, 2) for rank in (0, 1)]
    assert [[draw.position for draw in itertools.islice(rank, 4)] for rank in ranks] == [[0, 1, 4, 5], [2, 3, 6, 7]]
    ranks[1].start = 10**12
    assert next(iter(ranks[1])).position == 4 * 10**12 + 2


def test_classes_are_drawn_evenly_and_then_their_images():
    assert class_balanced([[0], [0], [0, 1], []]) == pytest.approx([1 / 9, 1 / 9, 1 / 9 + 1 / 3, 1 / 3])


def test_rare_classes_are_drawn_as_often_as_a_long_run_of_transdas_sampler_draws_them():
    images = [[0, 1]] * 30 + [[0]] * 16 + [[0, 1, 2]] * 3 + [[0, 3]]
    holders = [[index for index, held in enumerate(images) if label in held] for label in range(4)]
    random, counts, drawn = np.random.default_rng(0), np.ones(4), np.zeros(len(images))
    for _ in range(8000):
        weights = 1 / np.log(1.01 + counts / counts.sum())
        index = random.choice(holders[random.choice(4, p=weights / weights.sum())])
        counts[images[index]] += 1
        drawn[index] += 1
    simulated = np.add.reduceat(drawn / drawn.sum(), [0, 30, 46, 49])
    assert np.add.reduceat(rare_classes_first(images), [0, 30, 46, 49]) == pytest.approx(simulated, abs=0.015)
    assert abs(class_balanced(images)[49] - simulated[3]) > 0.05


def test_what_is_over_the_cap_goes_to_the_others_in_proportion():
    assert capped(np.array([0.7, 0.2, 0.05, 0.05])) == pytest.approx([0.5, 1 / 3, 1 / 12, 1 / 12])


def test_an_image_with_one_stray_pixel_does_not_take_over():
    sampler = ImageSampler('source', np.zeros(1000), 4, capped(class_balanced([[0, 1]] * 999 + [[0, 1, 2]])))
    drawn = Counter(sampler.index(0, position) for position in range(3000))
    assert drawn[999] / 3000 == pytest.approx(0.01, abs=0.005) and len(drawn) > 900


@pytest.mark.parametrize('chances', [None, np.full(11, 1 / 11)])
def test_a_batch_comes_from_one_group_and_every_image_is_drawn(chances):
    groups = np.arange(11) % 3 == 0
    sampler = ImageSampler('source', groups, 3, chances)
    batches = np.array([sampler.index(0, position) for position in range(150)]).reshape(-1, 3)
    assert not groups[batches].std(1).any() and len(np.unique(batches)) == 11


def test_the_configs_samplers_decide_grouping_and_balance():
    for name in ('0001', '0002', '0005'):
        Image.new('RGB', (60, 90), 'grey').save(f'scenes/murky/images/{name}.jpg')
    options = det_config().train_dataloader
    options.update(batch_sampler=dict(type='AspectRatioBatchSampler'), sampler=dict(type='ClassAwareSampler'))
    loader = build_loader(dict(options, num_batch_per_epoch=3))
    for batch in itertools.islice(loader, 5):
        assert len({sample.ori_shape for sample in batch['target']['data_samples']}) == 1
    assert loader.dataset.streams['source'].sampler.cumulative and not sampler_notes(options)
    assert 'MultiSourceSampler is not used' in sampler_notes(dict(sampler=dict(type='MultiSourceSampler')))[0]


@pytest.mark.parametrize('config', [det_config, seg_config])
def test_a_sample_depends_on_its_seed_and_place_alone(config):
    streams = as_streams(config(options={'train_dataloader.dataset.rare_classes': True}).train_dataloader.dataset)
    streams.plan_batches(2)
    first, other_seed, again = (collate_streams([streams[Draw(seed, 5)]])['target']['inputs'][0] for seed in (0, 1, 0))
    assert torch.equal(first, again)
    assert not torch.equal(first, other_seed)


def test_each_stream_has_its_own_batch_size():
    streams = as_streams(
        det_config(options={'train_dataloader.dataset.ratio': dict(target=3)}).train_dataloader.dataset
    )
    batch = collate_streams([streams[Draw(0, position)] for position in (0, 1)])
    assert {name: len(part['inputs']) for name, part in batch.items()} == dict(source=2, target=6)
    assert len(batch['target']['weak']['inputs']) == 6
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
