"""RoIAlign as two matrix products, which a CPU runs several times as fast as mmcv's loop on small maps."""

import torch
from mmcv.ops import RoIAlign
from torch import Tensor, nn

MAX_CELLS = 64 * 64  # the cost grows with the map's area; past this, mmcv's kernel wins


def axis_weights(start: Tensor, length: Tensor, bins: int, size: int, samples: int) -> Tensor:
    """(R, bins, size): how much each cell along one axis counts in each bin's mean of bilinear samples.

    With `samples` 0 a RoI takes ceil(bin length) samples a bin, as in mmcv.
    """
    count = torch.full_like(length, samples) if samples > 0 else (length / bins).ceil()  # (R,)
    count = count[:, None, None]
    index = torch.arange(samples if samples > 0 else max(int(count.max()), 1))
    steps = torch.arange(bins)[:, None] + (index + 0.5) / count.clamp(min=1)  # (R, bins, S)
    points = start[:, None, None] + steps * (length / bins)[:, None, None]
    share = ((index < count) & (points >= -1) & (points <= size)) / count.clamp(min=1)
    points = points.clamp(0, size - 1)
    low = points.floor()
    weights = points.new_zeros(len(start), bins, size)
    weights.scatter_add_(2, low.long(), share * (1 - (points - low)))
    return weights.scatter_add_(2, (low.long() + 1).clamp(max=size - 1), share * (points - low))


def separable_roi_align(
    features: Tensor, rois: Tensor, output_size: tuple[int, int], scale: float, samples: int
) -> Tensor:
    """mmcv's aligned, averaging RoIAlign: bilinear sampling on a grid factors into rows and columns."""
    _, channels, height, width = features.shape
    corners = rois[:, 1:].float() * scale - 0.5
    rows = axis_weights(corners[:, 1], corners[:, 3] - corners[:, 1], output_size[0], height, samples)
    columns = axis_weights(corners[:, 0], corners[:, 2] - corners[:, 0], output_size[1], width, samples)
    order = rois[:, 0].long().argsort(stable=True)
    pooled = []
    for image, chosen in zip(
        features.permute(0, 2, 3, 1).unbind(),
        order.split(rois[:, 0].long().bincount(minlength=len(features)).tolist()),
        strict=True,
    ):
        strips = rows[chosen].flatten(0, 1) @ image.flatten(1)  # (R * h, W * C)
        strips = strips.view(len(chosen), output_size[0], width, channels)
        pooled.append(columns[chosen, None] @ strips)  # (R, h, w, C)
    return torch.cat(pooled)[order.argsort()].permute(0, 3, 1, 2).contiguous()


class QuickRoIAlign(RoIAlign):
    """`RoIAlign` with the same values, faster on a CPU, and usable there under bfloat16 autocast."""

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        if features.device.type != 'cpu':
            return super().forward(features.contiguous(), rois)
        if len(rois) and self.aligned and self.pool_mode == 'avg' and features[0, 0].numel() <= MAX_CELLS:
            return separable_roi_align(features, rois, self.output_size, self.spatial_scale, self.sampling_ratio).to(
                features.dtype
            )
        return super().forward(features.float().contiguous(), rois.float()).to(features.dtype)


def use_quick_roi_align(detector: nn.Module) -> None:
    """Switch this detector's own RoIAlign layers. They hold no weights, so its checkpoints do not change."""
    for module in detector.modules():
        if type(module) is RoIAlign:
            module.__class__ = QuickRoIAlign
