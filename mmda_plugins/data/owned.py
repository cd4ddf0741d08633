"""A folder that a command writes to: locked while in use, with a manifest of the files that are ours.

The manifest, `.mmda.json`, holds:
    format    3
    command   the one whose results these are
    files     the SHA-256 of each file that we wrote, by name
    complete  whether every file has been written
and, where the files are made from other images (translations, pseudo-labels, frames):
    recipe    all that decides their content besides `inputs`, such as a method and a checkpoint's digest
    inputs    for each file, the CRC-32 of the image that it was made from
    notes     anything else worth knowing, such as where that checkpoint lay
"""

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import InputError, raise_if_any
from . import journal
from .atomic import write_atomic
from .journal import file_digest
from .migrate import FORMAT, migrate_manifest
from .paths import lies_in

MANIFEST = '.mmda.json'
LOCK = '.mmda.lock'


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def refuse_inside(folder: str | Path, roots: str | Iterable[str]) -> None:
    """Keep what we write out of the folders whose every image is an input."""
    for root in [roots] if isinstance(roots, str) else roots:
        if lies_in(folder, os.path.expanduser(root)):
            raise InputError(
                f'{folder} lies inside {root}, where its pictures would be taken for originals. Name another folder.'
            )


def read_record(path: Path, *keys: str) -> dict | None:
    """One of our JSON records, or None if the file is absent. A file without all of `keys` is refused."""
    if not path.exists():
        return None
    try:
        record = json.loads(path.read_bytes())
    except ValueError:
        record = None
    if isinstance(record, dict) and isinstance(record.get('format'), int) and record['format'] > FORMAT:
        raise InputError(f'{path.parent} was written by a newer mmda-plugins (format {record["format"]}); upgrade.')
    if not isinstance(record, dict) or not record.keys() >= set(keys):
        raise InputError(
            f'{path} is damaged, or this command did not write it. Name another folder, or move this one away.'
        )
    return record


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the only command that uses `folder`. If nothing is written, no trace is left, not even the folder."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f'{folder} is in use by another mmda command. Wait for it, or name another folder.') from None
    try:
        yield
    finally:
        (folder / LOCK).unlink(missing_ok=True)
        lock.release()
        with contextlib.suppress(OSError):
            for path in made:
                path.rmdir()


def remove_files(folder: Path, names: Iterable[str | Path]) -> None:
    """Delete files of `folder`, and the subfolders that this empties. A name that leads out of it is passed over."""
    for path in (folder / name for name in list(names)):
        if lies_in(path.parent, folder):
            path.unlink(missing_ok=True)
            with contextlib.suppress(OSError):
                for parent in list(path.relative_to(folder).parents)[:-1]:
                    (folder / parent).rmdir()


class OwnedFolder:
    """A run, a stage, a translated set or predictions. Change it only inside `locked(path)`.

    A name is that of a file or of a subfolder, relative to the folder.
    """

    def __init__(self, path: str | Path, command: str = '') -> None:
        self.path, self.command = Path(path), command
        stored = read_record(self.path / MANIFEST, 'format')
        manifest = migrate_manifest(stored, self.path / MANIFEST) if stored else {}
        if manifest.get('command', command) != command:
            raise InputError(f'{self.path} holds the results of another mmda command. Name another folder.')
        self.has_manifest = bool(stored)
        self.files: dict[str, str] = manifest.get('files', {})
        self.complete: bool = manifest.get('complete', False)
        self.recipe: dict = manifest.get('recipe', {})
        self.inputs: dict[str, int] = manifest.get('inputs', {})
        self.notes: dict = manifest.get('notes', {})
        self._read_journal()

    def _read_journal(self) -> None:
        for name, digests in journal.read(self.path).items():
            if len(digests) > 1 and (self.path / name).is_file():  # it was written more than once
                digests = digests & {file_digest(self.path / name)} or digests
            self.files[name] = min(digests)

    def _present(self, names: Iterable[str]) -> list[str]:
        """Without hidden files, such as a file manager's, which we neither write nor remove."""
        paths = (found for name in names for found in (self.path / name, *(self.path / name).rglob('[!.]*')))
        return sorted(str(path.relative_to(self.path)) for path in paths if os.path.lexists(path) and not path.is_dir())

    def _is_ours(self, name: str) -> bool:
        return name in self.files and (self.path / name).is_file() and self.files[name] == file_digest(self.path / name)

    def foreign(self, *names: str) -> list[str]:
        """The files at or below `names` that we did not write, or that have been changed since."""
        return [name for name in self._present(names) if not self._is_ours(name)]

    def refuse_foreign(self, *names: str) -> None:
        raise_if_any(
            f'{self.path} holds files that mmda did not write, or that were changed since, and would replace them',
            self.foreign(*names),
            'Move them away, or name another folder.',
        )

    def refuse_inputs(self, inputs: Iterable[str | Path], *names: str) -> None:
        """Refuse to write `names` if any of the command's inputs is among them."""
        for path in inputs:
            if any(lies_in(path, self.path / name) for name in names):
                raise InputError(
                    f'{path} is an input, and lies where the results go. Copy it elsewhere, or name another folder.'
                )

    def adopt(self, *names: str) -> None:
        """Take any unlisted files at or below `names`, as they are now, to be ours. `save` makes that last."""
        unlisted = [name for name in self._present(names) if name not in self.files]
        self.files.update((name, file_digest(self.path / name)) for name in unlisted)

    def save(self) -> None:
        """Write the manifest, which takes the place of any journal."""
        self.files = {name: digest for name, digest in self.files.items() if os.path.lexists(self.path / name)}
        manifest = dict(format=FORMAT, command=self.command, files=self.files, complete=self.complete)
        if self.recipe:
            manifest.update(recipe=self.recipe, inputs=self.inputs, notes=self.notes)
        write_atomic(self.path / MANIFEST, json.dumps(manifest, indent=1))
        self.has_manifest = True
        shutil.rmtree(self.path / journal.JOURNAL, ignore_errors=True)

    @contextlib.contextmanager
    def writing(self, *names: str) -> Iterator[None]:
        """Write `names`, which may be patterns such as '*.pth', in the block and in any process.

        Only what goes through `atomic_path` becomes ours: a file that someone adds or changes meanwhile does not.
        """
        self.refuse_foreign(*names)
        self.complete = False
        self.save()
        write_atomic(self.path / journal.JOURNAL / journal.CLAIMS, json.dumps(names))
        journal.append(self.path, self.files.items())
        try:
            yield
        finally:  # after an error the journal stays, since other ranks may still be writing
            self._read_journal()
        self.complete = True
        self.save()

    def remove(self) -> None:
        """Delete our files, but none that has been changed since."""
        remove_files(self.path, [name for name in self.files if self._is_ours(name)])
        self.files, self.has_manifest = {}, False
        shutil.rmtree(self.path / journal.JOURNAL, ignore_errors=True)
        (self.path / MANIFEST).unlink(missing_ok=True)
