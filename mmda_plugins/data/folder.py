"""The target domain: a plain folder of images."""

import os
from collections.abc import Sequence

from mmengine.dataset import BaseDataset
from mmengine.registry import DATASETS

from .images import list_images


@DATASETS.register_module()
class ImageFolder(BaseDataset):
    """Every image in `root` and its subfolders, with no annotation file.

    Args:
        root: the folder.
        pipeline: for training, `LoadImageFromFile` and then `DetViews` or `SegViews`.
    """

    def __init__(self, root: str, pipeline: Sequence = (), test_mode: bool = False) -> None:
        self.root = os.path.expanduser(root)
        super().__init__(data_prefix=dict(img_path=self.root), pipeline=list(pipeline), test_mode=test_mode)

    def load_data_list(self) -> list[dict]:
        return [dict(img_path=os.path.join(self.root, name), name=name, img_id=index)
                for index, name in enumerate(list_images(self.root))]
