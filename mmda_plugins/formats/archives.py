"""The zip files that labelling tools hand over. Each is unpacked once, into the cache."""

import contextlib
import os
import tempfile
import zipfile
import zlib
from pathlib import Path

from ..data.cache import cache_folder
from ..data.owned import file_digest
from ..errors import InputError

MOST_BYTES, MOST_FILES = 10 * 10**9, 200_000
UTF8_NAMES = 0x800  # a member's flag


def is_archive(path: str) -> bool:
    return path.lower().endswith('.zip') and os.path.isfile(path)


def _extract(path: str, folder: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        if len(members) > MOST_FILES or sum(member.file_size for member in members) > MOST_BYTES:
            raise InputError(
                f'{path} holds over {MOST_BYTES // 10**9} GB or {MOST_FILES:,} files. Unpack it, and name the folder.'
            )
        folder.mkdir()
        for member in members:
            if not member.flag_bits & UTF8_NAMES:  # macOS writes UTF-8 without saying so
                with contextlib.suppress(UnicodeError):
                    member.filename = member.filename.encode('cp437').decode()
            member.filename = member.filename.replace('\\', '/')
            archive.extract(member, folder)  # which keeps every name inside the folder


def unpacked(path: str) -> str:
    """The folder with an archive's content. It has the archive's name, so that messages lead back to that."""
    try:
        folder = cache_folder() / 'unpacked' / file_digest(path)[:16] / os.path.basename(path)
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent, prefix='.') as partial:
                _extract(path, Path(partial, 'content'))
                with contextlib.suppress(OSError):  # another process was quicker
                    Path(partial, 'content').rename(folder)
        content = [item for item in folder.iterdir() if not item.name.startswith(('.', '__MACOSX'))]
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f'{path} cannot be unpacked: {error}') from error
    return str(content[0] if len(content) == 1 and content[0].is_dir() else folder)
