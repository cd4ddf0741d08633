"""TransDA's equations. Maps are (N, h, w) and logits (N, K, h, w); `valid` is False on padding and ignored pixels."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def masked_mean(values: Tensor, valid: Tensor) -> Tensor:
    return torch.where(valid, values, 0).sum() / valid.sum().clamp(min=1)


def entropy(logits: Tensor) -> Tensor:
    """H = -Σ p·log p / log K, from 0 to 1."""
    log_p = logits.log_softmax(1)
    return -(log_p.exp() * log_p).sum(1) / math.log(logits.shape[1])


def min_max(values: Tensor, valid: Tensor) -> Tensor:
    """(x - min) / (max - min) over the batch's valid pixels. A constant map gives 1: no pixel is preferred."""
    low, high = torch.where(valid, values, math.inf).min(), torch.where(valid, values, -math.inf).max()
    return torch.where(high - low > 1e-8, (values - low) / (high - low), 1).where(valid, 0)


def source_weights(logits: Tensor, similarity: Tensor, valid: Tensor) -> Tensor:
    """w_s = minmax(H(softmax(z_s / 10)) - S(f_s))"""
    return min_max(entropy(logits / 10) - similarity, valid)


def target_weights(logits: Tensor, similarity: Tensor, valid: Tensor) -> Tensor:
    """w_t = minmax(S(f_t) - H(softmax(z_t)))"""
    return min_max(similarity - entropy(logits), valid)


def binary_domain_loss(output: Tensor, as_source: bool) -> Tensor:
    """-log D for the source, and -log(1 - D) for the target, with D = sigmoid(output) of one channel."""
    return -F.logsigmoid(output[:, 0] if as_source else -output[:, 0])


def class_domain_loss(output: Tensor, logits: Tensor, as_source: bool) -> Tensor:
    """-Σ min(softmax(z), 0.9) · log softmax(output), over the source half or the target half of 2K channels."""
    half = output.log_softmax(1).chunk(2, 1)[0 if as_source else 1]
    return -(logits.softmax(1).clamp(max=0.9) * half).sum(1)
