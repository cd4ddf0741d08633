"""The target domain: a plain folder of images."""

import fnmatch
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from mmengine.dataset import BaseDataset
from mmengine.registry import DATASETS

from ..errors import InputError, raise_if_any
from .images import list_images


def read_list(path: str) -> list[str]:
    """The names in a list such as VOC's train.txt, one a line."""
    try:
        return [line.strip() for line in Path(path).read_text('utf-8-sig').splitlines() if line.strip()]
    except (OSError, UnicodeError) as error:
        raise InputError(f'{path} cannot be read as a UTF-8 list of images: {error}') from error


@DATASETS.register_module()
class ImageFolder(BaseDataset):
    """Every image in `root` and its subfolders, with no annotation file.

    Args:
        root: the folder.
        pipeline: for training, `LoadImageFromFile` and then `DetViews` or `SegViews`.
        pattern: keep only the names that match, such as '*_beta_0.02.png'.
        listed_in: keep only the images that this file names, without extensions: for a folder with test images too.
    """

    def __init__(
        self,
        root: str,
        pipeline: Sequence = (),
        pattern: str | None = None,
        listed_in: str | None = None,
        test_mode: bool = False,
    ) -> None:
        self.root, self.pattern, self.listed_in = os.path.expanduser(root), pattern, listed_in
        super().__init__(data_prefix=dict(img_path=self.root), pipeline=list(pipeline), test_mode=test_mode)

    def load_data_list(self) -> list[dict]:
        names = list_images(self.root)
        if self.pattern and not (names := fnmatch.filter(names, self.pattern)):
            raise InputError(f'No image in {self.root} matches {self.pattern}.')
        if self.listed_in:
            wanted = set(read_list(self.listed_in))
            names = [name for name in names if os.path.splitext(name)[0] in wanted]
            raise_if_any(
                f'{self.root} lacks images that {self.listed_in} names',
                sorted(wanted - {os.path.splitext(name)[0] for name in names}),
            )
        return [
            dict(img_path=os.path.join(self.root, name), name=name, img_id=index) for index, name in enumerate(names)
        ]


def same_images(config: Mapping, pipeline: Sequence = ()) -> ImageFolder:
    """The images of a target's config, for reading once each through another pipeline."""
    return ImageFolder(config['root'], pipeline, config.get('pattern'), config.get('listed_in'), test_mode=True)
