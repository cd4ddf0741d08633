"""A folder that a command writes to: locked while in use, with a manifest of the files that are ours.

The manifest, `.mmda.json`, holds:
    format   2
    command  the one whose results these are
    files    the SHA-256 of each file that we wrote, by name; null for a file or subfolder that is being written
"""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import InputError, raise_if_any
from .atomic import write_atomic

FORMAT = 2
MANIFEST = '.mmda.json'
LOCK = '.mmda.lock'


def file_digest(path: str | Path) -> str:
    digest = hashlib.sha256()
    with open(path, 'rb') as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def lies_in(path: str | Path, folder: str | Path) -> bool:
    """Whether `path` is `folder` or below it, through whatever links."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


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
    """Use it inside `locked(path)`. A name is that of a file or of a subfolder, relative to the folder."""

    def __init__(self, path: str | Path, command: str = '') -> None:
        self.path, self.command = Path(path), command
        manifest = read_record(self.path / MANIFEST, 'files') or dict(files={})
        if manifest.get('command', command) != command:
            raise InputError(f'{self.path} holds the results of another mmda command. Name another folder.')
        self.files: dict[str, str | None] = manifest['files']

    def _present(self, names: Iterable[str]) -> list[str]:
        paths = (found for name in names for found in (self.path / name, *(self.path / name).rglob('*')))
        return sorted(str(path.relative_to(self.path)) for path in paths if os.path.lexists(path) and not path.is_dir())

    def _is_ours(self, name: str) -> bool:
        if any(self.files.get(str(part), '') is None for part in (name, *Path(name).parents)):
            return True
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
        """Take the files at or below `names`, as they are now, to be ours. `save` makes that last."""
        self.files = {name: digest for name, digest in self.files.items() if name not in names}
        self.files.update((name, file_digest(self.path / name)) for name in self._present(names))

    def save(self) -> None:
        write_atomic(
            self.path / MANIFEST, json.dumps(dict(format=FORMAT, command=self.command, files=self.files), indent=1)
        )

    @contextlib.contextmanager
    def writing(self, *names: str) -> Iterator[None]:
        """Write `names` in the block. They are claimed first, so that they are still ours after a kill."""
        self.refuse_foreign(*names)
        self.files.update(dict.fromkeys(names))
        self.save()
        try:
            yield
        finally:
            self.adopt(*names)
            self.save()

    def remove(self) -> None:
        """Delete our files, but none that has been changed since."""
        remove_files(self.path, [name for name in self._present(self.files) if self._is_ours(name)])
        self.files = {}
        (self.path / MANIFEST).unlink(missing_ok=True)
