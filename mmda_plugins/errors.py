"""The error for problems that users can fix. `mmda` prints it without a traceback."""

import re
from collections.abc import Iterable

URL = re.compile(r'(\b\w{2,}://)(?:[^\s/:]*:\S*@|[^\s/]*@)?([^\s?]*)(?:\?[^\s\'"]*)?')


def without_credentials(text: str) -> str:
    """The text with no user, password or query in any URL. A signed URL has its key in the query."""
    return URL.sub(r'\1\2', text)


class InputError(ValueError):
    """A config, file or folder cannot be used as given; the message says which and why."""

    def __str__(self) -> str:
        return without_credentials(super().__str__())


def raise_if_any(headline: str, problems: Iterable[str], advice: str = '') -> None:
    """Report several problems at once, so that they need not be found one run at a time."""
    lines, count = [], 0
    for count, problem in enumerate(problems, 1):
        if count <= 10:
            lines.append(f'  {problem}')
    if count > 10:
        lines.append(f'  ... and {count - 10} more')
    if count:
        raise InputError('\n'.join(filter(None, [f'{headline}:', *lines, advice])))
