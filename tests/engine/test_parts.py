"""Terms over shared outputs, and the model as users' hooks and code see it."""

import copy

import pytest
import torch
from mmengine.hooks import Hook
from mmengine.registry import HOOKS, MODELS

from mmda_plugins.data.seeding import seeded
from mmda_plugins.engine import LossTerm
from mmda_plugins.errors import InputError
from support.tiny import CONFIGS, first_batch, runner_for, same_weights, seg_config, train


@MODELS.register_module()
class Entropy(LossTerm):
    def forward(self, outputs):
        probabilities = outputs.student('target').logits.softmax(1)
        return dict(loss_entropy=-(probabilities * probabilities.log()).sum(1).mean())


def with_terms(*names, **options):
    model = dict(terms=[dict(type=name) for name in names], self_training=None, discriminator=None, **options)
    return runner_for(seg_config(options={'model': model}))


@pytest.mark.parametrize('joint_batch', [False, True])
def test_the_order_of_the_terms_changes_nothing_and_each_pass_is_made_once(joint_batch):
    names, found = ['SupervisedLoss', 'SelfTraining', 'DynamicWeightDiscriminator', 'Entropy'], []
    for order in (names, names[::-1]):
        runner, images = with_terms(*order, joint_batch=joint_batch, mofa=False), []
        batch, model = first_batch(runner), runner.model
        model.student.backbone.register_forward_hook(lambda _, given, made, to=images: to.append(len(given[0])))
        with seeded(0):
            losses = model(**batch, mode='loss')
        assert sum(images) == 4 and torch.autograd.grad(losses['loss_entropy'], model.backbone.conv1.weight)[0].any()
        found.append({name: value.item() for name, value in losses.items()})
    assert found[0] == found[1]


@pytest.mark.parametrize(
    ('names', 'message'),
    [(['Sharpen'], 'Sharpen is not a LossTerm'), (['Entropy', 'Entropy'], "'loss_entropy', and so does another")],
)
def test_a_part_in_the_wrong_place_is_named(names, message):
    with pytest.raises(InputError, match=message):
        runner = with_terms(*names)
        runner.model(**first_batch(runner), mode='loss')


@HOOKS.register_module()
class FreezeByName(Hook):
    def before_train_epoch(self, runner):
        for name, weight in runner.model.named_parameters():
            if name.startswith('backbone.'):
                weight.requires_grad = False
        self.start = copy.deepcopy(dict(runner.model.named_parameters()))


@HOOKS.register_module()
class ReadsTheBatch(Hook):
    def before_train_iter(self, runner, batch_idx, data_batch=None):
        data_batch['inputs'].clear()


@pytest.mark.parametrize('task', CONFIGS)
def test_a_hook_that_freezes_layers_by_name_acts_as_in_plain_training(task):
    config = CONFIGS[task]()
    config.custom_hooks.append(dict(type='FreezeByName'))
    runner = train(config)
    start = next(hook for hook in runner.hooks if isinstance(hook, FreezeByName)).start
    for network in (runner.model.student, runner.model.teacher):
        moved = {name.split('.')[0] for name, weight in network.named_parameters() if not weight.equal(start[name])}
        assert 'neck' in moved and 'backbone' not in moved
    assert next(iter(runner.model.named_parameters()))[0].startswith('student.')


def test_a_hook_that_sets_the_mode_reaches_the_student_itself():
    class Evaluates(Hook):
        def before_train_iter(self, runner, batch_idx, data_batch=None):
            runner.model.eval()

    runner = runner_for(seg_config(1))
    runner.register_hook(Evaluates())
    assert not runner.train().student.training


def test_a_hook_that_needs_a_plain_batch_is_refused_by_name():
    config = seg_config()
    config.custom_hooks.append(dict(type='ReadsTheBatch'))
    with pytest.raises(InputError, match='The hook ReadsTheBatch reads'):
        train(config)


@pytest.mark.parametrize('role', ['teacher', 'student'])
def test_every_way_to_predict_reaches_the_network_that_is_tested(role):
    model = MODELS.build(seg_config(options={'model.predict_with': role}).model).eval()
    images, tested = torch.rand(1, 3, 32, 32), getattr(model, role)
    assert not same_weights(model.teacher.state_dict(), model.student.state_dict())
    assert model.extract_feat(images)[0].equal(tested.extract_feat(images)[0])
    for result in (model.predict(images), model(images, mode='predict')):
        assert result[0].seg_logits.data.equal(tested.predict(images)[0].seg_logits.data)
    assert model.backbone is model.student.backbone


def test_save_best_finds_its_metric_when_both_networks_are_scored():
    config, plain = seg_config(1), seg_config()
    config.update(val_cfg=dict(type='BothNetworksValLoop'), val_dataloader=plain.test_dataloader)
    config.update(val_evaluator=plain.test_evaluator)
    config.default_hooks.checkpoint.save_best = 'mIoU'
    hub = train(config).message_hub
    assert hub.get_info('best_score') == hub.get_scalar('val/teacher/mIoU').current()
