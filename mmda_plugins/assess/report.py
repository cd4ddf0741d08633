"""report.html: one page that needs no other file, and holds nothing of the machine that made it."""

import base64
import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np

from ..data.names import counted, printable
from .bootstrap import FEWEST_IMAGES, RESAMPLES
from .changes import Change
from .comparison import Comparison
from .drawing import hex_colour
from .inference import SCORE_THR
from .pictures import Picture, background
from .plots import training_plots
from .predictions import SAME_BOX
from .scoring import Score
from .training import Training
from .wording import amount, distinct, number, shareable

PICTURE_BYTES = 6_000_000  # for the review's pictures, and again for the others
MOST_CLASSES, MOST_FOLDERS, MOST_NOTES = 200, 30, 100  # rows in a table


def _uri(mime: str, content: bytes) -> str:
    return f'data:{mime};base64,{base64.b64encode(content).decode()}'


def _embedded(pictures: Iterable[Picture]) -> Iterator[dict[str, Any]]:
    """The first pictures, as many as fit in `PICTURE_BYTES`."""
    room = PICTURE_BYTES
    for picture in pictures:
        jpeg = cv2.imencode('.jpg', picture.image, [cv2.IMWRITE_JPEG_QUALITY, 82])[1].tobytes()
        uris = dict(image=_uri('image/jpeg', jpeg))
        for when, layer in picture.layers.items():
            layer.save(content := io.BytesIO(), 'PNG')
            uris[when] = _uri('image/png', content.getvalue())
        if (room := room - sum(map(len, uris.values()))) < 0:
            return
        yield dict(uris=uris, name=picture.name, changed=picture.changed, shape=picture.image.shape[:2])


def _moves(change: Change) -> np.ndarray:
    """How far each class moved; with one model, how much there is of it."""
    return np.subtract(change.amounts['after'], change.amounts.get('before', 0))


def _most_moved(moves: np.ndarray) -> list[int]:
    return sorted(np.argsort(-np.abs(np.nan_to_num(moves)), kind='stable')[:MOST_CLASSES].tolist())


def _score_rows(score: Score) -> list[int]:
    """The classes that either model has a score for."""
    if not score.classes:
        return []
    values = np.array(list(score.classes.values()))
    scored = np.flatnonzero(np.isfinite(values).any(0))
    return scored[_most_moved((values[-1] - values[0])[scored])].tolist()


def _gauge(score: Score) -> dict[str, float] | None:
    """Where the interval and the change lie, in percent of a bar whose middle is zero."""
    if not score.interval or score.before is None:
        return None
    values = dict(low=score.interval[0], high=score.interval[1], change=score.after - score.before)
    reach = max(*map(abs, values.values()), 0.1)
    return {name: round(50 + 42 * value / reach, 1) for name, value in values.items()}


def render(
    comparison: Comparison, gallery: Iterable[Picture], review: Iterable[Picture], training: Training | None
) -> str:
    classes, changes = distinct(comparison.classes), comparison.changes
    found = np.sum(list(changes.overall.amounts.values()), 0)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / 'page'),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        amount=amount,
        counted=counted,
        number=number,
        shareable=shareable,
        colour=hex_colour,
        gauge=_gauge,
        score_rows=_score_rows,
        moves=_moves,
    )
    page = environment.get_template('report.html').render(
        comparison=comparison,
        changes=changes,
        classes=classes,
        class_rows=_most_moved(_moves(changes.overall)),
        legend=[label for label in _most_moved(found) if found[label]],
        untinted=background(changes),
        folders=sorted(changes.folders.items(), key=lambda item: -item[1].changed)[:MOST_FOLDERS],
        gallery=list(_embedded(gallery)),
        review=[picture['uris'] for picture in _embedded(review)],
        training=training,
        notes=comparison.notes[:MOST_NOTES],
        plots={
            title: _uri('image/svg+xml', plot)
            for title, plot in (training_plots(training, classes, changes.unit) if training else {}).items()
        },
        limits=dict(score=SCORE_THR, same_box=SAME_BOX, images=FEWEST_IMAGES, resamples=RESAMPLES),
    )
    return printable(page)
