"""Class probabilities of pixels, from a frozen encoder."""

import math
import statistics
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .encoder import FrozenEncoder, resize
from .probe import MAX_WINDOW, MIN_WINDOW, TOKEN_SIZE, Probe, random_window

CELLS = 4  # predictions along each side of a token
WIDTH = 48


def class_shares(labels: Tensor, num_classes: int, side: int) -> Tensor:
    """Each class's share (K, side, side) of each cell of `labels` (H, W). Ignored pixels count for no class."""
    classes = torch.arange(num_classes, device=labels.device)[:, None, None]
    return F.adaptive_avg_pool2d((labels == classes).float(), side)


def cross_entropy_and_dice(logits: Tensor, shares: Tensor) -> Tensor:
    """-Σ y log p / Σ y, plus the classes' mean of 1 - (2 Σ p y + 1) / (Σ p + Σ y + 1). Both are (B, K, H, W)."""
    log_p = logits.log_softmax(1)
    p = log_p.exp() * shares.sum(1, keepdim=True)
    dice = (2 * (p * shares).sum((0, 2, 3)) + 1) / ((p + shares).sum((0, 2, 3)) + 1)
    return -(log_p * shares).sum() / shares.sum().clamp(min=1) + 1 - dice.mean()


def snap_to_edges(maps: Tensor, guide: Tensor, radius: int = 3, rounds: int = 4, softness: float = 0.2) -> Tensor:
    """Average `maps` (K, H, W) over neighbours of like colour in `guide` (C, H, W), `rounds` times.

    A neighbour at a squared colour distance d weighs exp(-d / (softness * the neighbourhood's mean d)), so faint
    edges count as much as strong ones, and light on dark as dark on light.
    """
    height, width = maps.shape[1:]
    offsets = range(2 * radius + 1)

    def neighbours(values: Tensor) -> list[Tensor]:
        padded = F.pad(values, (radius,) * 4, mode='replicate')
        return [padded[:, y : y + height, x : x + width] for y in offsets for x in offsets]

    distances = torch.stack([(other - guide).square().sum(0) for other in neighbours(guide)])
    weights = (-distances / (softness * distances.mean(0) + 1e-5)).softmax(0)
    for _ in range(rounds):
        others, maps = neighbours(maps), torch.zeros_like(maps)
        for weight, other in zip(weights, others, strict=True):
            maps.addcmul_(weight, other)
    return maps


class PixelProbe(Probe):
    """Each token gives class scores, which are interpolated, and a correction for each of its cells."""

    def __init__(self, encoder: FrozenEncoder, num_classes: int) -> None:
        super().__init__(encoder, num_classes, WIDTH)
        self.coarse = nn.Conv2d(WIDTH, num_classes, 1)
        self.detail = nn.Conv2d(WIDTH, num_classes * CELLS**2, 1)
        nn.init.zeros_(self.detail.weight)
        nn.init.zeros_(self.detail.bias)
        self.requires_grad_(False)

    @torch.no_grad()
    def fit(self, examples: Sequence[tuple[Tensor, Tensor]], unlabelled: Sequence[Tensor] = ()) -> None:
        """Train on one window of each example, on this module's device.

        Args:
            examples: RGB images (3, H, W) from 0 to 1, with labels (H, W). A label that is no class is ignored.
            unlabelled: target images, which decide `inverted_share`.
        """
        side = statistics.median(math.sqrt(labels.numel()) for _, labels in examples)
        token_size = min(side / MIN_WINDOW, TOKEN_SIZE)
        tokens = min(round(side / token_size), MAX_WINDOW)
        self.token_size.fill_(token_size)
        windows, targets = [], []
        for image, labels in examples:
            rows, columns = random_window(image, tokens * token_size)
            windows.append(image[:, rows, columns])
            targets.append(class_shares(labels[rows, columns].to(self.mean.device), self.num_classes, tokens * CELLS))
        shares = torch.stack(targets)
        self.coarse.bias.copy_((shares.mean((0, 2, 3)) + 1e-4).log())  # too far for a short training to move it
        with torch.autocast(self.mean.device.type, enabled=False):
            self._train(
                self._encode_windows(windows, unlabelled, tokens),
                lambda features, batch: cross_entropy_and_dice(self._logits(features), shares[batch]),
                steps=100 + 2 * len(examples),
            )

    @torch.no_grad()
    def forward(self, image: Tensor) -> Tensor:
        """Probabilities (K, h, w) that span the whole RGB image (3, H, W), at a quarter of `token_size` a cell."""
        with torch.autocast(image.device.type, enabled=False):
            probabilities = self._logits(self._encode(image))[0].softmax(0)
            return snap_to_edges(probabilities, resize(image.float(), probabilities.shape[1:]))

    def _logits(self, features: Tensor) -> Tensor:
        hidden = self._embed(features)
        coarse = F.interpolate(self.coarse(hidden), scale_factor=CELLS, mode='bilinear')
        return coarse + F.pixel_shuffle(self.detail(hidden), CELLS)
