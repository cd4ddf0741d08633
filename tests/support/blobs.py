"""A detector that needs no training, and large images of rectangles that it finds exactly."""

import json
from pathlib import Path

import cv2
import numpy as np
import torch
from mmdet.models import BaseDetector
from mmengine.config import Config
from mmengine.registry import MODELS
from mmengine.structures import InstanceData

from mmda_plugins.engine.configs import load_config
from support.painted import Colours
from support.tiny import DETECTOR


@MODELS.register_module()
class BlobDetector(BaseDetector):
    """Each bright region of channel k is an object of class k. It is sure only of those from 6 to 60 pixels wide."""

    def __init__(self, data_preprocessor):
        super().__init__(data_preprocessor)
        self.backbone, self.unused = Colours(), torch.nn.Linear(1, 1)

    def extract_feat(self, images):
        return self.backbone(images)

    loss = _forward = None

    def _objects(self, image, sample):
        factors, (height, width) = np.tile(sample.scale_factor, 2), sample.ori_shape
        for label, channel in enumerate(image.numpy() > 128):
            _, regions, stats, _ = cv2.connectedComponentsWithStats(channel.astype(np.uint8))
            for number, (left, top, across, down, _) in list(enumerate(stats.tolist()))[1:]:
                if max(across, down) >= 6:
                    mask = cv2.resize((regions == number).astype(np.uint8), (width, height), interpolation=0)
                    yield (
                        np.divide([left, top, left + across, top + down], factors),
                        0.9 if across <= 60 else 0.4,
                        label,
                        mask,
                    )

    def predict(self, images, samples, rescale=True):
        for image, sample in zip(self.extract_feat(images)[0], samples, strict=True):
            boxes, scores, labels, masks = list(zip(*self._objects(image, sample), strict=True)) or [[]] * 4
            sample.pred_instances = InstanceData(
                bboxes=torch.tensor(np.reshape(boxes, (-1, 4))).float(),
                scores=torch.tensor(scores),
                labels=torch.tensor(labels, dtype=torch.long),
                masks=torch.tensor(np.reshape(masks, (-1, *sample.ori_shape))).bool(),
            )
        return samples


def blob_detector(**options):
    """Its config, which tests at 96 pixels along an image's shorter side, and its checkpoint."""
    config = Config(load_config(DETECTOR).to_dict())
    config.model = dict(type='BlobDetector', data_preprocessor=dict(type='DetDataPreprocessor'))
    config.merge_from_dict(options)
    config.dump('blobs.py')
    torch.save(dict(state_dict=BlobDetector(None).state_dict(), meta={}), 'blobs.pth')
    return 'blobs.py', 'blobs.pth'


def grid_of_boxes(width=700, height=500, side=14, step=37):
    """(label, left, top, right, bottom) rows, of which many lie on the seams of any tiling."""
    corners = [(x, y) for y in range(5, height - side, step) for x in range(3, width - side, step)]
    return [(number % 3, x, y, x + side, y + side) for number, (x, y) in enumerate(corners)]


def write_frame(folder, boxes, size=(700, 500), name='frame.png', names=('disc', 'square', 'triangle')):
    """`folder`/images, and `folder`/boxes.json."""
    image = np.random.default_rng(len(boxes)).integers(0, 100, (size[1], size[0], 3), np.uint8)
    for label, left, top, right, bottom in boxes:
        image[top:bottom, left:right, label] = 255
    Path(folder, 'images').mkdir(parents=True, exist_ok=True)
    cv2.imwrite(f'{folder}/images/{name}', image)
    annotations = [
        dict(
            id=number,
            image_id=1,
            category_id=label,
            bbox=[left, top, right - left, bottom - top],
            area=(right - left) * (bottom - top),
            segmentation=[[left, top, right, top, right, bottom, left, bottom]],
        )
        for number, (label, left, top, right, bottom) in enumerate(boxes, 1)
    ]
    images, categories = [dict(id=1, file_name=name, width=size[0], height=size[1])], list(enumerate(names))
    content = dict(images=images, annotations=annotations, categories=[dict(id=n, name=x) for n, x in categories])
    Path(folder, 'boxes.json').write_text(json.dumps(content))
    return image


def written_boxes(folder):
    """The (class name, left, top, right, bottom) rows of a command's COCO file, sorted."""
    content = json.loads(Path(folder, 'annotations.json').read_bytes())
    names = {item['id']: item['name'] for item in content['categories']}
    boxes = [(names[item['category_id']], *item['bbox']) for item in content['annotations']]
    return sorted((name, round(x), round(y), round(x + w), round(y + h)) for name, x, y, w, h in boxes)
