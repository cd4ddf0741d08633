"""What the ranks of a launcher agree on at each step. In a single process these do nothing."""

from collections.abc import Sequence

import torch
import torch.distributed
from mmengine.dist import all_reduce, get_world_size
from torch import Tensor


def on_any_rank(happened: bool) -> bool:
    if get_world_size() == 1:
        return happened
    count = torch.tensor([float(happened)])
    all_reduce(count)
    return bool(count)


def average_gradients(parameters: Sequence[Tensor]) -> None:
    """Give every rank the mean gradient, in one transfer. A weight that no rank has used keeps none.

    DDP would do this during the backward pass, but needs each weight to be used exactly once a step. Here the
    streams pass through the student in turn, `with_cp` passes through it again, and the burn-in leaves parts unused.
    """
    if get_world_size() == 1:
        return
    parameters = [weight for weight in parameters if weight.requires_grad]
    used = parameters[0].new_tensor([weight.grad is not None for weight in parameters])
    gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in parameters]
    flat = torch.cat([*(gradient.flatten() for gradient in gradients), used])
    torch.distributed.all_reduce(flat)
    *means, used = flat.div_(get_world_size()).split([*map(Tensor.numel, gradients), len(used)])
    for weight, gradient, mean, share in zip(parameters, gradients, means, used.tolist(), strict=True):
        weight.grad = gradient.copy_(mean.view(gradient.shape)) if share else None
