"""The target domain: a plain folder of images."""

import fnmatch
import itertools
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from mmengine.dataset import BaseDataset
from mmengine.registry import DATASETS

from ..errors import InputError, raise_if_any
from .images import list_images
from .paths import short_names


def read_list(path: str) -> list[str]:
    """The names in a list such as VOC's train.txt, one a line."""
    try:
        return [line.strip() for line in Path(path).read_text('utf-8-sig').splitlines() if line.strip()]
    except (OSError, UnicodeError) as error:
        raise InputError(f'{path} cannot be read as a UTF-8 list of images: {error}') from error


def root_names(roots: Sequence[str]) -> list[str]:
    """What each root adds to the names of its images: nothing for a single folder, else the end that tells it apart."""
    if len(roots) == 1 and os.path.isdir(roots[0]):
        return ['']
    return short_names([os.path.abspath(root) for root in roots])


@DATASETS.register_module()
class ImageFolder(BaseDataset):
    """Every image in `root` and its subfolders, with no annotation file.

    Args:
        root: the folder, or a list of folders and image files. In a list, names start with the root's own name.
        pipeline: for training, `LoadImageFromFile` and then `DetViews` or `SegViews`.
        pattern: keep only the names that match, such as '*_beta_0.02.png'.
        listed_in: keep only the images that this file names, without extensions: for a folder with test images too.
        skip: names of images and subfolders to leave out, or a JSON file that lists them.

    Example:
        target=dict(type='ImageFolder', root='new_images/', pattern='*.png', pipeline=...)
    """

    def __init__(
        self,
        root: str | Sequence[str],
        pipeline: Sequence = (),
        pattern: str | None = None,
        listed_in: str | None = None,
        test_mode: bool = False,
        skip: Sequence[str] | str = (),
    ) -> None:
        self.roots = [os.path.expanduser(path) for path in ([root] if isinstance(root, str) else root)]
        self.root = self.roots[0]
        if self.roots[1:] or os.path.isfile(self.root):
            self.root = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in self.roots])
        self.pattern, self.listed_in, self.skip = pattern, listed_in, skip
        super().__init__(data_prefix=dict(img_path=self.root), pipeline=list(pipeline), test_mode=test_mode)

    def load_data_list(self) -> list[dict]:
        paths = {}
        for root, start in zip(self.roots, root_names(self.roots), strict=True):
            if os.path.isfile(root):
                paths[start] = root
            else:
                paths.update({os.path.join(start, name): os.path.join(root, name) for name in list_images(root)})
        names = list(paths)
        if self.skip:
            skip = set(json.loads(Path(self.skip).read_bytes()) if isinstance(self.skip, str) else self.skip)
            folders = {folder for folder in set(map(os.path.dirname, names)) if skip & set(lineage(folder))}
            names = [name for name in names if name not in skip and os.path.dirname(name) not in folders]
        if self.pattern and not (names := fnmatch.filter(names, self.pattern)):
            raise InputError(f'No image in {self.root} matches {self.pattern}.')
        if self.listed_in:
            wanted = set(read_list(self.listed_in))
            names = [name for name in names if os.path.splitext(name)[0] in wanted]
            raise_if_any(
                f'{self.root} lacks images that {self.listed_in} names',
                sorted(wanted - {os.path.splitext(name)[0] for name in names}),
            )
        if not names:
            raise InputError(f'No image of {self.root} is left by `skip` and `listed_in`.')
        return [dict(img_path=paths[name], name=name, img_id=index) for index, name in enumerate(names)]


def lineage(name: str) -> list[str]:
    """'a/b/c' gives 'a', 'a/b' and 'a/b/c'."""
    return list(itertools.accumulate(name.split(os.sep), os.path.join))


def same_images(config: Mapping, pipeline: Sequence = ()) -> ImageFolder:
    """The images of a target's config, for reading once each through another pipeline."""
    choice = {key: config[key] for key in ('pattern', 'listed_in', 'skip') if key in config}
    return ImageFolder(config['root'], pipeline, test_mode=True, **choice)
