"""Taking what is private out of the parts of a config that are passed on."""

import os
import re
from pathlib import PurePath
from typing import Any

from ..data.walk import nested

UNNEEDED = ('init_cfg', 'backend_args', 'file_client_args')  # these say where weights and files are fetched from
# Not every 'token': a transformer's `token_mixer` or `pad_token` is part of the model.
SECRET_KEY = re.compile(
    r'secret|passw|credential|^(auth|authorization|token)$|(api|access|auth|private|storage|session|hf|hub)_?(key|token)',
    re.IGNORECASE,
)
SECRET_VARIABLE = re.compile(r'TOKEN|SECRET|PASSW|CREDENTIAL|KEY', re.IGNORECASE)
FOR_TRAINING = re.compile(r'checkpoint|ckpt|weight|pretrain|cache')  # keys whose files a trained model does not read


def is_location(value: Any) -> bool:
    """An absolute path or a URL."""
    return isinstance(value, str) and (
        len(value) > 1 and value.startswith(('/', '~')) or '://' in value or bool(re.match(r'[A-Za-z]:[\\/]', value))
    )


def last_name(location: str) -> str:
    """Without a URL's user, password or query."""
    return re.split(r'[\\/@]', re.split(r'[?#]', location)[0].rstrip('/'))[-1] or 'files'


def _is_secret(key: Any, value: Any) -> bool:
    if not isinstance(value, str | dict) or isinstance(value, dict) and 'type' in value or key == 'type':
        return False
    held = (text for name, text in os.environ.items() if len(text) >= 8 and SECRET_VARIABLE.search(name))
    return bool(SECRET_KEY.search(str(key))) or isinstance(value, str) and any(text in value for text in held)


def redacted(value: Any, places: dict[str, str] | None = None) -> Any:
    """A copy without secrets or storage settings. A location becomes what `places` says, or else its last name."""
    if isinstance(value, dict):
        return {
            key: item if key in ('classes', 'palette') else redacted(item, places)
            for key, item in value.items()
            if key not in UNNEEDED
            and not _is_secret(key, item)
            and not (is_location(item) and FOR_TRAINING.search(str(key)))
        }
    if isinstance(value, list | tuple):
        return type(value)(redacted(item, places) for item in value)
    return (places or {}).get(value) or last_name(value) if is_location(value) else value


def relative_places(value: Any) -> tuple[dict[str, str], dict[str, str]]:
    """A relative path for each location in a test set's config, and the links that those outside this folder need."""
    found = {
        item
        for part in nested(value)
        for key, entry in part.items()
        if key != 'classes'
        for item in (entry if isinstance(entry, list | tuple) else [entry])
        if is_location(item)
    }
    places: dict[str, str] = {}
    links: dict[str, str] = {}
    for location in sorted(found, key=len):
        path = PurePath(os.path.expanduser(location))
        above = next((link for link, root in links.items() if path.is_relative_to(root)), None)
        if path.is_relative_to(os.getcwd()):
            place = str(path.relative_to(os.getcwd()))
        elif above:
            place = os.path.normpath(PurePath(above, path.relative_to(links[above])))
        else:
            place = f'data/{last_name(location)}'
            place += f'_{len(links)}' * (place in links)
            links[place] = os.path.expanduser(location)
        places[location] = place.partition('?')[0] + '/' * location.endswith('/')
    return places, links
