"""What both heads share: features of square windows, computed once, and a short training on them."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .encoder import FrozenEncoder, quick_type, token_grid

TOKEN_SIZE = 16  # pixels, at most: about what vision transformers are trained on
MIN_WINDOW, MAX_WINDOW = 12, 24  # tokens a side: enough context, and a bound on the cost of an example
BATCH = 8
POLARITY_SAMPLE = 8


def random_window(image: Tensor, side: float) -> tuple[slice, slice]:
    """The rows and columns of a square, cut short where the image is smaller."""
    top, left = (int(torch.randint(max(length - round(side), 0) + 1, ())) for length in image.shape[1:])
    return slice(top, top + round(side)), slice(left, left + round(side))


def share_nearer(queries: Tensor, these: Tensor, those: Tensor) -> float:
    """The share of `queries` whose nearest neighbour, by cosine, is among `these` and not `those`. All are (N, C)."""
    first, second = ((queries @ F.normalize(keys, dim=1).T).amax(1) for keys in (these, those))
    return float((first > second).float().mean())


class Probe(nn.Module):
    """A head on standardised features of a frozen encoder.

    Attributes:
        token_size: the pixels that a token spans, which `fit` chooses.
        inverted_share: the share of the examples that `fit` saw as negatives, from 0 to 0.5. It is how far more than
            half of the target's tokens are nearer to the source's negatives than to the source itself.
    """

    def __init__(self, encoder: FrozenEncoder, num_classes: int, width: int) -> None:
        super().__init__()
        self.encoder, self.num_classes = encoder, num_classes
        channels = sum(encoder.channels)
        self.register_buffer('mean', torch.zeros(channels))
        self.register_buffer('std', torch.ones(channels))
        self.register_buffer('token_size', torch.tensor(float(TOKEN_SIZE)))
        self.register_buffer('inverted_share', torch.tensor(0.0))
        self.project = nn.Linear(channels, width)
        self.context = nn.Conv2d(width, width, 3, padding=1)
        self.requires_grad_(False)

    def _embed(self, features: Tensor) -> Tensor:
        """(B, rows, columns, channels) to (B, width, rows, columns)."""
        quick = quick_type(features.device)
        with torch.autocast('cpu', enabled=quick == torch.bfloat16, cache_enabled=False):
            hidden = F.gelu(self.project(features.to(quick))).permute(0, 3, 1, 2)
            return (hidden + F.gelu(self.context(hidden))).float().contiguous()

    def _encode(self, image: Tensor) -> Tensor:
        return (self.encoder([image], token_grid(image.shape[1:], float(self.token_size))) - self.mean) / self.std

    def _encode_windows(self, windows: Sequence[Tensor], unlabelled: Sequence[Tensor], tokens: int) -> Tensor:
        """The standardised features (N, tokens, tokens, channels) to train on."""

        def encode(images: Sequence[Tensor]) -> Tensor:
            batches = (images[start : start + BATCH] for start in range(0, len(images), BATCH))
            return torch.cat(
                [self.encoder([x.to(self.mean.device) for x in part], (tokens, tokens)) for part in batches]
            )

        share = 0.0
        if len(unlabelled):
            side = tokens * float(self.token_size)
            target = [image[(..., *random_window(image, side))] for image in unlabelled[:POLARITY_SAMPLE]]
            source = windows[:POLARITY_SAMPLE]
            samples = (encode(images).flatten(0, 2) for images in (target, [1 - image for image in source], source))
            share = max(share_nearer(*samples) - 0.5, 0.0)
        inverted = torch.rand(len(windows)) < share
        features = encode([1 - image if invert else image for image, invert in zip(windows, inverted, strict=True)])
        self.inverted_share.fill_(share)
        self.mean.copy_(features.mean((0, 1, 2)))
        self.std.copy_(features.sub_(self.mean).square().mean((0, 1, 2)).sqrt() + 1e-6)
        return features.div_(self.std).to(quick_type(features.device))

    def _train(self, features: Tensor, loss: Callable[[Tensor, Tensor], Tensor], steps: int) -> None:
        """Minimise `loss(features of a batch, their indices)`. Outside this call no parameter takes a gradient."""
        self.requires_grad_(True)
        optimizer = torch.optim.AdamW(self.parameters(), lr=3e-3, weight_decay=0.05)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min((step + 1) / 10, 1 - step / steps))
        with torch.enable_grad():
            for _ in range(steps):
                batch = torch.randint(len(features), (BATCH,))
                kept_channels = F.dropout(torch.ones(BATCH, 1, 1, features.shape[-1]), 0.3).to(features)
                loss(features[batch] * kept_channels, batch).backward()
                optimizer.step()
                optimizer.zero_grad()
                schedule.step()
        self.requires_grad_(False)
