"""mmdet's COCO data set and metric, with classes matched by name, whatever their order and ids."""

from collections.abc import Sequence
from typing import Any

from mmdet.datasets import CocoDataset
from mmdet.datasets.api_wrappers import COCO
from mmdet.evaluation import CocoMetric
from mmdet.evaluation.metrics import coco_metric
from mmdet.registry import DATASETS, METRICS

from ...data.names import ClassNames
from ...engine.attributes import replaced
from ...errors import InputError
from ...formats.coco import labelled_annotations, read_coco
from .matching import EVERY_BOX, SparseCocoEval


def renumbered(path: str, names: ClassNames) -> COCO:
    """The file's index, with the model's classes for categories: id 0 for the first, and so on."""
    content = read_coco(path)
    annotations: list[dict] = []
    for item in labelled_annotations(content, names, lambda name: names.label(name, path)):
        if item['label'] is not None:  # ids start at 1, because pycocotools takes a match with id 0 for no match
            annotations.append(dict(item, id=len(annotations) + 1, category_id=item['label']))
    annotated = {item['image_id'] for item in annotations}
    for place, image in enumerate(content['images']):
        if image['id'] in annotated and (missing := [side for side in ('width', 'height') if not image[side]]):
            raise InputError(f'{path}: images[{place}] has no {missing[0]!r}.')
    index = COCO()
    index.dataset = dict(
        info={},
        images=content['images'],
        annotations=annotations,
        categories=[dict(id=label, name=name) for label, name in enumerate(names.classes)],
    )
    index.createIndex()
    index.img_ann_map, index.cat_img_map = index.imgToAnns, index.catToImgs
    return index


@DATASETS.register_module()
class NamedCocoDataset(CocoDataset):
    """`CocoDataset` that numbers classes as `metainfo.classes` lists them, and refuses names it does not know.

    Args:
        ignore_classes: names in the file to leave out.

    Example:
        dict(type='NamedCocoDataset', ann_file='train.json', metainfo=dict(classes=('car',)), ignore_classes=['bus'])
    """

    def __init__(self, *args: Any, ignore_classes: Sequence[str] = (), **kwargs: Any) -> None:
        self.ignore_classes = ignore_classes
        super().__init__(*args, **kwargs)

    def COCOAPI(self, path: str) -> COCO:
        return renumbered(path, ClassNames(self.metainfo['classes'], self.ignore_classes))


@METRICS.register_module()
class NamedCocoMetric(CocoMetric):
    """`CocoMetric` that matches classes by name, and scores the images that it is given.

    Result files number the categories as the model does, from 0.

    Args:
        ann_file: without one, the labels are the samples' `instances`, as for `CocoMetric`.
        ignore_classes: names in `ann_file` to leave out.
        every_box: count all of an image's boxes. COCO's mAP counts the best 100 of each class.

    Example:
        val_evaluator = dict(type='NamedCocoMetric', ann_file='val.json', classwise=True)
    """

    _coco_api: COCO | None

    def __init__(
        self, ann_file: str | None = None, ignore_classes: Sequence[str] = (), every_box: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if every_box:
            self.proposal_nums[-1] = EVERY_BOX
        self.ann_file, self.ignore_classes = ann_file, ignore_classes

    def process(self, data_batch: dict, data_samples: Sequence[dict]) -> None:
        if self._coco_api is None and self.ann_file:
            self._coco_api = renumbered(self.ann_file, ClassNames(self.dataset_meta['classes'], self.ignore_classes))
        super().process(data_batch, data_samples)

    def compute_metrics(self, results: list) -> dict[str, float]:
        self.img_ids = [truth['img_id'] for truth, _ in results]
        with replaced(coco_metric, COCOeval=SparseCocoEval):
            return super().compute_metrics(results)
