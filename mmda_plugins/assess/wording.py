"""Text for people: distinct names, numbers, and notes that are safe to pass on."""

import math
import os
import re

from ..data.names import printable

URL = re.compile(r'\b[a-zA-Z][\w+.-]*://[^\s\'"/?#]*(/[^\s\'"?#]*)?[^\s\'"]*')
PATH_START = re.compile(r'(?<![\w./~<])~?/(?=[^\s/])')
LONG_VALUE = 12  # characters from which an environment variable's value is in a note by more than chance


def number(value: float | None, sign: str = '') -> str:
    """A score. `sign` is '+' for a change."""
    if value is None or not math.isfinite(value):
        return 'n/a'
    return f'{value:{sign}.1f}' if abs(value) >= 1 or abs(value) < 5e-4 else f'{round(value, 3):{sign}.2g}'


def amount(value: float, sign: str = '') -> str:
    """Boxes an image, or a percentage of the pixels."""
    return f'{value:{sign}.{1 if abs(value) >= 10 else 2}f}'


def _without_folders(text: str) -> str:
    """Each absolute path cut to its last part. A folder's name may hold spaces, so the disk is asked where it ends."""
    home = os.path.expanduser('~').rstrip('/')
    if home:
        text = re.sub(rf'(?<![\w./]){re.escape(home)}/?(?=[\s\'",;:)]|\.?$|\.\s)', '~', text)
    while start := PATH_START.search(text):
        head, rest = text[: start.start()], text[start.start() :]
        ends = [slash.end() for slash in re.finditer(r'/(?=[^\s/\'",;)])', rest)]
        known = max((end for end in ends if os.path.isdir(os.path.expanduser(rest[:end]))), default=0)
        text = head + re.sub(r'^(?:[^\s/\'",;]*/+(?=[^\s/\'",;)]))+|^~?/', '', rest[known:])
    return text


def shareable(text: str) -> str:
    """A note without what should stay on this machine: folders, hosts and the environment's values."""
    text = URL.sub(lambda url: (url[1] or '').rpartition('/')[2] or '(a URL)', text)
    text = _without_folders(text)
    for value in sorted(os.environ.values(), key=len, reverse=True):
        if len(value) >= LONG_VALUE:
            text = text.replace(value, '(hidden)')
    return printable(text)
