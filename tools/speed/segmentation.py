"""A step of a TransDA round, against the authors' way: two optimizers, and every map at the image's size."""

from typing import Any

import torch
import torch.nn.functional as F
from mmengine.optim import build_optim_wrapper
from mmengine.structures import PixelData

from mmda_plugins.engine.parts import named

from .setting import Setting, Steps, our_step, scenes


def _stream(count: int, size: tuple[int, int], seed: int) -> Any:
    from mmseg.structures import SegDataSample

    made = scenes(count, *size, seed)
    return lambda: dict(
        inputs=[image for image, _, _ in made],
        data_samples=[
            SegDataSample(
                metainfo=dict(pseudo_label_path=''), gt_sem_seg=PixelData(data=torch.from_numpy(mask).long()[None])
            )
            for _, mask, _ in made
        ],
    )


def transda(setting: Setting) -> Steps:
    from mmda_plugins.seg.adversarial import source_weights, target_weights

    config = setting.config(
        'transda/transda_fpn_r18_day2dusk_stage1.py', 'transda/transda-s_upernet_swin-s_gta2cityscapes_stage1.py'
    )
    config.model.update(mofa=True, teacher_stats='target', terms=[dict(type='SupervisedLoss')])
    config.model.discriminator.update(dynamic_weights=True, class_level=False)
    source = _stream(2, (720, 1280), 0) if setting.paper else _stream(4, (192, 192), 0)
    target = _stream(2, (512, 1024), 1) if setting.paper else _stream(4, (192, 192), 1)
    ours, parts = setting.build(config.model), setting.build(dict(config.model, channels_last=False))
    student, teacher, judge = parts.student, parts.teacher.train(), parts.discriminator
    first = build_optim_wrapper(student, config.optim_wrapper)
    second = build_optim_wrapper(judge, dict(type=config.optim_wrapper.type, optimizer=dict(type='Adam', lr=1e-9)))

    def read(network: Any, batch: dict, learn: bool) -> tuple:
        stages = network.backbone(batch['inputs'])
        features = network.neck(stages) if network.with_neck else stages
        logits, losses = network.decode_head(features), {}
        if learn:
            losses = named('decode', network.decode_head.loss_by_feat(logits, batch['data_samples']))
            if network.with_auxiliary_head:
                losses.update(network._auxiliary_head_forward_train(features, batch['data_samples']))
        return stages[2], logits.detach(), sum(value for name, value in losses.items() if 'loss' in name)

    def peer() -> None:
        with first.optim_context(student):
            labelled, pseudo = (student.data_preprocessor(stream(), True) for stream in (source, target))
            f_s, z_s, source_loss = read(student, labelled, True)
            target_loss = read(student, pseudo, True)[2]
            with torch.no_grad():
                f_t, z_t, _ = read(teacher, pseudo, False)

            def large(maps: torch.Tensor, batch: dict) -> torch.Tensor:
                return F.interpolate(maps, batch['inputs'].shape[2:], mode='bilinear').float()

            def bce(logits: torch.Tensor, label: float, weight: torch.Tensor | None = None) -> torch.Tensor:
                return F.binary_cross_entropy_with_logits(logits[:, 0], torch.full_like(logits[:, 0], label), weight)

            s_s, s_t = large(judge.similarity(f_s.detach()), labelled), large(judge.similarity(f_t), pseudo)
            with torch.no_grad():
                w_s = source_weights(
                    large(z_s, labelled), s_s[:, 0].sigmoid(), torch.ones_like(s_s[:, 0], dtype=torch.bool)
                )
                w_t = target_weights(
                    large(z_t, pseudo), s_t[:, 0].sigmoid(), torch.ones_like(s_t[:, 0], dtype=torch.bool)
                )
            judge.domain.requires_grad_(False)
            fooling = bce(large(judge.domain(f_s), labelled), 0, w_s)
            judge.domain.requires_grad_(True)
            judging = (
                bce(s_s, 1)
                + bce(s_t, 0)
                + bce(large(judge.domain(f_s.detach()), labelled), 1, w_s)
                + bce(large(judge.domain(f_t), pseudo), 0, w_t)
            ) / 2
        first.update_params(source_loss + target_loss + 0.001 * fooling)
        second.update_params(judging)
        for own, other in zip(teacher.parameters(), student.parameters(), strict=True):
            own.data.mul_(0.999).add_(other.data, alpha=0.001)

    return our_step(ours, config, lambda: dict(source=source(), target=dict(target(), weak=target()))), peer
