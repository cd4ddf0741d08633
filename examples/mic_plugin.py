"""A plugin from outside the package: a loss term and a labeller. docs/add-a-method.md explains it."""

import json
from collections import defaultdict
from pathlib import Path

from mmengine.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor

from mmda_plugins.det import BoxLabeller, DetOutputs, from_original_image
from mmda_plugins.engine import LossTerm, StepOutputs, named


@MODELS.register_module()
class MaskedConsistency(LossTerm):
    """MIC (Hoyer et al., CVPR 2023): predict the whole image's pseudo-labels from a view with most of it hidden.

    It suits detectors and segmentors alike, and needs an extra view named 'masked'.
    """

    def __init__(self, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.loss_weight = loss_weight

    def forward(self, outputs: StepOutputs) -> dict[str, Tensor]:
        return named('masked', outputs.losses('masked'), self.loss_weight * outputs.target_weight)


@MODELS.register_module()
class StoredBoxes(BoxLabeller):
    """Pseudo-labels from a COCO file with scores, such as `mmda predict` writes for a larger model.

    Args:
        file: its images are known by their file names, and its categories are the model's classes, in order.
        threshold: see `BoxLabeller`.
    """

    def __init__(self, file: str, threshold: float = 0.5) -> None:
        super().__init__(threshold)
        coco = json.loads(Path(file).read_bytes())
        names = {image['id']: Path(image['file_name']).name for image in coco['images']}
        labels = {category['id']: label for label, category in enumerate(coco['categories'])}
        self.rows: dict[str, list[list[float]]] = defaultdict(list)
        for item in coco['annotations']:
            x, y, width, height = item['bbox']
            row = [x, y, x + width, y + height, item.get('score', 1.0), labels[item['category_id']]]
            self.rows[names[item['image_id']]].append(row)

    def predict(self, outputs: DetOutputs) -> list[InstanceData]:
        images, samples = outputs.view('weak')
        found = []
        for sample in samples:
            rows = images.new_tensor(self.rows[Path(sample.img_path).name]).view(-1, 6)
            boxes = from_original_image(rows[:, :4], sample)
            found.append(InstanceData(bboxes=boxes, scores=rows[:, 4], labels=rows[:, 5].long()))
        return found
