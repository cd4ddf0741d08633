"""What the ranks of a launcher agree on at each step. In a single process these do nothing."""

from collections.abc import Sequence

import torch
import torch.distributed
from mmengine.dist import all_reduce, get_world_size
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel


def on_any_rank(happened: bool) -> bool:
    if get_world_size() == 1:
        return happened
    count = torch.tensor([float(happened)])
    all_reduce(count)
    return bool(count)


def average_gradients(parameters: Sequence[Tensor]) -> None:
    """Give every rank the mean gradient, in one transfer. A weight that no rank has used keeps none."""
    used = parameters[0].new_tensor([weight.grad is not None for weight in parameters])
    gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in parameters]
    flat = torch.cat([*(gradient.flatten() for gradient in gradients), used])
    torch.distributed.all_reduce(flat)
    *means, used = flat.div_(get_world_size()).split([*map(Tensor.numel, gradients), len(used)])
    for weight, gradient, mean, share in zip(parameters, gradients, means, used.tolist(), strict=True):
        weight.grad = gradient.copy_(mean.view(gradient.shape)) if share else None


def suits_ddp(loss: Tensor) -> bool:
    """Whether the loss has a graph, and that shows all its weights. `with_cp` hides some until the backward pass."""
    waiting, seen = [loss.grad_fn], {None}
    while waiting:
        if (node := waiting.pop()) not in seen:
            if type(node).__name__ == 'CheckpointFunctionBackward':
                return False
            seen.add(node)
            waiting.extend(earlier for earlier, _ in node.next_functions)
    return loss.grad_fn is not None


class _Weights(nn.Module):
    """What DDP wraps. It is shown the finished loss, however many passes through the networks that has taken."""

    def __init__(self, weights: Sequence[Tensor]) -> None:
        super().__init__()
        self.weights = nn.ParameterList(weights)
        self.spare = nn.Parameter(weights[0].new_zeros(1))  # with none unused, torch tells the user to change a flag

    def forward(self, loss: Tensor) -> Tensor:
        return loss


class GradientAverage:
    """Averages gradients over the ranks: by DDP during the backward pass, or else by hand after it.

    DDP must see every backward pass of an optimizer step, and building it writes to the weights. So it is built between
    steps, after one that would have suited it, and is given up on all ranks as soon as a pass does not.

    Args:
        order: the weights as the model lists them, which DDP takes for the order of their use.
    """

    def __init__(self, order: Sequence[Tensor]) -> None:
        self._place = {id(weight): place for place, weight in enumerate(order)}
        self._weights: list[Tensor] = []
        self._ddp: DistributedDataParallel | None = None
        self._suited = False
        # A group of its own, since a rank that leaves weights unused sends them early: out of turn with SyncBN's sums.
        self._group = torch.distributed.new_group() if get_world_size() > 1 else None

    def watched(self, loss: Tensor, weights: Sequence[Tensor], is_finite: bool, ends_step: bool) -> Tensor:
        """The loss to go backward from. While gradients accumulate nothing is sent, as under `no_sync`."""
        if self._group is None:
            return loss
        weights = sorted((one for one in weights if one.requires_grad), key=lambda one: self._place.get(id(one), -1))
        is_same = list(map(id, weights)) == list(map(id, self._weights))
        self._weights, self._suited = weights, is_finite and not on_any_rank(not suits_ddp(loss))
        if not (self._suited and is_same):
            self._ddp = None
        return self._ddp(loss) if self._ddp and ends_step else loss

    def finish(self) -> None:
        """After a step's last backward pass."""
        if self._group is not None and not self._ddp:
            average_gradients(self._weights)

    def prepare(self) -> None:
        """Between steps, when there are no gradients."""
        if self._suited and not self._ddp:
            self._ddp = DistributedDataParallel(
                _Weights(self._weights), process_group=self._group, find_unused_parameters=True
            )
