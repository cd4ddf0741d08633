"""Boxes from a frozen encoder: cells near an object's centre give its class and their distances to its edges."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import batched_nms, box_area, box_iou, clip_boxes_to_image, generalized_box_iou_loss

from .encoder import FrozenEncoder
from .probe import MAX_WINDOW, MIN_WINDOW, TOKEN_SIZE, Probe

CELLS = 2  # predictions along each side of a token
WIDTH = 48
MIN_SCORE, MAX_CANDIDATES, NMS_IOU = 0.05, 3000, 0.5


def cell_centres(rows: int, columns: int, device: torch.device) -> Tensor:
    """(rows * columns, 2) as x, y in cells, row by row."""
    return torch.cartesian_prod(torch.arange(rows, device=device), torch.arange(columns, device=device)).flip(1) + 0.5


def assign(points: Tensor, boxes: Tensor) -> Tensor:
    """For each point, the box in whose middle half it lies (the most central if several), or -1.

    The middle is at least two cells wide, so that a small box has points too.
    """
    if not len(boxes):
        return torch.full((len(points),), -1, device=points.device)
    centres, reach = (boxes[:, :2] + boxes[:, 2:]) / 2, ((boxes[:, 2:] - boxes[:, :2]) / 4).clamp(min=1)
    distance, nearest = ((points[:, None] - centres).abs() / reach).amax(2).min(1)
    return nearest.where(distance <= 1, -1)


def merge_overlaps(boxes: Tensor, scores: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """NMS, after which each box is the mean, weighted by score, of itself and those of its class that overlap it."""
    kept = batched_nms(boxes, scores, labels, NMS_IOU)
    votes = scores * ((box_iou(boxes[kept], boxes) > NMS_IOU) & (labels[kept, None] == labels))
    return votes @ boxes / votes.sum(1, keepdim=True), scores[kept], labels[kept]


def cut_window(image: Tensor, boxes: Tensor, labels: Tensor, side: float) -> tuple[Tensor, Tensor, Tensor]:
    """A window of about `side` pixels, with the boxes that show in it, in fractions of its width and height.

    It holds the centre of a random box, since objects may be rare. Its shape varies, so that theirs will too.
    """
    whole = torch.tensor([image.shape[2], image.shape[1]])
    size = (side * torch.empty(2).uniform_(-0.25, 0.25).exp()).minimum(whole).round()
    point = boxes[torch.randint(len(boxes), ())].view(2, 2).mean(0) if len(boxes) else torch.rand(2) * whole
    corner = (point - size * torch.empty(2).uniform_(0.2, 0.8)).clamp(min=0).minimum(whole - size).round()
    left, top, width, height = torch.cat([corner, size]).int().tolist()
    inside = clip_boxes_to_image(boxes - corner.repeat(2), (height, width))
    shown = box_area(inside) > box_area(boxes) / 4
    return image[:, top : top + height, left : left + width], inside[shown] / size.repeat(2), labels[shown]


class BoxProbe(Probe):
    """A one-level, anchor-free detector."""

    def __init__(self, encoder: FrozenEncoder, num_classes: int) -> None:
        super().__init__(encoder, num_classes, WIDTH)
        self.classify = nn.Conv2d(WIDTH, num_classes * CELLS**2, 3, padding=1)
        self.regress = nn.Conv2d(WIDTH, 4 * CELLS**2, 3, padding=1)
        nn.init.constant_(self.classify.bias, -4.0)  # nearly every cell is background
        self.requires_grad_(False)

    @torch.no_grad()
    def fit(self, examples: Sequence[tuple[Tensor, Tensor, Tensor]], unlabelled: Sequence[Tensor] = ()) -> None:
        """Train on one window of each example, on this module's device.

        Args:
            examples: RGB images (3, H, W) from 0 to 1, with boxes (N, 4) as x1, y1, x2, y2 and labels (N,).
            unlabelled: target images, which decide `inverted_share`.
        """
        examples = [(image, boxes.float().cpu(), labels.cpu()) for image, boxes, labels in examples]
        sizes = torch.cat([box_area(boxes) for _, boxes, _ in examples]).clamp(min=0).sqrt()
        tokens = MIN_WINDOW
        if len(sizes):  # a typical object spans two tokens or more, and a large one half a window
            self.token_size.copy_((sizes.median() / 2).clamp(TOKEN_SIZE / 2, TOKEN_SIZE))
            tokens = int((2 * sizes.quantile(0.9) / float(self.token_size)).clamp(MIN_WINDOW, MAX_WINDOW))
        side, device = tokens * CELLS, self.mean.device
        points = cell_centres(side, side, torch.device('cpu'))
        windows = []
        true_boxes, true_labels = torch.zeros(len(examples), side**2, 4), torch.full((len(examples), side**2), -1)
        for index, example in enumerate(examples):
            window, boxes, labels = cut_window(*example, tokens * float(self.token_size))
            windows.append(window)
            owners = assign(points, boxes * side)
            true_boxes[index, owners >= 0] = boxes[owners[owners >= 0]] * side
            true_labels[index, owners >= 0] = labels[owners[owners >= 0]].long()
        true_boxes, true_labels = true_boxes.to(device), true_labels.to(device)
        classes = torch.arange(self.num_classes, device=device)

        def loss(features: Tensor, batch: Tensor) -> Tensor:
            logits, boxes = self._predict(features)
            positive, is_class = true_labels[batch] >= 0, true_labels[batch][..., None] == classes
            class_loss = F.binary_cross_entropy_with_logits(logits, is_class.float(), reduction='sum')
            box_loss = generalized_box_iou_loss(boxes[positive], true_boxes[batch][positive], reduction='sum')
            return (class_loss + 4 * box_loss) / positive.sum().clamp(min=1)

        with torch.autocast(device.type, enabled=False):
            features = self._encode_windows(windows, unlabelled, tokens)
            self._train(features, loss, steps=100 + 2 * len(examples))

    @torch.no_grad()
    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Boxes (N, 4) in the pixels of the RGB image (3, H, W), their scores in falling order, and their labels."""
        with torch.autocast(image.device.type, enabled=False):
            features = self._encode(image)
            logits, boxes = self._predict(features)
            scores, labels = logits[0].sigmoid().max(1)
            best = scores.argsort(descending=True, stable=True)[:MAX_CANDIDATES]
            best = best[scores[best] > MIN_SCORE]
            boxes, scores, labels = merge_overlaps(boxes[0, best], scores[best], labels[best])
            (height, width), (rows, columns) = image.shape[1:], features.shape[1:3]
            cell_size = boxes.new_tensor([width / columns, height / rows] * 2) / CELLS
            return clip_boxes_to_image(boxes * cell_size, (height, width)), scores, labels

    def _predict(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Class logits (B, cells, K), and boxes (B, cells, 4) in cells."""
        hidden = self._embed(features)
        logits, edges = (F.pixel_shuffle(layer(hidden), CELLS) for layer in (self.classify, self.regress))
        points = cell_centres(logits.shape[2], logits.shape[3], logits.device)
        distances = CELLS * edges.flatten(2).mT.clamp(-4, 6).exp()
        return logits.flatten(2).mT, torch.cat([points - distances[..., :2], points + distances[..., 2:]], -1)
