"""The probe as a second teacher, on a tiny model with random weights."""

from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

from mmda_plugins.data.atomic import atomic_path
from mmda_plugins.engine import health
from mmda_plugins.engine.configs import load_config
from mmda_plugins.engine.outputs import RUNNERS_OWN
from mmda_plugins.engine.probe import probe_views
from mmda_plugins.foundation.store import PredictionStore, compact, sampled
from mmda_plugins.seg import foundation
from mmda_plugins.seg.foundation import foundation_shares
from mmda_plugins.seg.maps import likeliest_resized, mean_iou, resized
from support.tiny import SEGMENTOR, first_batch, mmda, runner_for, same_weights, seg_config, train


@pytest.mark.parametrize(
    ('scores', 'shares'),
    [
        ((0.8, 0.7, 0.8, 0.4), (0.4225 / 0.4625, 0.09 / 0.13)),  # the first loses half on the target
        ((0.8, 0.9, 0.8, 0.4), (0.3025 / 0.3425, 0)),  # and here is the better one once it has won that back
        ((0.55, 0.68, 0.6, 0.59), (0, 0)),  # thin classes, which the second teacher blurs
        ((0.9, 0.0, 0.0, 0.0), (1 / 1.01, 1 / 1.01)),  # an untrained model
    ],
)
def test_the_second_teacher_counts_only_while_it_is_the_better_one(scores, shares):
    assert foundation_shares(*scores) == pytest.approx(shares)


def test_mean_iou_skips_ignored_pixels_and_absent_classes():
    one, other = torch.tensor([0, 0, 0, 2, 255]), torch.tensor([0, 0, 2, 2, 255])
    assert mean_iou(one, other, 4) == pytest.approx((2 / 3 + 1 / 2) / 2)


def test_classes_taken_in_turn_give_the_labels_of_all_at_once():
    scores = torch.randn(2, 20, 5, 7, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    assert torch.equal(likeliest_resized(scores, (20, 27)).long(), resized(scores, (20, 27)).argmax(1))


def test_a_stored_prediction_is_interpolated_as_the_whole_one_would_be():
    torch.manual_seed(0)
    probabilities, positions = torch.zeros(150, 5, 7), torch.rand(6, 9, 2)
    probabilities.scatter_(0, torch.rand(150, 5, 7).argsort(0)[:3], torch.rand(3, 5, 7).softmax(0))
    wanted = F.grid_sample(probabilities[None], 2 * positions[None] - 1, padding_mode='border', align_corners=False)
    classes, values = compact(probabilities)
    assert classes.nbytes + values.nbytes == 6 * 5 * 7
    torch.testing.assert_close(sampled(classes, values, positions, 150) / 255, wanted[0], atol=0.003, rtol=0)


def test_two_ranks_may_store_one_images_prediction_at_once():
    store, image = PredictionStore(Path('store'), {}), 'scenes/murky/images/0000.jpg'
    with atomic_path(store._file(image), writer=1) as partial:
        store.write(image, *compact(torch.rand(2, 3, 3)))
        partial.write_bytes(store._file(image).read_bytes())
        assert all(RUNNERS_OWN.fullmatch(f'second_teacher/{path.name}') for path in Path('store').iterdir())
    assert len(list(Path('store').iterdir())) == 1 and store.read(image)


def test_a_stored_prediction_is_not_used_for_another_probe_or_a_changed_image():
    image = 'scenes/murky/images/0000.jpg'
    store, other = (PredictionStore(Path('store'), dict(weight=torch.tensor(value))) for value in (1.0, 2.0))
    store.write(image, *compact(torch.rand(2, 3, 3)))
    assert image in store and image not in other
    Path(image).write_bytes(b'another')
    assert image not in store


def test_probabilities_follow_the_view_and_pass_from_one_teacher_to_both():
    config = seg_config(options={'model.labeller': dict(refiners=[dict(type='FoundationProbe', examples=1)])})
    config.train_dataloader.dataset.target.pipeline[1].shared = [dict(type='RandomFlip', prob=1.0)]
    runner = runner_for(config)
    probe = runner.model.labeller.foundation
    probe.value_range[1] = 255  # as if fitted
    first_batch(runner)
    probe.shares.copy_(torch.tensor([1, 0.5]))
    probe.probe.forward = lambda image: torch.eye(4)[[1, 1, 2, 2]].T[:, None]  # the left is class 1
    weak, mean_teacher = next(probe_views(runner, 1)), torch.eye(4)[0].view(1, 4, 1, 1).expand(1, 4, 1, 2)
    assert probe(mean_teacher, weak)[0, :, 0].T.tolist() == [[0, 0, 1, 0], [0, 1, 0, 0]]
    runner.model.target_weight.iteration = 1
    assert probe(mean_teacher, weak)[0, :, 0, 0].tolist() == [0.5, 0, 0.5, 0]


def test_a_run_reads_each_target_image_once_and_resumes_exactly_without_another_fit(capsys, monkeypatch):
    monkeypatch.setattr(foundation, 'foundation_shares', lambda *scores: (0.6, 0.4))
    words = '--steps', 4, '--dry-run', '--set', 'burn_in=0'
    assert mmda('adapt', SEGMENTOR, '--target', 'scenes/murky', '--work-dir', 'out', *words) == 0
    assert 'The foundation model is test_vit' in capsys.readouterr().out
    options = {'default_hooks.checkpoint.max_keep_ckpts': -1, 'log_level': 'WARNING', 'train_dataloader.num_workers': 1}
    whole = train(load_config('out/config.py', dict(options, work_dir='whole'))).model
    assert len(whole.labeller.foundation.seconds) == len(list(Path('whole/second_teacher').iterdir())) == 8
    runner = runner_for(
        load_config('out/config.py', dict(options, work_dir='whole', resume=True, load_from='whole/iter_2.pth'))
    )
    runner.model.labeller.foundation.probe.fit = runner.model.labeller.foundation.probe.forward = None
    assert same_weights(runner.train().state_dict(), whole.state_dict())


@pytest.mark.parametrize(('fall_back', 'weights'), [(False, [1, 1, 0.8, 0.4]), (True, [1, 1, 1, 1])])
def test_pseudo_labels_fade_once_the_second_teacher_is_the_worse(fall_back, weights):
    refiner = dict(type='FoundationProbe', examples=1, fall_back=fall_back)
    runner = runner_for(seg_config(options={'model.labeller': dict(refiners=[refiner])}))
    model, probe = runner.model, runner.model.labeller.foundation
    probe.value_range[1] = 255  # as if fitted
    batch = first_batch(runner)['inputs']
    probe.shares.copy_(torch.tensor([0.8, 0]))
    probe.probabilities = lambda weak, size: torch.eye(4)[1].view(1, 4, 1, 1).expand(len(weak.images), 4, *size)
    probe.is_to_read_ahead, model.target_weight.max_iters = False, 4
    term = next(term for term in model.terms if term.name == 'self_training')
    for model.target_weight.iteration, weight in enumerate(weights):  # its share is 0.8, 0.6, 0.4 and 0.2
        outputs = model.outputs_type(model, batch)
        unweighted = outputs.losses('target')['decode.loss_ce'].item()
        assert term(outputs)['target.decode.loss_ce'].item() == pytest.approx(weight * unweighted)


@pytest.mark.slow
def test_without_a_better_teacher_the_default_learns_labels_alone_and_says_so(capsys, monkeypatch):
    monkeypatch.setattr(foundation, 'foundation_shares', lambda *scores: (0.0, 0.0))
    monkeypatch.setattr(health, 'diagnose', lambda *readings, **limits: 'an alarm, though nothing was learned')

    def adapted(folder, *words):
        assert mmda('adapt', SEGMENTOR, '--target', 'scenes/murky', '--work-dir', folder, '--steps', 4, *words) == 0
        return torch.load(f'{folder}/adapted.pth', weights_only=True)['state_dict'], capsys.readouterr().out

    burned_in, _ = adapted('burned_in', '--set', 'burn_in=1')
    default, said = adapted('default')
    assert 'The second teacher was no better' in said
    taught, said = adapted('taught', '--set', 'guard=False', 'FoundationProbe.fall_back=True')
    assert 'taught nothing: no pseudo-label' not in said
    alike = [same_weights(weights, burned_in) for weights in (default, taught)]
    assert alike == [True, False]
