"""`mmda compare`."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..data.paths import PathLike, absolute, all_absolute
from ..data.terminal import quiet
from ..engine.provenance import trained_on
from ..engine.safe_load import load_checkpoint
from ..engine.weights import plain_weights
from ..errors import InputError
from ..inputs.classes import check_outputs, class_names
from ..inputs.cutting import cut_tiles
from ..inputs.labelled import read_labelled, validation_set
from ..inputs.target import find_target
from ..inputs.usage import Usage
from ..inputs.user_config import read_user_config
from .assessment import OUTPUTS, Model, assess
from .changes import MAX_IMAGES
from .comparison import Comparison
from .file_names import Files, titles
from .output_folder import claimed, replacing
from .shrinking import check_scale


def compare(
    config: PathLike,
    before: PathLike,
    after: PathLike,
    target: PathLike | Sequence[PathLike],
    work_dir: PathLike,
    target_val: PathLike | Sequence[PathLike] | None = None,
    max_images: int = MAX_IMAGES,
    overwrite: bool = False,
    cfg_options: Mapping[str, Any] | None = None,
    fps: float = 1.0,
    tile: int | None = None,
    classes: Sequence[str] = (),
    amp: bool = False,
) -> Comparison:
    """Say whether the checkpoint `after` is better than `before` on the target, and write the report in `work_dir`.

    Args:
        target: folders, images or videos, of which `fps` frames a second are taken.
        target_val: labelled target images. Without them, the verdict is 'not measured'.
        max_images: of a larger target, predictions are compared on a random sample of this many.
        overwrite: replace an earlier comparison in `work_dir`.
        tile, classes, amp: as for `predict`.
    """
    if max_images < 1:
        raise InputError(f'max_images is {max_images}; it must be at least 1.')
    paths, targets, labels = all_absolute([before, after]), all_absolute(target), all_absolute(target_val)
    with (
        claimed(work_dir, OUTPUTS, [absolute(config), *paths, *targets, *labels], overwrite) as owned,
        tempfile.TemporaryDirectory() as frames,
    ):
        notes: list[str] = []
        with quiet():
            user_config = read_user_config(absolute(config), dict(cfg_options or {})).used(Usage(tile, classes, amp))
            models, names = [], []
            for title, path in zip(titles(*paths), paths, strict=True):
                checkpoint = load_checkpoint(path)
                models.append(Model(title, plain_weights(checkpoint), trained_on(checkpoint)))
                network = user_config.build_network(models[-1].weights, path)  # to refuse a misfit before any replacing
                names.append(class_names(user_config, checkpoint))
                check_outputs(user_config, network, names[-1], checkpoint)
            del network
            if names[0] != names[1]:
                raise InputError(
                    f'The checkpoints do not number their classes alike: {names[0]} in {paths[0]}, and '
                    f'{names[1]} in {paths[1]}.'
                )
            user_config.chosen_classes(names[0])  # refuses a wrong --classes before any labels are read
            labelled = read_labelled(labels, user_config, names[0], notes, image_folders=targets) if labels else None
            validation = validation_set(user_config, names[0], notes)
            images = find_target(targets, user_config, Path(frames), fps=fps)
            validation = validation and validation.read_like(images, notes)
            check_scale(user_config, names[0], models[1].weights, images, notes)
            images = cut_tiles(images, user_config, max_images)
        with replacing(owned, OUTPUTS):
            return assess(
                user_config,
                names[0],
                models[0],
                models[1],
                images,
                owned.path,
                labelled,
                validation,
                None,
                max_images,
                notes,
                Files(paths[0], paths[1], absolute(config), targets),
            )
