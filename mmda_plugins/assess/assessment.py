"""Scoring and reporting on two models whose inputs have been read."""

import dataclasses
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import Tensor

from ..data.atomic import write_atomic
from ..data.images import write_image
from ..data.names import printable
from ..data.seeding import seeded
from ..inputs.labelled import LabelledSet
from ..inputs.target import Target
from ..inputs.user_config import UserConfig
from .backends import FOLDER, publish
from .changes import MAX_IMAGES, find_changes
from .comparison import Comparison
from .file_names import Files
from .inference import Predictor
from .pictures import background, contact_sheet, picture
from .report import embedded, render
from .scoring import score_set
from .training import Training
from .wording import shareable

REPORT, SCORES, SHEET = 'report.html', 'scores.json', 'before_after.jpg'
OUTPUTS = (REPORT, SCORES, SHEET, FOLDER)
GALLERY_SIDE, REVIEW_SIDE = 1400, 840  # pixels along an image's longer side in the page, at most


@dataclass(frozen=True)
class Model:
    title: str  # as the report calls it, such as 'your checkpoint'
    weights: Mapping[str, Tensor]  # under their plain names
    labelled: Collection[str] = ()  # the SHA-256 digests of the target images that it was trained on with labels


def _write(
    user_config: UserConfig,
    classes: Sequence[str],
    models: dict[str, Model],
    target: Target,
    sets: dict[str, LabelledSet | None],
    folder: Path,
    files: Files,
    training: Training | None = None,
    notes: Sequence[str] = (),
    max_images: int = MAX_IMAGES,
    max_scored: int | None = None,
) -> tuple[Comparison, np.ndarray]:
    networks = {when: user_config.build_network(model.weights, model.title) for when, model in models.items()}
    predictor = Predictor(user_config, classes, networks)
    del networks  # the predictor may put quicker copies in their place
    names = [printable(name) for name in predictor.chosen.names]
    training = training and training.of_classes(predictor.chosen)
    trained_on = {digest for model in models.values() for digest in model.labelled}
    scores = {
        part: score_set(predictor, labelled, trained_on, max_scored) for part, labelled in sets.items() if labelled
    }
    changes, most_changed, for_review = find_changes(predictor, target.images, trained_on, max_images)
    comparison = Comparison(
        before=shareable(models['before'].title) if 'before' in models else '',
        after=shareable(models['after'].title),
        classes=names,
        target=scores.get('target'),
        validation=scores.get('validation'),
        changes=changes,
        reviewable=len(for_review),
        warnings=training.warnings(names) if training else [],
        notes=list(dict.fromkeys(map(shareable, [*notes, *(training.notes if training else ()), *target.notes]))),
        report=folder / REPORT,
        files=files._replace(options=user_config.usage.options()),
        handed_back=shareable(training.handed_back) if training else '',
    )
    loader, untinted = user_config.image_loader(), background(changes)
    gallery = [picture(example, loader, len(names), untinted, GALLERY_SIDE) for example in most_changed]
    review = []
    if comparison.offers_review:
        review = embedded(picture(example, loader, len(names), untinted, REVIEW_SIDE) for example in for_review)
        comparison = dataclasses.replace(comparison, reviewable=len(review))  # not all may fit in the page
    write_atomic(folder / SCORES, comparison.to_json())
    write_image(folder / SHEET, sheet := contact_sheet(gallery))
    write_atomic(folder / REPORT, render(comparison, embedded(gallery), review, training))
    return comparison, sheet


def assess(
    user_config: UserConfig,
    classes: Sequence[str],
    before: Model | None,
    after: Model,
    target: Target,
    folder: Path,
    labelled: LabelledSet | None = None,
    validation: LabelledSet | None = None,
    training: Training | None = None,
    max_images: int = MAX_IMAGES,
    notes: Sequence[str] = (),
    files: Files | None = None,
) -> Comparison:
    """Write report.html, scores.json and before_after.jpg in `folder`, which the caller has claimed.

    Args:
        labelled: labelled target images, which give the verdict.
        validation: the config's validation set.
        max_images: of a larger target, predictions are compared on a random sample of this many.
        files: where the models and their inputs are, for the advice on what to do next.
    """
    models = dict(before=before, after=after) if before else dict(after=after)
    sets = dict(target=labelled, validation=validation)
    files = files or Files(before.title if before else '', after.title)
    comparison, sheet = _write(user_config, classes, models, target, sets, folder, files, training, notes, max_images)
    failures = [shareable(failure) for failure in publish(user_config, comparison, sheet, folder)]
    return dataclasses.replace(comparison, warnings=comparison.warnings + failures)


def rehearse(
    user_config: UserConfig,
    classes: Sequence[str],
    weights: Mapping[str, Tensor],
    target: Target,
    labelled: LabelledSet | None = None,
    validation: LabelledSet | None = None,
) -> None:
    """Score and draw two images of each set, so that what would fail after training fails now. It leaves no trace."""
    sets = dict(target=labelled, validation=validation)
    with tempfile.TemporaryDirectory() as folder, seeded('rehearsal'):
        _write(
            user_config,
            classes,
            dict(after=Model('The model', weights)),
            target,
            sets,
            Path(folder),
            Files(),
            max_images=2,
            max_scored=2,
        )
