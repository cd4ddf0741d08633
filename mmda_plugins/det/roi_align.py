"""RoIAlign as one sparse matrix product, which a CPU runs several times as fast as mmcv's loop over channels."""

from typing import Any

import torch
from mmcv.ops import RoIAlign
from scipy.sparse import csr_matrix
from torch import Tensor, nn


def axis_taps(start: Tensor, length: Tensor, bins: int, size: int, samples: int) -> tuple[Tensor, Tensor]:
    """Each (R, bins, taps): the cells along one axis that a bin's bilinear samples read, and their weights in its mean.

    With `samples` 0 a RoI takes ceil(bin length) samples a bin, as in mmcv.
    """
    count = torch.full_like(length, samples) if samples > 0 else (length / bins).ceil()  # (R,)
    count = count[:, None, None]
    index = torch.arange(max(int(count.max()), 1))
    steps = torch.arange(bins)[:, None] + (index + 0.5) / count.clamp(min=1)  # (R, bins, S)
    points = start[:, None, None] + steps * (length / bins)[:, None, None]
    share = ((index < count) & (points >= -1) & (points <= size)) / count.clamp(min=1)
    points = points.clamp(0, size - 1)
    low = points.int()
    beyond = points - low
    return torch.cat([low, (low + 1).clamp(max=size - 1)], 2), torch.cat([share * (1 - beyond), share * beyond], 2)


def pooling_matrix(shape: torch.Size, rois: Tensor, bins: tuple[int, int], scale: float, samples: int) -> csr_matrix:
    """(R·h·w, N·H·W): each cell's weight in each bin of mmcv's aligned, averaging RoIAlign, on maps of `shape`."""
    images, _, height, width = shape
    left, top, right, bottom = (rois[:, 1:].float() * scale - 0.5).unbind(1)
    rows, row_weights = axis_taps(top, bottom - top, bins[0], height, samples)
    columns, column_weights = axis_taps(left, right - left, bins[1], width, samples)
    rows = (rows + rois[:, 0, None, None].int() * height) * width

    def crossed(down: Tensor, across: Tensor) -> tuple[Tensor, Tensor]:
        return down.repeat_interleave(across.shape[2], 2)[:, :, None], across.repeat(1, 1, down.shape[2])[:, None]

    cells = torch.add(*crossed(rows, columns)).flatten(0, 2)  # (R·h·w, taps)
    weights = torch.mul(*crossed(row_weights, column_weights))
    starts = torch.arange(0, cells.numel() + 1, cells.shape[1], dtype=torch.int32)
    matrix = csr_matrix(
        (weights.flatten().numpy(), cells.flatten().numpy(), starts.numpy()), (len(cells), images * height * width)
    )
    matrix.eliminate_zeros()
    return matrix


class _SparseProduct(torch.autograd.Function):
    """scipy's, because torch's sparse products sort the matrix before they transpose it."""

    @staticmethod
    def forward(context: Any, matrix: csr_matrix, dense: Tensor) -> Tensor:
        context.shape = matrix.shape
        context.save_for_backward(*map(torch.from_numpy, (matrix.data, matrix.indices, matrix.indptr)))
        return torch.from_numpy(matrix @ dense.detach().numpy())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        matrix = csr_matrix(tuple(part.numpy() for part in context.saved_tensors), context.shape)
        return None, torch.from_numpy(matrix.T @ gradient.contiguous().numpy())


class QuickRoIAlign(RoIAlign):
    """`RoIAlign` with the same values, faster on a CPU, and for features in any memory layout."""

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        if features.device.type != 'cpu':
            return super().forward(features.contiguous(), rois)
        if not (len(rois) and self.aligned and self.pool_mode == 'avg' and rois.isfinite().all()):
            return super().forward(features.float().contiguous(), rois.float()).to(features.dtype)
        matrix = pooling_matrix(
            features.shape, rois.detach(), self.output_size, self.spatial_scale, self.sampling_ratio
        )
        pooled = _SparseProduct.apply(matrix, features.permute(0, 2, 3, 1).flatten(0, 2).float())
        return pooled.view(len(rois), *self.output_size, -1).permute(0, 3, 1, 2).to(features.dtype).contiguous()


def use_quick_roi_align(detector: nn.Module) -> None:
    """Switch this detector's own RoIAlign layers. They hold no weights, so its checkpoints do not change."""
    for module in detector.modules():
        if type(module) is RoIAlign:
            module.__class__ = QuickRoIAlign
