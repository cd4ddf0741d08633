"""Owned folders that are made from other images: translations, pseudo-labels and frames."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ..errors import InputError, raise_if_any
from .image_info import image_infos
from .owned import OwnedFolder, remove_files
from .paths import lies_in


def images_digest(paths: Iterable[str]) -> str:
    """Of the images' contents and order, wherever they lie."""
    return hashlib.sha256(repr([info.crc for info in image_infos(paths)]).encode()).hexdigest()


def derived_folder(path: str | Path) -> OwnedFolder:
    return OwnedFolder(path, 'derive')


def plan_files(
    folder: OwnedFolder, recipe: dict, inputs: Mapping[str, str], overwrite: bool = False, trust_unknown: bool = False
) -> list[str]:
    """Give `folder` this recipe, remove its stale files, and return the names still to be written.

    Args:
        inputs: for each file's name, the path of the image that it comes from.
        trust_unknown: take the stored recipe to agree in the entries that it has as None.
    """
    for parent in {os.path.dirname(path) for path in inputs.values()}:
        if lies_in(parent, folder.path):
            raise InputError(f'{folder.path} holds original images, in {parent}. Name another folder.')
    if not folder.has_manifest and any(folder.path.glob('[!.]*')):
        raise InputError(f'{folder.path} holds files that mmda did not write. Name an empty folder.')
    made_with = folder.recipe or recipe
    if trust_unknown:
        made_with = {key: recipe.get(key) if value is None else value for key, value in made_with.items()}
    changed = sorted(key for key in {*recipe, *made_with} if recipe.get(key) != made_with.get(key))
    if changed and not overwrite:
        what = ' and '.join('checkpoint' if key == 'sha256' else key for key in changed)
        raise InputError(
            f'{folder.path} was made with another {what}. Name another folder, or pass --overwrite to replace it.'
        )
    info = dict(zip(inputs, image_infos(inputs.values()), strict=True))
    raise_if_any(
        'Some images cannot be used',
        (f'{inputs[name]} {fact.problem}' for name, fact in info.items() if fact.problem),
    )
    stale = {name for name, crc in folder.inputs.items() if changed or name in info and info[name].crc != crc}
    folder.refuse_foreign(*stale, *(inputs.keys() - folder.inputs.keys()))
    remove_files(folder.path, stale)
    kept = {name: crc for name, crc in folder.inputs.items() if name not in stale}
    folder.recipe, folder.inputs = recipe, kept | {name: fact.crc for name, fact in info.items()}
    return [name for name in inputs if not (folder.path / name).exists()]


def problems(path: str | Path, inputs: Mapping[str, str]) -> Iterator[str]:
    """What keeps a folder from being trained on. One that another tool wrote has no manifest, and may pass."""
    folder = derived_folder(path)
    if not folder.path.is_dir():
        yield f'{folder.path} is missing'
        return
    if folder.has_manifest and not folder.complete:
        yield f'{folder.path} is unfinished'
        return
    outputs = image_infos(str(folder.path / name) for name in inputs)
    for name, original, made in zip(inputs, image_infos(inputs.values()), outputs, strict=True):
        if made.problem:
            yield f'{folder.path / name} {made.problem}'
        elif (made.width, made.height) != (original.width, original.height):
            yield (
                f'{folder.path / name} is {made.width}x{made.height}, but {inputs[name]} is '
                f'{original.width}x{original.height} (delete it first)'
            )
        elif folder.has_manifest and folder.inputs.get(name) != original.crc:
            yield f'{folder.path / name} was made from another version of {inputs[name]}'
