"""report.html: one page that needs no other file, and holds nothing of the machine that made it."""

import base64
import functools
import hashlib
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import jinja2
import numpy as np

from ..data.names import counted, distinct, printable, some
from ..formats.predictions import SAME_BOX
from .bootstrap import RESAMPLES
from .changes import Change
from .comparison import FEWEST_REVIEWED, Comparison, percent
from .drawing import hex_colour
from .inference import SCORE_THR
from .pictures import Picture, background
from .plots import training_plots
from .scoring import Score
from .training import Training
from .wording import number, shareable

PICTURE_BYTES = 6_000_000  # for the review's pictures, and again for the others
BOX_BYTES = 150  # of markup, for one box
MOST_CLASSES, MOST_FOLDERS, MOST_NOTES = 200, 30, 100  # rows in a table


class Embedded(NamedTuple):
    picture: Picture
    uris: dict[str, str]  # of the 'image', and of each view that has regions


class ClassRow(NamedTuple):
    label: int
    before: float | None
    after: float
    bar: float  # its change as a share of the largest one, from 0 to 1


def _uri(mime: str, content: bytes) -> str:
    return f'data:{mime};base64,{base64.b64encode(content).decode()}'


def embedded(pictures: Iterable[Picture]) -> list[Embedded]:
    """The first pictures, as many as fit in `PICTURE_BYTES`."""
    room, fitting = PICTURE_BYTES, []
    for picture in pictures:
        jpeg = cv2.imencode('.jpg', picture.image, [cv2.IMWRITE_JPEG_QUALITY, 82])[1].tobytes()
        uris = dict(image=_uri('image/jpeg', jpeg))
        for name, view in picture.views.items():
            room -= BOX_BYTES * len(view.boxes)
            if view.regions:
                view.regions.save(content := io.BytesIO(), 'PNG')
                uris[name] = _uri('image/png', content.getvalue())
        if (room := room - sum(map(len, uris.values()))) < 0:
            break
        fitting.append(Embedded(picture, uris))
    return fitting


def _review_key(review: Sequence[Embedded]) -> str:
    """Under which a browser keeps the answers: the same for two pages only if they show the same predictions."""
    shown = [(one.uris, [view.boxes for view in one.picture.views.values()]) for one in review]
    return f'mmda-review-{hashlib.sha256(repr(shown).encode()).hexdigest()[:16]}'


def _class_rows(values: dict[str, list[float]], shown: np.ndarray) -> list[ClassRow]:
    """The classes that are `shown`, those that moved most first. With one model, the largest come first."""
    before, after = values.get('before'), values['after']
    moves = np.abs(np.nan_to_num(after) - np.nan_to_num(before or 0))
    labels = [label for label in np.argsort(-moves, kind='stable').tolist() if shown[label]]
    return [
        ClassRow(label, before[label] if before else None, after[label], moves[label] / (moves.max() or 1))
        for label in labels[:MOST_CLASSES]
    ]


def _score_rows(score: Score) -> list[ClassRow]:
    """The classes that either model has a score for."""
    return _class_rows(score.classes, np.isfinite(list(score.classes.values())).any(0)) if score.classes else []


def _amount_rows(change: Change) -> list[ClassRow]:
    """The classes that either model finds."""
    return _class_rows(change.amounts, np.any(list(change.amounts.values()), 0))


def _what_differs(picture: Picture, classes: Sequence[str]) -> str:
    if 'difference' in picture.views:
        return f'{percent(100 * picture.changed)} of the pixels differ'
    parts = []
    for when, view in picture.views.items():
        if counts := Counter(classes[box.label] for box in view.boxes if box.differs):
            parts.append(f'only {when}: {some([f"{name} × {count}" for name, count in counts.most_common()], 4)}')
    total = '1 box differs' if picture.changed == 1 else f'{picture.changed:.0f} boxes differ'
    return f'{total} ({"; ".join(parts)})'


def _gauge(score: Score) -> dict[str, float] | None:
    """Where the interval and the change lie, in percent of a bar whose middle is zero."""
    if not score.interval or score.before is None:
        return None
    values = dict(low=score.interval[0], high=score.interval[1], change=score.after - score.before)
    reach = max(*map(abs, values.values()), 0.1)
    return {name: round(50 + 42 * value / reach, 1) for name, value in values.items()}


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / 'page'),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        counted=counted,
        number=number,
        percent=percent,
        shareable=shareable,
        colour=hex_colour,
        gauge=_gauge,
        score_rows=_score_rows,
        amount_rows=_amount_rows,
        what_differs=_what_differs,
    )
    return environment.get_template('report.html')


def render(
    comparison: Comparison, gallery: Sequence[Embedded], review: Sequence[Embedded], training: Training | None
) -> str:
    classes, changes = distinct(comparison.classes), comparison.changes
    page = _template().render(
        comparison=comparison,
        files=comparison.files.on_page(),
        changes=changes,
        classes=classes,
        untinted=background(changes),
        folders=sorted(changes.folders.items(), key=lambda item: -item[1].changed)[:MOST_FOLDERS],
        gallery=gallery,
        review=review if comparison.offers_review else [],
        review_key=_review_key(review),
        training=training,
        notes=comparison.notes[:MOST_NOTES],
        plots={
            title: _uri('image/svg+xml', plot)
            for title, plot in (training_plots(training, classes, changes.unit) if training else {}).items()
        },
        limits=dict(score=SCORE_THR, same_box=SAME_BOX, resamples=RESAMPLES, picks=FEWEST_REVIEWED, rows=MOST_CLASSES),
    )
    return printable(page)
