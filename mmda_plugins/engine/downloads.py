"""Checkpoints at http(s) URLs. torch.hub's cache goes by a file's name alone, and so takes one model for another."""

import base64
import http.client
import re
import shutil
import urllib.request
from pathlib import Path
from urllib.parse import unquote, urlsplit

import torch
from filelock import FileLock

from ..data.atomic import atomic_path
from ..data.cache import file_digests
from ..data.owned import text_digest

TIMEOUT = 30  # seconds without an answer
HASHED_NAME = re.compile(r'-([0-9a-f]{8,})\.\w+$')  # the model zoos' names end in the start of the file's SHA-256


def _request(url: str) -> urllib.request.Request:
    """urllib would take a user and password for a part of the host's name."""
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition('@')
    request = urllib.request.Request(parts._replace(netloc=host).geturl(), headers={'User-Agent': 'mmda-plugins'})
    if login:
        request.add_unredirected_header('Authorization', f'Basic {base64.b64encode(unquote(login).encode()).decode()}')
    return request


def _fetch(url: str, folder: Path) -> Path:
    """Make the server's present version the only one in `folder`."""
    with urllib.request.urlopen(_request(url), timeout=TIMEOUT) as response:
        version = [response.headers.get(name) for name in ('ETag', 'Last-Modified', 'Content-Length')]
        path = folder / f'{text_digest(repr(version))[:16]}.pth'
        if not path.exists() or not any(version[:2]):
            with atomic_path(path) as partial, open(partial, 'wb') as file:
                shutil.copyfileobj(response, file)
                if response.length:
                    raise ConnectionError('the download was cut short')
    for older in set(folder.glob('*.pth')) - {path}:
        older.unlink()
    return path


def load_from_url(url: str, map_location: str | None = None) -> dict:
    """Load as from a local file, with `weights_only` on. If the server cannot be reached, the last download serves."""
    cache = Path(torch.hub.get_dir(), 'checkpoints')
    shared = cache / Path(urlsplit(url).path).name
    hashed = HASHED_NAME.search(shared.name)
    if hashed and shared.is_file() and file_digests([str(shared)])[0].startswith(hashed[1]):
        return torch.load(shared, map_location=map_location)
    folder = cache / f'url-{text_digest(url)[:32]}'
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / '.lock'):  # every rank asks at once
        try:
            path = _fetch(url, folder)
        except (OSError, http.client.HTTPException) as error:
            if not (earlier := list(folder.glob('*.pth'))):
                raise ConnectionError(f'The download failed: {error}') from error
            path = earlier[0]
        return torch.load(path, map_location=map_location)
