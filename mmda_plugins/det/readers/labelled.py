"""The boxes that people have after labelling a few images, in whichever format their tool saved them."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmdet.datasets import BaseDetDataset
from mmdet.registry import DATASETS

from ...data.names import ClassNames
from ...formats import masks
from ...formats.base import Context, ImageLabels
from ...formats.label_set import paired, read_labels, refuse_repeats
from ...formats.shapes import Shape


def instance(shape: Shape, min_size: float = 0) -> dict:
    """As mmdet's data sets give an object."""
    found = dict(bbox=shape.box, bbox_label=shape.label, ignore_flag=int(shape.crowd or shape.short_side < min_size))
    return found if shape.is_box else dict(found, mask=shape.region)


@DATASETS.register_module()
class LabelledBoxes(BaseDetDataset):
    """Images that are labelled in any format of docs/data.md. Those without labels are left out.

    Besides mmdet's own, a record has `label_set`, the path that it came from, and `unlisted`, the classes that its
    labels say nothing about.

    Args:
        paths: files, archives and folders of labels, each followed by the folder of its images if they are elsewhere.
        ignore_classes: names in the files to leave out.
        image_folders: where to look for images that are not with their labels.
        split: which images of a YOLO data set's YAML file to prefer, 'train' or 'val'.
        groups: names in the files that stand for several classes, with those classes' numbers.

    Example:
        dict(type='LabelledBoxes', paths=['export.zip', 'images/'], metainfo=dict(classes=('car',)), pipeline=...)
    """

    def __init__(
        self,
        paths: Sequence[str],
        ignore_classes: Sequence[str] = (),
        image_folders: Sequence[str] = (),
        split: str = 'train',
        groups: Mapping[str, list[int]] | None = None,
        **kwargs: Any,
    ) -> None:
        self.paths, self.ignore_classes, self.image_folders, self.split = paths, ignore_classes, image_folders, split
        self.groups = groups
        self.notes: list[str] = []
        super().__init__(serialize_data=False, **kwargs)

    def load_data_list(self) -> list[dict]:
        context = Context(ClassNames(self.metainfo['classes'], self.ignore_classes, self.groups), split=self.split)
        found: list[tuple[str, ImageLabels]] = []
        for path, images in paired(self.paths, self.image_folders, context):
            label_set = read_labels(path, images, self.image_folders, context)
            found += [(path, labels) for labels in label_set.images]
            self.notes += label_set.notes
            if label_set.images[0].is_mask:
                self.notes.append(f'{path} holds masks: each connected region of a class is taken as one object.')
        refuse_repeats([labels for _, labels in found])
        return [
            dict(
                img_id=index,
                img_path=labels.image,
                width=labels.size[0],
                height=labels.size[1],
                instances=[
                    instance(shape)
                    for shape in (masks.objects_in(labels) if labels.is_mask else labels.shapes)
                    if shape.label >= 0
                ],
                label_path=labels.file,
                label_set=path,
                unlisted=labels.unlisted(len(context.names.classes)),
                predicted=labels.predicted,
            )
            for index, (path, labels) in enumerate(found)
        ]
