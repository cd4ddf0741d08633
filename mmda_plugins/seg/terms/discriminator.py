"""TransDA's weighted discriminator."""

from typing import NamedTuple

import torch
from mmseg.registry import MODELS
from torch import Tensor, nn
from torch.func import functional_call

from ...engine.attributes import evaluating, replaced
from ...engine.model import TeacherStudent
from ...engine.optim import SideOptim
from ...engine.parts import Losses, LossTerm
from ...errors import InputError
from ..adversarial import binary_domain_loss, class_domain_loss, masked_mean, source_weights, target_weights
from ..maps import known_at, labels_of, resized
from ..outputs import SegOutputs
from ..passes import SegPass


class Domain(NamedTuple):
    """One domain's batch, at the feature map's size."""

    features: Tensor  # (N, C, h, w)
    logits: Tensor  # (N, K, h, w)
    valid: Tensor  # (N, h, w)


def _small_net(channels: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(channels, channels, 3, padding=1),
        nn.LeakyReLU(0.2),
        nn.Conv2d(channels, channels // 2, 3, padding=1),
        nn.LeakyReLU(0.2),
        nn.Conv2d(channels // 2, outputs, 3, padding=1),
    )


@torch.no_grad()
def stage_widths(network: nn.Module) -> list[int]:
    """The channels of each of the backbone's outputs in training, measured on a blank batch."""
    preprocessor = network.data_preprocessor
    channels, size = len(getattr(preprocessor, 'mean', range(3))), preprocessor.size or (256, 256)
    with evaluating(network), replaced(network.backbone, training=True), torch.random.fork_rng(devices=[]):
        stages = network.backbone(torch.zeros(1, channels, *size))
    return [stage.shape[1] for stage in stages]


def _on_both(net: nn.Module, source: Tensor, target: Tensor) -> tuple[Tensor, ...]:
    if source.shape[2:] != target.shape[2:]:
        return net(source).float(), net(target).float()
    return net(torch.cat([source, target])).float().split([len(source), len(target)])


@MODELS.register_module()
class DynamicWeightDiscriminator(LossTerm):
    """TransDA's dynamic discrepancy measurement (Chen et al., 2022): the similarity net S, the discriminator D, and
    the loss that makes source features look like the target's.

    All three terms go into one backward pass. S and D learn from detached features, and the adversarial term sees
    D's weights detached, so each player gets the gradient that an optimizer of its own would give it.

    Args:
        in_index: which backbone output is read; by default the third, or the last of fewer.
        in_channels: its width. That is measured, so this is only a check.
        class_level: a softmax over K source and K target channels, in place of one sigmoid.
        dynamic_weights: weigh pixels by S and entropy. Without them all weigh 1, and there is no S.
        adversarial_weight: the weight of the term that moves the backbone.
        optim: the arguments of `SideOptim`, for the rate, schedule and clipping of S and D.

    Example:
        discriminator=dict(type='DynamicWeightDiscriminator', class_level=True)
    """

    name = 'discriminator'

    def __init__(
        self,
        in_index: int | None = None,
        in_channels: int | None = None,
        class_level: bool = False,
        dynamic_weights: bool = True,
        adversarial_weight: float = 0.001,
        optim: dict | None = None,
    ) -> None:
        super().__init__()
        self.in_index, self.in_channels, self.class_level = in_index, in_channels, class_level
        self.dynamic_weights, self.adversarial_weight = dynamic_weights, adversarial_weight
        self.optim = SideOptim(**(optim or {}))

    def attach(self, model: TeacherStudent) -> None:
        widths = stage_widths(model.student)
        if self.in_index is None:
            self.in_index = min(2, len(widths) - 1)
        if not -len(widths) <= self.in_index < len(widths) or self.in_channels not in (None, widths[self.in_index]):
            raise InputError(
                f'The discriminator has in_index={self.in_index} and in_channels={self.in_channels}, and the '
                f"backbone's outputs have {widths} channels. Leave in_channels out, and it is measured."
            )
        self.build_layers(widths[self.in_index], model.num_classes)

    def build_layers(self, channels: int, classes: int) -> None:
        self.domain = _small_net(channels, 2 * classes if self.class_level else 1)
        self.similarity = _small_net(channels, 1) if self.dynamic_weights else None

    def source_probability(self, features: Tensor) -> Tensor:
        """(N, h, w): how sure D is that each cell comes from the source."""
        output = self.domain(features).float()
        return output.softmax(1).chunk(2, 1)[0].sum(1) if self.class_level else output[:, 0].sigmoid()

    def _term(self, output: Tensor, batch: Domain, weights: Tensor | float, as_source: bool) -> Tensor:
        output = output.float()
        loss = (
            class_domain_loss(output, batch.logits, as_source)
            if self.class_level
            else binary_domain_loss(output, as_source)
        )
        return masked_mean(weights * loss, batch.valid)

    def _domain(self, done: SegPass, labels: Tensor) -> Domain:
        assert self.in_index is not None
        features = done.stages[self.in_index]
        return Domain(features, resized(done.logits.detach(), features.shape[2:]), known_at(labels, features.shape[2:]))

    def forward(self, outputs: SegOutputs) -> Losses:
        target = outputs.teacher() if outputs.model.mofa else outputs.student('target')
        return self.loss(
            self._domain(outputs.student('source'), outputs.labels('source')),
            self._domain(target, labels_of(outputs.view('weak').samples)),
        )

    def loss(self, source: Domain, target: Domain) -> Losses:
        f_s, f_t = source.features.detach(), target.features.detach()
        losses = {}
        w_s: Tensor | float = 1.0
        w_t: Tensor | float = 1.0
        if self.similarity is not None:
            s_s, s_t = _on_both(self.similarity, f_s, f_t)
            losses['loss_similarity'] = (
                masked_mean(binary_domain_loss(s_s, True), source.valid)
                + masked_mean(binary_domain_loss(s_t, False), target.valid)
            ) / 2
            with torch.no_grad():
                w_s = source_weights(source.logits, s_s[:, 0].sigmoid(), source.valid)
                w_t = target_weights(target.logits, s_t[:, 0].sigmoid(), target.valid)
        d_s, d_t = _on_both(self.domain, f_s, f_t)
        losses['loss_discriminator'] = (self._term(d_s, source, w_s, True) + self._term(d_t, target, w_t, False)) / 2
        frozen = {name: weight.detach() for name, weight in self.domain.named_parameters()}
        fooled = functional_call(self.domain, frozen, source.features)
        losses['loss_adversarial'] = self.adversarial_weight * self._term(fooled, source, w_s, False)
        return losses
