"""One loss and one optimizer against TransDA written plainly from its equations, with an optimizer for each player."""

import copy
import math

import pytest
import torch
import torch.nn.functional as F
from mmengine.hooks import Hook

from support.tiny import runner_for, seg_config

STEPS, MOMENTUM, K, ADVERSARIAL = 4, 0.75, 4, 0.5


def read(network, images):
    stages = network.backbone(images)
    return stages[2], network.decode_head(network.neck(stages))


def entropy(logits):
    return torch.distributions.Categorical(logits=logits.permute(0, 2, 3, 1)).entropy() / math.log(K)


def spread(values):
    return (values - values.min()) / (values.max() - values.min())


def plain_transda(student, teacher, similarity, judge, batches, class_level, sgd):
    sides = [*similarity.parameters(), *judge.parameters()]
    first = (
        torch.optim.SGD(student.parameters(), 0.05, 0.9)
        if sgd
        else torch.optim.AdamW(student.parameters(), 1e-3, eps=1e-3)
    )
    second = torch.optim.SGD(sides, 0.01, 0.9) if sgd else torch.optim.Adam(sides, 1e-4, (0.9, 0.99), eps=1e-3)
    schedules = [
        torch.optim.lr_scheduler.PolynomialLR(second, STEPS, 0.9),
        torch.optim.lr_scheduler.ExponentialLR(first, 0.5),
    ]

    def log_domain(features, logits, source):
        if class_level:
            log_p = judge(features).log_softmax(1)
            return (logits.softmax(1).clamp(max=0.9) * (log_p[:, :K] if source else log_p[:, K:])).sum(1)
        p = judge(features)[:, 0].sigmoid()
        return (p if source else 1 - p).log()

    def cross_entropy(logits, labels):
        return F.cross_entropy(F.interpolate(logits, labels.shape[1:], mode='bilinear'), labels)

    for source, labels, weak, strong in batches:
        f_s, z_s = read(student, source)
        with torch.no_grad():
            f_t, z_t = read(teacher, weak)
            pseudo = F.interpolate(z_t.softmax(1), weak.shape[2:], mode='bilinear').argmax(1)
            small_s, small_t = (F.interpolate(z, f.shape[2:], mode='bilinear') for z, f in ((z_s, f_s), (z_t, f_t)))
            w_s = spread(entropy(small_s / 10) - similarity(f_s)[:, 0].sigmoid())
            w_t = spread(similarity(f_t)[:, 0].sigmoid() - entropy(small_t))
        first.zero_grad()
        (
            cross_entropy(z_s, labels)
            + cross_entropy(read(student, strong)[1], pseudo)
            - ADVERSARIAL * (w_s * log_domain(f_s, small_s, False)).mean()
        ).backward()
        second.zero_grad()
        f_s = f_s.detach()
        (
            -(similarity(f_s).sigmoid().log().mean() + (1 - similarity(f_t).sigmoid()).log().mean()) / 2
            - ((w_s * log_domain(f_s, small_s, True)).mean() + (w_t * log_domain(f_t, small_t, False)).mean()) / 2
        ).backward()
        torch.nn.utils.clip_grad_norm_(student.parameters(), 0.5)
        if sgd:
            torch.nn.utils.clip_grad_norm_(sides, 0.01)
        for stepper in (first, second, *schedules):
            stepper.step()
        with torch.no_grad():
            for own, other in zip(teacher.parameters(), student.parameters(), strict=True):
                own.copy_(MOMENTUM * own + (1 - MOMENTUM) * other)


@pytest.mark.parametrize(('class_level', 'sgd'), [(False, False), (True, True)])
def test_weights_after_several_steps_are_equal(class_level, sgd):
    class Record(Hook):
        def before_train(self, runner):
            model = runner.model
            self.parts = model.student, model.teacher, model.discriminator.similarity, model.discriminator.domain
            self.start, self.batches = copy.deepcopy(self.parts), []

        def before_train_iter(self, runner, batch_idx, data_batch=None):
            source, target = runner.model.data_preprocessor(copy.deepcopy(data_batch), True)['inputs'].values()
            labels = torch.cat([sample.gt_sem_seg.data for sample in source.samples])
            self.batches.append((source.images, labels, target.weak.images, target.images))

    config = seg_config(
        STEPS,
        {
            'model.channels_last': False,
            'model.teacher_stats': 'target',
            'model.segmentor.decode_head.dropout_ratio': 0,
            'model.segmentor.data_preprocessor.size': (64, 72),
            'model.discriminator': dict(
                class_level=class_level, adversarial_weight=ADVERSARIAL, optim=dict(max_norm=0.01 if sgd else None)
            ),
            'optim_wrapper.clip_grad': dict(max_norm=0.5),
            'param_scheduler': [dict(type='ExponentialLR', gamma=0.5, by_epoch=False)],
            'optim_wrapper.optimizer': dict(type='SGD', lr=0.05, momentum=0.9) if sgd else dict(lr=1e-3, eps=1e-3),
        },
    )
    runner, record = runner_for(config), Record()
    runner.register_hook(record, 'LOW')
    runner.train()
    plain = [part.train() for part in copy.deepcopy(record.start)]
    plain_transda(*plain, record.batches, class_level, sgd)
    for parts in zip(record.start, record.parts, plain, strict=True):
        start, ours, theirs = (torch.cat([weight.flatten() for weight in part.parameters()]) for part in parts)
        assert (ours - theirs).norm() < 0.01 * (theirs - start).norm()
    torch.testing.assert_close(record.parts[1].backbone.bn1.running_mean, plain[1].backbone.bn1.running_mean)
