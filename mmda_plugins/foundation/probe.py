"""Class probabilities of pixels, from a small head on a frozen encoder."""

import itertools
import math
import statistics
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .encoder import FrozenEncoder, quick_type, resize, token_grid

TOKEN_SIZE = 16  # pixels, at most: about what vision transformers are trained on
MIN_WINDOW, MAX_WINDOW = 12, 24  # tokens a side: enough context, and a bound on the cost of an example
CELLS = 4  # predictions along each side of a token
SAMPLES = 4  # labels kept along each side of a cell
WIDTH = 48
BATCH = 8
Example = tuple[Tensor, Tensor]  # an RGB image (3, H, W) from 0 to 1, and its labels (H, W)


class FitCosts(NamedTuple):
    example_seconds: float  # to draw and encode one
    example_bytes: int
    step_seconds: float


def fit_steps(examples: int) -> int:
    return 100 + 2 * examples


def random_window(example: Example, side: float) -> Example:
    """A square of the example, cut short where the image is smaller."""
    top, left = (int(torch.randint(max(length - round(side), 0) + 1, ())) for length in example[1].shape)
    image, labels = (maps[..., top : top + round(side), left : left + round(side)].clone() for maps in example)
    return image, labels


def class_shares(labels: Tensor, num_classes: int, samples: int) -> Tensor:
    """Each class's share (B, K, h, w) of each square of `samples` labels a side. Ignored pixels count for no class."""
    classes = F.pixel_unshuffle(labels[:, None], samples).long().clamp(max=num_classes)
    shares = torch.zeros(len(labels), num_classes + 1, *classes.shape[2:], device=labels.device)
    return shares.scatter_(1, classes, 1 / samples**2, reduce='add')[:, :num_classes]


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


def _batches(examples: Iterator[Example]) -> Iterator[list[Example]]:
    while batch := list(itertools.islice(examples, BATCH)):
        yield batch


class PixelProbe(nn.Module):
    """Each token's standardised features give class scores, which are interpolated, and a correction for each cell.

    Attributes:
        token_size: the pixels that a token spans, which `fit` chooses.
    """

    def __init__(self, encoder: FrozenEncoder, num_classes: int) -> None:
        super().__init__()
        self.encoder, self.num_classes = encoder, num_classes
        channels = sum(encoder.channels)
        self.register_buffer('mean', torch.zeros(channels))
        self.register_buffer('std', torch.ones(channels))
        self.register_buffer('token_size', torch.tensor(float(TOKEN_SIZE)))
        self.project = nn.Linear(channels, WIDTH)
        self.context = nn.Conv2d(WIDTH, WIDTH, 3, padding=1)
        self.coarse = nn.Conv2d(WIDTH, num_classes, 1)
        self.detail = nn.Conv2d(WIDTH, num_classes * CELLS**2, 1)
        nn.init.zeros_(self.detail.weight)
        nn.init.zeros_(self.detail.bias)
        self.requires_grad_(False)

    @torch.no_grad()
    def fit(self, examples: Iterable[Example], count: int, steps: int | None = None) -> FitCosts:
        """Train on one window of each of `count` examples. Only the windows' features and labels are held.

        A label that is no class is ignored.
        """
        examples, began = iter(examples), time.monotonic()
        first = list(itertools.islice(examples, BATCH))
        side = statistics.median(math.sqrt(labels.numel()) for _, labels in first)
        token_size = min(side / MIN_WINDOW, TOKEN_SIZE)
        tokens = min(round(side / token_size), MAX_WINDOW)
        self.token_size.fill_(token_size)
        windows = (random_window(example, tokens * token_size) for example in itertools.chain(first, examples))
        with torch.autocast(self.mean.device.type, enabled=False):
            features, labels = self._encode_windows(windows, count, tokens)
            first.clear()
            pixels = labels.flatten().bincount(minlength=self.num_classes)[: self.num_classes]
            self.coarse.bias.copy_((pixels / labels.numel() + 1e-4).log())  # too far for a short training to move it
            encoded, steps = time.monotonic(), steps or fit_steps(count)
            self._train(features, labels, steps)
        held = features[0].nbytes + labels[0].nbytes
        return FitCosts((encoded - began) / count, held, (time.monotonic() - encoded) / steps)

    @torch.no_grad()
    def forward(self, image: Tensor) -> Tensor:
        """Probabilities (K, h, w) that span the whole RGB image (3, H, W), at a quarter of `token_size` a cell."""
        with torch.autocast(image.device.type, enabled=False):
            features = self.encoder([image], token_grid(image.shape[1:], float(self.token_size)))
            probabilities = self._logits((features - self.mean) / self.std)[0].softmax(0)
            present = probabilities.amax((1, 2)) > 0.5 / 255  # the others round to 0, however they are averaged
            guide = resize(image.float(), probabilities.shape[1:])
            probabilities[present] = snap_to_edges(probabilities[present], guide)
            return probabilities

    def _logits(self, features: Tensor) -> Tensor:
        """(B, rows, columns, channels) to (B, K, h, w)."""
        quick = torch.float32 if features.is_cuda else quick_type(features.device)  # float16 would need a loss scale
        with torch.autocast('cpu', enabled=quick == torch.bfloat16, cache_enabled=False):
            # Permuted before the GELU, whose gradient torch 2.1 leaves unset on a CPU if it arrives permuted.
            hidden = F.gelu(self.project(features.to(quick)).permute(0, 3, 1, 2))
            hidden = (hidden + F.gelu(self.context(hidden))).float().contiguous()
        coarse = F.interpolate(self.coarse(hidden), scale_factor=CELLS, mode='bilinear')
        return coarse + F.pixel_shuffle(self.detail(hidden), CELLS)

    def _encode_windows(self, windows: Iterator[Example], count: int, tokens: int) -> tuple[Tensor, Tensor]:
        """The standardised features (N, tokens, tokens, channels), and the labels (N, side, side) as bytes."""
        device, side = self.mean.device, tokens * CELLS * SAMPLES
        features = torch.empty(count, tokens, tokens, len(self.mean), dtype=torch.float16, device=device)
        labels = torch.empty(count, side, side, dtype=torch.uint8, device=device)
        moments = torch.zeros(2, len(self.mean), device=device)
        for number, batch in enumerate(_batches(windows)):
            encoded = self.encoder([image.to(device) for image, _ in batch], (tokens, tokens))
            moments += torch.stack([encoded.sum((0, 1, 2)), encoded.square().sum((0, 1, 2))]) / (count * tokens**2)
            features[number * BATCH :][: len(batch)] = encoded
            for index, (_, own) in enumerate(batch, number * BATCH):
                labels[index] = F.interpolate(own[None, None].byte(), (side, side), mode='nearest-exact')[0, 0]
        self.mean.copy_(moments[0])
        self.std.copy_((moments[1] - moments[0].square()).clamp(min=1e-8).sqrt())
        for part in features.split(BATCH):
            part.copy_((part - self.mean) / self.std)
        return features, labels

    def _train(self, features: Tensor, labels: Tensor, steps: int) -> None:
        """Outside this call no parameter takes a gradient."""
        self.requires_grad_(True)
        optimizer = torch.optim.AdamW(self.parameters(), lr=3e-3, weight_decay=0.05)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min((step + 1) / 10, 1 - step / steps))
        with torch.enable_grad():
            for _ in range(steps):
                batch = torch.randint(len(features), (BATCH,))
                kept_channels = F.dropout(torch.ones(BATCH, 1, 1, features.shape[-1]), 0.3).to(features)
                logits = self._logits(features[batch] * kept_channels)
                cross_entropy_and_dice(logits, class_shares(labels[batch], self.num_classes, SAMPLES)).backward()
                optimizer.step()
                optimizer.zero_grad()
                schedule.step()
        self.requires_grad_(False)
