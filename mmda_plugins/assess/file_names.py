"""What the user's files are called: by their paths in the terminal, and by less in the page, which is passed on."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import NamedTuple
from urllib.parse import urlsplit

from ..data.names import printable
from ..data.paths import short_names
from .wording import shareable


def titles(before: str, after: str) -> tuple[str, str]:
    """The files' names, with their folders' if they are alike. Nothing above those is given away."""
    paths = [PurePath(urlsplit(path).path if '://' in path else path) for path in (before, after)]
    one, other = map(printable, short_names([os.path.join(path.parent.name, path.name) for path in paths]))
    return (one, other) if one != other else (f'the first {paths[0].name}', f'the second {paths[1].name}')


def _typed(path: str, title: str) -> str:
    """From the working folder, if it lies there. A URL may hold a password, so it goes by its title."""
    if '://' in path:
        return title
    return printable(os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else path)


class Files(NamedTuple):
    """Absolute paths or URLs."""

    before: str = ''  # empty if there is no earlier model, or it is in no file
    after: str = ''
    config: str = 'CONFIG'
    target: Sequence[str] = ('TARGET',)
    trained: str = ''  # a run's last checkpoint
    options: Sequence[str] = ()  # the words that a command on these files needs, such as --tile

    def on_page(self) -> 'Files':
        before, after = map(shareable, titles(self.before, self.after))
        return Files(
            before if self.before else '',
            after,
            trained='/'.join(PurePath(self.trained).parts[-2:]),
            options=self.options,
        )

    def in_terminal(self) -> 'Files':
        page = self.on_page()
        return Files(
            _typed(self.before, page.before),
            _typed(self.after, page.after),
            _typed(self.config, page.config),
            [_typed(path, page.target[0]) for path in self.target],
            _typed(self.trained, page.trained),
            self.options,
        )
