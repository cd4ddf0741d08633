"""The masks that people have after labelling a few images, in whichever form their tool saved them."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.datasets import BaseSegDataset
from mmseg.registry import DATASETS, TRANSFORMS
from PIL import Image

from ...data.images import EXTENSIONS
from ...data.names import counted, some
from ...data.pairing import ImageIndex, images_beside, images_in, stem
from ...errors import InputError, raise_if_any

MASK_FOLDERS = ('labels', 'label', 'masks', 'mask', 'annotations', 'ann_dir', 'gt', 'gtfine', 'segmentationclass')
OTHER_FOLDERS = ('segmentationobject', 'segmentationclassvisualization')
MASK_ENDING = re.compile(r'[_.-](mask|label|labels|gt|seg)$', re.I)


def _is_below(path: str, root: str, folders: Sequence[str]) -> bool:
    return any(part.lower() in folders for part in Path(path).relative_to(root).parts[:-1])


def masks_in(folder: str, files: Sequence[str]) -> list[str]:
    """Which of a folder's image files are its masks: by their folder, by their ending, or as a PNG beside a JPEG."""
    photos = {os.path.splitext(path)[0] for path in files if path.lower().endswith(('.jpg', '.jpeg'))}
    return (  # CVAT's folder comes first: it holds the corrections, if it was unpacked beside the masks of `mmda pick`
        [path for path in files if _is_below(path, folder, ['segmentationclass'])]
        or [path for path in files if _is_below(path, folder, MASK_FOLDERS)]
        or [path for path in files if MASK_ENDING.search(stem(path))]
        or [path for path in files if path.lower().endswith('.png') and path[:-4] in photos]
    )


def holds_masks(folder: str) -> bool:
    return bool(masks_in(folder, images_in(folder)))


@DATASETS.register_module()
class LabelledMasks(BaseSegDataset):
    """Each mask of a folder with the image of its name. Images without a mask are left out.

    Args:
        labels: the folder of the masks, or one that holds both them and the images.
        images: the folder of the images, if they are elsewhere.
        label_map: from stored values to class numbers, as mmseg's data sets give it to `LoadAnnotations`.
        img_suffix, seg_map_suffix: what the two names may end in beyond what they share, as in '_manual1.png'.
    """

    def __init__(
        self,
        labels: str,
        images: str | None = None,
        label_map: Mapping[int, int] | None = None,
        lazy_init: bool = False,
        **stock: Any,
    ) -> None:
        folders = dict(img_path=images or labels, seg_map_path=labels)
        super().__init__(data_prefix=folders, serialize_data=False, lazy_init=True, **stock)
        self.labels, self.images, self.label_map = labels, images, label_map and dict(label_map)
        self.notes: list[str] = []
        if not lazy_init:
            self.full_init()

    def _files(self) -> tuple[list[str], list[str]]:
        if not os.path.isdir(self.labels):
            raise InputError(f'{self.labels} is not a folder. A segmentor needs masks: images/ and labels/, for one.')
        files = [path for path in images_in(self.labels) if not _is_below(path, self.labels, OTHER_FOLDERS)]
        alone = self.images or os.path.basename(self.labels).lower() in MASK_FOLDERS
        masks = masks_in(self.labels, files) or (files if alone else [])
        if not masks:
            raise InputError(
                f'{self.labels} holds no masks. Name a folder with images/ and labels/, or: LABELS IMAGES.'
            )
        others = (
            images_in(self.images)
            if self.images
            else [path for path in files if not _is_below(path, self.labels, MASK_FOLDERS)]
        )
        images = sorted(set(others) - set(masks)) or images_beside(self.labels)
        ending = os.path.splitext(f'_{self.seg_map_suffix}')[0][1:]
        return [path for path in masks if stem(path).endswith(ending)] or masks, images

    def load_data_list(self) -> list[dict]:
        masks, images = self._files()
        image_end, mask_end = (os.path.splitext(f'_{end}')[0][1:] for end in (self.img_suffix, self.seg_map_suffix))
        index, pairs = ImageIndex(images, image_end), {}
        for mask in masks:
            name = stem(mask)
            names = [name, name.removesuffix(mask_end), name.removesuffix(image_end), MASK_ENDING.sub('', name)]
            names += [stem(name)] * name.lower().endswith(EXTENSIONS)
            near = os.path.join(os.path.dirname(mask), name)  # a.jpg.png is for a.jpg, rather than for a.png
            pairs[mask] = next(filter(None, (index.find(name, near) for name in names)), '')
        raise_if_any(
            'Some masks have no image of their name',
            (mask for mask, image in pairs.items() if not image),
            'If the images are elsewhere, name their folder after the labels: LABELS IMAGES.',
        )
        for image, count in Counter(pairs.values()).items():
            if count > 1:
                raise InputError(
                    f'{image} has several masks: {some([mask for mask in pairs if pairs[mask] == image])}.'
                )
        if unlabelled := sorted(set(images) - set(pairs.values())):
            self.notes.append(f'Not used, having no mask: {counted(len(unlabelled), "image")} ({some(unlabelled)}).')
        common = dict(label_map=self.label_map, reduce_zero_label=self.reduce_zero_label, label_set=self.labels)
        return [dict(img_path=image, seg_map_path=mask, seg_fields=[], **common) for mask, image in pairs.items()]


@TRANSFORMS.register_module()
class LoadColourMask(BaseTransform):
    """In place of `LoadAnnotations`, for masks that are saved in colour, or whose numbers are a labelling tool's own.

    Args:
        colours: (red, green, blue, class number) rows.
        values: the class number of each grey value, or of each palette index if a colour is not among `colours`.
            None stands for a value that is no class.
    """

    def __init__(self, colours: Sequence[Sequence[int]] = (), values: Sequence[int | None] = ()) -> None:
        self.colours = {red << 16 | green << 8 | blue: label for red, green, blue, label in colours}
        self.values = {value: label for value, label in enumerate(values) if label is not None}

    def transform(self, results: dict) -> dict:
        with Image.open(results['seg_map_path']) as mask:
            stored, rgb, is_grey = np.array(mask), np.array(mask.convert('RGB'), np.int32), mask.mode in '1LI;16'
        codes, table = rgb[..., 0] << 16 | rgb[..., 1] << 8 | rgb[..., 2], self.colours
        if unknown := set(np.unique(codes).tolist()) - table.keys() or is_grey:
            if stored.ndim > 2 and (rgb != rgb[..., :1]).any():
                colour = tuple(min(unknown).to_bytes(3, 'big'))  # type: ignore[arg-type]
                raise ValueError(f'the colour {colour} belongs to none of the classes')
            codes, table = (stored if stored.ndim == 2 else rgb[..., 0]).astype(np.int32), self.values
        present, where = np.unique(codes, return_inverse=True)
        if strays := [value for value in present.tolist() if value not in table]:
            raise ValueError(f'the value {strays[0]} belongs to none of the classes')
        labels = np.array([table[value] for value in present.tolist()], np.uint8)
        return dict(results, gt_seg_map=labels[where].reshape(codes.shape), seg_fields=['gt_seg_map'])
