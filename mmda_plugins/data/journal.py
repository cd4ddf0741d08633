"""The digest of each file that we write in an owned folder, noted before the file appears.

So after any kill it is known which files are ours, and whether they have been changed since. The journal is a hidden
subfolder. It holds the names that the command has claimed, and a list for each process, since ranks share a disk.
"""

import contextlib
import hashlib
import json
import os
import platform
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

JOURNAL, CLAIMS = '.mmda.journal', 'claims.json'


def file_digest(path: str | Path) -> str:
    digest = hashlib.sha256()
    with open(path, 'rb') as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def claiming_folder(path: Path) -> Path | None:
    """The folder above the absolute `path` whose journal claims it. Hidden files are never claimed."""
    folder = next((folder for folder in path.parents if (folder / JOURNAL / CLAIMS).exists()), None)
    if folder is None or path.name.startswith('.'):
        return None
    name, claims = str(path.relative_to(folder)), json.loads((folder / JOURNAL / CLAIMS).read_bytes())
    return folder if any(fnmatchcase(name, claim) or name.startswith(f'{claim}/') for claim in claims) else None


def append(folder: Path, digests: Iterable[tuple[str, str]]) -> None:
    with open(folder / JOURNAL / f'{platform.node()}-{os.getpid()}.jsonl', 'a') as file:
        file.write(''.join(f'{json.dumps(entry)}\n' for entry in digests))
        file.flush()
        os.fsync(file.fileno())


def read(folder: Path) -> dict[str, set[str]]:
    """Every digest that each name was written with."""
    written: dict[str, set[str]] = {}
    for path in (folder / JOURNAL).glob('*.jsonl'):
        for line in path.read_text().splitlines():
            with contextlib.suppress(ValueError):  # a kill can cut the last line short, and its file never appeared
                name, digest = json.loads(line)
                written.setdefault(name, set()).add(digest)
    return written


def note(path: Path, content: Path) -> None:
    """If `path` is claimed, record that we give it the bytes of the file `content`."""
    path = Path(os.path.abspath(path))
    if folder := claiming_folder(path):
        append(folder, [(str(path.relative_to(folder)), file_digest(content))])


def is_foreign(path: Path) -> bool:
    """Whether `path` is claimed, and holds something that we did not write."""
    path = Path(os.path.abspath(path))
    if not os.path.lexists(path) or not (folder := claiming_folder(path)):
        return False
    return not path.is_file() or file_digest(path) not in read(folder).get(str(path.relative_to(folder)), ())
