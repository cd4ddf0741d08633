import copy

import pytest
import torch

from mmda_plugins.data.seeding import seeded
from mmda_plugins.engine.history import logged_series
from mmda_plugins.engine.probe import probe_views
from mmda_plugins.errors import InputError
from mmda_plugins.seg import Sharpen
from mmda_plugins.seg.terms.discriminator import Domain, DynamicWeightDiscriminator
from mmda_plugins.seg.views import frame_positions
from support.tiny import first_batch, logged, refiner_of, runner_for, seg_config, train


def losses_of(model, batch):
    with seeded(0):
        return {name: value.item() for name, value in model(**copy.deepcopy(batch), mode='loss').items()}


@pytest.mark.parametrize(('mopl', 'mofa'), [(True, False), (False, True), (False, False)])
def test_each_switch_decides_what_the_momentum_network_feeds(mopl, mofa):
    runner = runner_for(seg_config(options={'model': dict(mopl=mopl, mofa=mofa)}))
    batch = first_batch(runner)
    before = losses_of(runner.model, batch)
    runner.model.teacher.backbone.conv1.weight.neg_()
    after = losses_of(runner.model, batch)
    assert [before[name] != after[name] for name in ('target.decode.loss_ce', 'loss_discriminator')] == [mopl, mofa]


def test_sharpening_gives_pseudo_labels_to_a_class_that_is_never_the_likeliest():
    runner = runner_for(seg_config(options={'model.self_training.soft': True}))
    model, batch = runner.model, first_batch(runner)
    doubtful = torch.tensor([0.98, 0.02, 0, 0]).view(1, 4, 1, 1).repeat(1, 1, 20, 20)
    doubtful[:, :2, :4] = torch.tensor([0.55, 0.45]).view(2, 1, 1)
    model.labeller.refiners = [refiner_of(lambda probabilities, weak: doubtful.expand_as(probabilities))]
    losses_of(model, batch)
    assert model.pseudo_counts[0] and not model.pseudo_counts[1]
    model.labeller.refiners.append(Sharpen())
    losses_of(model, batch)
    assert model.pseudo_counts[1] == 4 * 18 * len(batch['inputs']['target'].images)  # the rest of those rows is padding


def test_the_source_loss_is_the_stock_one_and_padding_is_ignored_on_the_target():
    runner = runner_for(
        seg_config(
            options={
                'model.segmentor.auxiliary_head': dict(
                    type='FCNHead',
                    in_channels=32,
                    channels=8,
                    num_classes=4,
                    in_index=1,
                    loss_decode=dict(type='CrossEntropyLoss', loss_weight=0.4),
                )
            }
        )
    )
    batch = first_batch(runner)
    ours = losses_of(runner.model, batch)
    with seeded(0):
        stock = runner.model.student.loss(*batch['inputs']['source'][:2])
    for name in ('decode.loss_ce', 'aux.loss_ce'):
        assert ours[f'source.{name}'] == pytest.approx(stock[name].item(), rel=1e-4)
    labels = runner.model.outputs_on(batch['inputs']['target'].weak).labels('target')[
        0
    ]  # a 64x72 crop, padded to 80x80
    assert (labels[:64, :72] < 4).all() and (labels[64:] == 255).all() and (labels[:, 72:] == 255).all()


@pytest.mark.parametrize('class_level', [False, True])
def test_ignored_cells_count_in_no_discriminator_loss(class_level):
    torch.manual_seed(0)
    judge = DynamicWeightDiscriminator(class_level=class_level)
    judge.build_layers(4, 3)
    valid = torch.arange(12).expand(1, 5, 12) < 4
    source, target = (Domain(torch.randn(1, 4, 5, 12), torch.randn(1, 3, 5, 12), valid) for _ in range(2))
    before = judge.loss(source, target)
    for domain in (source, target):
        domain.logits[..., 4:] *= 50
        domain.features[..., 7:] *= 50  # beyond what three 3x3 convolutions can see from a valid cell
    torch.testing.assert_close(judge.loss(source, target), before)


def test_the_stats_add_up_the_scores_of_classes_that_win_no_pixel():
    runner = runner_for(seg_config())
    model, weak = runner.model.eval().requires_grad_(False), next(probe_views(runner, 1))
    classifier = model.teacher.decode_head.conv_seg
    classifier.weight.zero_()
    classifier.bias.copy_(torch.tensor([0.55, 0.3, 0.1, 0.05]).log())
    survey = model.pseudo_label_stats(weak)
    assert (survey.evidence / survey.counts[0]).tolist() == pytest.approx([0.55, 0.3, 0.1, 0.05], abs=1e-4)


def test_teacher_statistics_come_from_the_target_or_from_the_student():
    own, averaged = (train(seg_config(1, {'model.teacher_stats': origin})).model for origin in ('target', 'student'))
    torch.testing.assert_close(
        averaged.teacher.backbone.bn1.running_mean, averaged.student.backbone.bn1.running_mean / 4
    )
    runner = runner_for(seg_config())
    weak = first_batch(runner)['inputs']['target'].weak.images
    expected = 0.1 * runner.model.teacher.backbone.conv1(weak).mean((0, 2, 3))
    torch.testing.assert_close(own.teacher.backbone.bn1.running_mean, expected, atol=1e-4, rtol=1e-3)


def test_the_log_has_class_shares_and_smoothness():
    config = seg_config(3, {'train_dataloader.dataset.source.metainfo.classes': ('ground', 'blossom', 'b', 'c')})
    config.custom_hooks.append(dict(type='SmoothnessHook', interval=1, images=1))
    log = logged(train(config))
    assert log['share.ground.source'] == pytest.approx(0.85, abs=0.1)
    assert sum(value for name, value in log.items() if name.startswith('share.')) == pytest.approx(2)
    assert log['loss'] == pytest.approx(sum(value for name, value in log.items() if 'loss_' in name), rel=1e-5)
    series = logged_series('run')
    for name in ('prediction', 'discriminator'):
        assert series[f'smoothness/{name}_student'][0] == [1, 2, 3]
        assert min(series[f'smoothness/{name}_teacher'][1]) > 0


def test_positions_follow_a_pixel_through_a_flip_and_leave_padding_out():
    config = seg_config()
    config.train_dataloader.dataset.target.pipeline[1].shared = [
        dict(type='Resize', scale=(64, 48)),
        dict(type='RandomFlip', prob=1.0),
    ]
    positions, inside = frame_positions(next(probe_views(runner_for(config), 1)), (5, 5))  # of 80x80, padded
    assert positions[0, 0, :4, 0].tolist() == pytest.approx([7 / 8, 5 / 8, 3 / 8, 1 / 8], abs=0.02)
    assert positions[0, :3, 0, 1].tolist() == pytest.approx([1 / 6, 1 / 2, 5 / 6], abs=0.02)
    assert inside[0, :3, :4].all() and inside.sum() == 12


@pytest.mark.parametrize(
    'head',
    [
        dict(loss_decode=[dict(type='CrossEntropyLoss'), dict(type='DiceLoss')]),
        dict(loss_decode=dict(type='CrossEntropyLoss', class_weight=[1, 2, 3, 4])),
        dict(loss_decode=dict(type='LovaszLoss', reduction='none'), sampler=dict(type='OHEMPixelSampler', thresh=0.7)),
        dict(ignore_index=0),
    ],
    ids=['dice', 'class weights', 'lovasz and ohem', 'ignore_index'],
)
def test_ignored_pixels_get_no_gradient_under_any_loss(head):
    runner = runner_for(seg_config(options={'model.segmentor.decode_head': head}))
    model, seen = runner.model, []
    outputs = model.outputs_type(model, first_batch(runner)['inputs'])
    labels = torch.full((2, 80, 80), 255)
    labels[:, :40] = torch.arange(80) // 20
    with model.student.decode_head.conv_seg.register_forward_hook(lambda *args: seen.append(args[2])):
        losses = outputs.losses_on(outputs.student('target'), outputs.view('target').samples, labels)
    (gradient,) = torch.autograd.grad(model.parse_losses(losses)[0], seen)  # at a quarter of the size
    assert gradient[:, :, :10].any() and not gradient[:, :, 11:].any()


@pytest.mark.parametrize(
    ('given', 'message'), [(dict(in_channels=384), 'in_channels=384'), (dict(in_index=4), 'in_index=4')]
)
def test_a_discriminator_that_does_not_fit_the_backbone_is_refused_at_once(given, message):
    with pytest.raises(InputError, match=rf'{message}.*\[16, 32, 64, 128\]'):
        runner_for(seg_config(options={'model.discriminator': given}))


@pytest.mark.parametrize('joint', [True, False])
def test_a_segmentors_own_extract_feat_is_used(joint):
    runner = runner_for(seg_config(options={'model.joint_batch': joint}))
    batch, student = first_batch(runner), runner.model.student
    before, stock = losses_of(runner.model, batch), student.extract_feat
    student.extract_feat = lambda images: stock(images.flip(3))
    after = losses_of(runner.model, batch)
    assert all(
        before[f'{stream}.decode.loss_ce'] != after[f'{stream}.decode.loss_ce'] for stream in ('source', 'target')
    )


@pytest.mark.parametrize('joint', [True, False])
def test_a_joint_batch_gives_batch_norm_both_domains_at_once(joint):
    runner = runner_for(seg_config(options={'model.joint_batch': joint, 'model.discriminator': None}))
    inputs, sizes = first_batch(runner)['inputs'], []
    for layer in (runner.model.student.backbone.norm1, runner.model.student.decode_head.conv_seg):
        layer.register_forward_hook(lambda layer, given, made: sizes.append(len(made)))
    losses = runner.model.loss(inputs)
    assert sizes == ([4, 4] if joint else [2, 2, 2, 2])
    assert losses['source.decode.loss_ce'] != losses['target.decode.loss_ce']
