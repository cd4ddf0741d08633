"""Folders made from other images (translations, pseudo-labels), with a manifest that says what made them.

The manifest, `.mmda.json`, holds:
    format    1
    recipe    what made the files, such as a method or a checkpoint's digest
    notes     anything else worth knowing, such as where that checkpoint lay
    inputs    for each file in the folder, the CRC-32 of the image that it was made from
    complete  whether every file has been written
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..errors import InputError, raise_if_any
from .atomic import write_atomic
from .facts import facts_of

FORMAT = 1
MANIFEST = '.mmda.json'


def file_digest(path: str | Path) -> str:
    digest = hashlib.sha256()
    with open(path, 'rb') as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


class DerivedFolder:
    """In each method, `inputs` maps a file's name in this folder to the path of the image that it comes from."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    def manifest(self) -> dict | None:
        if not (self.path / MANIFEST).exists():
            return None
        manifest = json.loads((self.path / MANIFEST).read_bytes())
        if manifest['format'] > FORMAT:
            raise InputError(f'{self.path} was written by a newer mmda-plugins (format {manifest["format"]}); upgrade.')
        return manifest

    def begin(
        self, recipe: dict, inputs: Mapping[str, str], overwrite: bool = False, notes: dict | None = None
    ) -> list[str]:
        """Claim the folder for `recipe` and return the names still to be written. Stale files are removed first."""
        old = self.manifest()
        if old is None and self.path.is_dir() and any(not file.name.startswith('.') for file in self.path.iterdir()):
            raise InputError(f'{self.path} holds files that mmda did not write. Name an empty folder.')
        if old and old['recipe'] != recipe and not overwrite:
            raise InputError(
                f'{self.path} was made with {old["recipe"]}, not {recipe}. Name another folder, or pass '
                '--overwrite to replace it.'
            )
        facts = dict(zip(inputs, facts_of(inputs.values()), strict=True))
        raise_if_any(
            'Some images cannot be used',
            (f'{inputs[name]} {fact.problem}' for name, fact in facts.items() if fact.problem),
        )
        kept = dict(old['inputs']) if old else {}
        for name in list(kept):
            stale = old is not None and (old['recipe'] != recipe or name in facts and facts[name].crc != kept[name])
            if stale:
                if (self.path / name).resolve().is_relative_to(self.path.resolve()):
                    (self.path / name).unlink(missing_ok=True)
                del kept[name]
        todo = [name for name in inputs if name not in kept or not (self.path / name).exists()]
        kept.update((name, fact.crc) for name, fact in facts.items())
        self._write(dict(format=FORMAT, recipe=recipe, notes=notes or {}, inputs=kept, complete=not todo))
        return todo

    def finish(self) -> None:
        self._write({**(self.manifest() or {}), 'complete': True})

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
