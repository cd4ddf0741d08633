"""mmdet's VOC data set and metric, with classes matched by name."""

import dataclasses
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.datasets import VOCDataset, XMLDataset
from mmdet.evaluation import VOCMetric, eval_map
from mmdet.registry import DATASETS, METRICS
from mmengine.logging import print_log

from ...data.folder import read_list
from ...data.image_info import image_infos
from ...data.images import list_images
from ...data.names import ClassNames
from ...errors import InputError
from ...formats import voc
from ...formats.base import Context
from .labelled import instance


def _xml_files(folder: str) -> dict[str, str]:
    """Each XML file's path, by its name below `folder` without the extension."""
    paths = sorted(Path(folder).rglob('[!.]*.[xX][mM][lL]'))
    return {str(path.relative_to(folder))[:-4]: str(path) for path in paths}


@DATASETS.register_module()
class NamedVOCDataset(XMLDataset):
    """`XMLDataset` that matches classes by name, keeps fractions of pixels, and takes images of any extension.

    Boxes of no area are left out and counted in the log. Without an `ann_file`, every XML file is used.

    Args:
        ignore_classes: names in the files to leave out.
        train_on_difficult: outside `test_mode`, take boxes that are marked difficult as objects, as UMT's authors do.

    Example:
        dict(type='NamedVOCDataset', data_root='data/clipart', ann_file='ImageSets/Main/train.txt', pipeline=...)
    """

    METAINFO = VOCDataset.METAINFO

    def __init__(
        self,
        ignore_classes: Sequence[str] = (),
        train_on_difficult: bool = False,
        data_prefix: dict | None = None,
        **kwargs: Any,
    ) -> None:
        self.ignore_classes, self.train_on_difficult = ignore_classes, train_on_difficult
        super().__init__(data_prefix=data_prefix or dict(sub_data_root=''), **kwargs)

    def load_data_list(self) -> list[dict]:
        context = Context(ClassNames(self.metainfo['classes'], self.ignore_classes))
        folder, xml_folder = (os.path.join(self.sub_data_root, below) for below in (self.img_subdir, self.ann_subdir))
        xml = _xml_files(xml_folder)
        ids = read_list(self.ann_file) if self.ann_file else sorted(xml)
        files: dict[str, list[str]] = {}
        for name in list_images(folder):
            files.setdefault(os.path.splitext(name)[0], []).append(name)
        found: list[dict] = []
        flat = 0
        for image_id in ids:
            candidates = [name for name in files.get(image_id, []) if name.endswith('.jpg')] or files.get(image_id, [])
            if len(candidates) != 1:
                raise InputError(
                    f'{self.ann_file or self.ann_subdir} lists {image_id!r}, and {folder} holds '
                    f'{" and ".join(candidates) or "no image"} of that name.'
                )
            path = xml.get(image_id) or os.path.join(xml_folder, f'{image_id}.xml')
            labels = voc.read_file(path, context)
            objects = [shape for shape in labels.shapes if shape.label >= 0]
            if self.train_on_difficult and not self.test_mode:
                objects = [dataclasses.replace(shape, crowd=False) for shape in objects]
            kept = [instance(shape, self.bbox_min_size or 0) for shape in objects if shape.short_side > 0]
            flat += len(objects) - len(kept)
            image, (width, height) = os.path.join(folder, candidates[0]), labels.size
            found.append(
                dict(img_id=image_id, img_path=image, xml_path=path, instances=kept, width=width, height=height)
            )
        sizeless = [record for record in found if not (record['width'] and record['height'])]
        for record, info in zip(sizeless, image_infos(record['img_path'] for record in sizeless), strict=True):
            record.update(width=info.width, height=info.height)
        if flat:
            print_log(f'{folder}: left out {flat} boxes of no area.', logger='current', level=logging.WARNING)
        return found


@METRICS.register_module()
class NamedVOCMetric(VOCMetric):
    """`VOCMetric` that also returns each class's AP at the first IoU threshold, as `AP.<name>`.

    Example:
        val_evaluator = dict(type='NamedVOCMetric', eval_mode='11points')
    """

    def compute_metrics(self, results: list) -> dict:
        truths, predictions = zip(*results, strict=True)
        classes = self.dataset_meta['classes']
        scores = {
            threshold: eval_map(
                predictions,
                truths,
                iou_thr=threshold,
                dataset=classes,
                logger='current',
                nproc=1,
                eval_mode=self.eval_mode,
                use_legacy_coordinate=True,
            )
            for threshold in self.iou_thrs
        }
        metrics = dict(mAP=float(np.mean([mean for mean, _ in scores.values()])))
        metrics.update({f'AP{round(100 * threshold)}': round(mean, 3) for threshold, (mean, _) in scores.items()})
        metrics.update(
            {
                f'AP.{name}': round(float(result['ap']), 3) if result['num_gts'] else float('nan')
                for name, result in zip(classes, scores[self.iou_thrs[0]][1], strict=True)
            }
        )
        return metrics
