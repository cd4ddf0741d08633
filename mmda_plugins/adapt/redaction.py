"""Taking what is private out of the parts of a config that are passed on.

Text is kept only in the arguments of the toolboxes' own classes: nobody can tell which of another class's is a key.
"""

import inspect
import os
import re
from collections.abc import Collection
from pathlib import PurePath
from typing import Any

from ..data.walk import kind, nested
from ..errors import without_credentials
from .origins import PACKAGES, named_class, package_of

LEFT_OUT = '(left out)'  # rather than nothing, which would silently give the argument its default
UNNEEDED = ('init_cfg', 'backend_args', 'file_client_args')  # these say where weights and files are fetched from
# What every data set or model inherits from a toolbox. It stands in for the bases of a class that is not imported.
INHERITED = (
    'data_root',
    'ann_file',
    'data_prefix',
    'img_suffix',
    'seg_map_suffix',
    'metainfo',
    'train_cfg',
    'test_cfg',
)
LAYER_WORDS = ('', 'conv', 'norm', 'act', 'nearest')  # for a `type` that names no class, as in mmdet's FPG
FOR_TRAINING = re.compile(r'checkpoint|ckpt|weight|pretrain|cache')  # keys whose files a trained model does not read


def is_location(value: Any) -> bool:
    """An absolute path or a URL."""
    return isinstance(value, str) and (
        len(value) > 1 and value.startswith(('/', '~')) or '://' in value or bool(re.match(r'[A-Za-z]:[\\/]', value))
    )


def last_name(location: str) -> str:
    """Without a URL's user, password or query."""
    return re.split(r'[\\/@]', re.split(r'[?#]', without_credentials(location))[0].rstrip('/'))[-1] or 'files'


def _is_toolbox_argument(name: str, named: object | None) -> bool:
    """Whether the class has this argument from a toolbox, itself or through its bases."""
    if named is None:
        return name in INHERITED
    if not isinstance(named, type):
        return package_of(named) in PACKAGES
    if package_of(named) in PACKAGES and inspect.getfullargspec(inspect.unwrap(named.__init__)).varkw:  # type: ignore[misc]
        return True
    bases = [base for base in named.__mro__ if package_of(base) in PACKAGES]
    return any(name in inspect.signature(base.__init__).parameters for base in bases)  # type: ignore[misc]


class AllowList:
    """Copies config values, and remembers what it left out of them and whether they name a class of ours."""

    def __init__(self, scope: str, classes: Collection[str]) -> None:
        self.scope, self.public = scope, {*LAYER_WORDS, *classes}
        self.left_out: set[str] = set()
        self.needs_us = False

    def __call__(self, value: Any, scope: str | None = None) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(self(item, scope) for item in value)
        if not isinstance(value, dict):
            return value
        scope = value.get('_scope_') or scope or self.scope
        entries = {key: item for key, item in value.items() if key not in UNNEEDED}
        if isinstance(entries.get('metainfo'), dict):
            entries['metainfo'] = {
                key: item for key, item in value['metainfo'].items() if key in ('classes', 'palette')
            }
        if 'type' in value:
            named = named_class(value, scope)
            self.needs_us |= package_of(named) == 'mmda_plugins'
            for key in entries.keys() - {'type', '_scope_'}:
                if self._holds_text(entries[key], scope) and not _is_toolbox_argument(key, named):
                    entries[key] = LEFT_OUT
                    self.left_out.add(f'{kind(value)}.{key}')
        return {key: self(item, scope) for key, item in entries.items()}

    def _holds_text(self, value: Any, scope: str) -> bool:
        """Outside the parts that it holds, which are judged by their own classes."""
        if isinstance(value, list | tuple):
            return any(self._holds_text(item, scope) for item in value)
        if not isinstance(value, dict):
            return isinstance(value, str | bytes) and value not in self.public
        if 'type' in value and named_class(value, value.get('_scope_') or scope):
            return False
        names = [key for key in value if not str(key).isidentifier()]
        return self._holds_text([*names, *value.values()], scope)


def without_locations(value: Any, places: dict[str, str] | None = None) -> Any:
    """A copy in which each location has become what `places` says, or else its last name."""
    if isinstance(value, dict):
        return {
            key: item if key in ('classes', 'palette') else without_locations(item, places)
            for key, item in value.items()
            if not (is_location(item) and FOR_TRAINING.search(str(key)))
        }
    if isinstance(value, list | tuple):
        return type(value)(without_locations(item, places) for item in value)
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
        path = PurePath(os.path.expanduser(without_credentials(location)))
        above = next((link for link, root in links.items() if path.is_relative_to(root)), None)
        if path.is_relative_to(os.getcwd()):
            place = str(path.relative_to(os.getcwd()))
        elif above:
            place = os.path.normpath(PurePath(above, path.relative_to(links[above])))
        else:
            place = f'data/{last_name(location)}'
            if place in links:
                place += f'_{len(links)}'
            links[place] = os.path.expanduser(without_credentials(location))
        places[location] = place.partition('?')[0] + ('/' if location.endswith('/') else '')
    return places, links
