"""Folders made from other images (translations, pseudo-labels), with a manifest that says what made them.

The manifest, `.mmda.json`, holds:
    format    2
    recipe    all that decides the files' content besides `inputs`, such as a method and a checkpoint's digest
    notes     anything else worth knowing, such as where that checkpoint lay
    inputs    for each file in the folder, the CRC-32 of the image that it was made from
    complete  whether every file has been written
Format 1 differs in `recipe` alone: it names no reference images, model or pipeline.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ..errors import InputError, raise_if_any
from .atomic import write_atomic
from .facts import facts_of
from .owned import FORMAT, MANIFEST, lies_in, read_record, remove_files


def images_digest(paths: Iterable[str]) -> str:
    """Of the images' contents and order, wherever they lie."""
    return hashlib.sha256(repr([facts.crc for facts in facts_of(paths)]).encode()).hexdigest()


class DerivedFolder:
    """In each method, `inputs` maps a file's name in this folder to the path of the image that it comes from."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    def manifest(self) -> dict | None:
        return read_record(self.path / MANIFEST, 'format', 'recipe', 'inputs', 'complete')

    def begin(
        self,
        recipe: dict,
        inputs: Mapping[str, str],
        overwrite: bool = False,
        notes: dict | None = None,
        trust_format_1: bool = False,
    ) -> list[str]:
        """Claim the folder for `recipe` and return the names still to be written. Stale files are removed first.

        With `trust_format_1`, a recipe of that format is taken to agree in what it does not name.
        """
        for parent in {os.path.dirname(path) for path in inputs.values()}:
            if lies_in(parent, self.path):
                raise InputError(f'{self.path} holds original images, in {parent}. Name another folder.')
        old = self.manifest()
        if old is None and self.path.is_dir() and any(not file.name.startswith('.') for file in self.path.iterdir()):
            raise InputError(f'{self.path} holds files that mmda did not write. Name an empty folder.')
        kept = dict(old['inputs']) if old else {}
        raise_if_any(
            f'{self.path} holds files that mmda did not write, and would replace them',
            (name for name in inputs if name not in kept and os.path.lexists(self.path / name)),
            'Move them away, or name another folder.',
        )
        made_with = old['recipe'] if old else recipe
        if old and old['format'] == 1 and trust_format_1:
            made_with = {**recipe, **made_with}
        changed = sorted(key for key in {*recipe, *made_with} if recipe.get(key) != made_with.get(key))
        if changed and not overwrite:
            what = ' and '.join('checkpoint' if key == 'sha256' else key for key in changed)
            raise InputError(
                f'{self.path} was made with another {what}. Name another folder, or pass --overwrite to replace it.'
            )
        facts = dict(zip(inputs, facts_of(inputs.values()), strict=True))
        raise_if_any(
            'Some images cannot be used',
            (f'{inputs[name]} {fact.problem}' for name, fact in facts.items() if fact.problem),
        )
        stale = [name for name, crc in kept.items() if changed or name in facts and facts[name].crc != crc]
        remove_files(self.path, stale)
        for name in stale:
            del kept[name]
        todo = [name for name in inputs if name not in kept or not (self.path / name).exists()]
        kept.update((name, fact.crc) for name, fact in facts.items())
        if todo or stale or old is None:
            self._write(dict(format=FORMAT, recipe=recipe, notes=notes or {}, inputs=kept, complete=False))
        return todo

    def finish(self) -> None:
        if (manifest := self.manifest()) and not manifest['complete']:
            self._write({**manifest, 'complete': True})

    def remove(self) -> None:
        """Delete the files that the manifest names, and then the manifest."""
        if manifest := self.manifest():
            remove_files(self.path, [*manifest['inputs'], MANIFEST])

    def _write(self, manifest: dict) -> None:
        write_atomic(self.path / MANIFEST, json.dumps(manifest))

    def problems(self, inputs: Mapping[str, str]) -> Iterator[str]:
        """What keeps the folder from being trained on. One that another tool wrote has no manifest, and may pass."""
        if not self.path.is_dir():
            yield f'{self.path} is missing'
            return
        manifest = self.manifest()
        if manifest and not manifest['complete']:
            yield f'{self.path} is unfinished'
            return
        outputs = facts_of(str(self.path / name) for name in inputs)
        for name, original, made in zip(inputs, facts_of(inputs.values()), outputs, strict=True):
            if made.problem:
                yield f'{self.path / name} {made.problem}'
            elif (made.width, made.height) != (original.width, original.height):
                yield (
                    f'{self.path / name} is {made.width}x{made.height}, but {inputs[name]} is '
                    f'{original.width}x{original.height} (delete it first)'
                )
            elif manifest and manifest['inputs'].get(name) != original.crc:
                yield f'{self.path / name} was made from another version of {inputs[name]}'
