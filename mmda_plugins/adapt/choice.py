"""Which model a run hands back: the trained one, unless there is evidence that the user's own is better.

No validation label is read. The evidence is the second teacher, the health readings and the source's training labels.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..assess.scoring import score_set
from ..assess.shift import backbone_features, told_apart
from ..data.pictures import spread
from ..engine.health import Reading, diagnose
from ..inputs.check import Inputs
from ..inputs.labelled import source_sample
from .plan.streams import source_images

COMPARED = 24  # images of each domain, to tell whether they differ
SCORED = 64  # source images


def target_evidence(health: dict, labelled: bool) -> str:
    """What the readings of health.json have against the trained model, or ''.

    `labelled` says whether the run had any labels to fall back on.
    """
    if not health.get('origin'):  # a run of format 1 has none
        return ''
    origin, last = Reading(**health['origin']), Reading(**health['readings'][-1])
    alarms = [reading['alarm'] for reading in health['readings'] if reading['alarm']]
    if origin.second_opinion is not None and last.second_opinion is not None:
        if last.second_opinion >= origin.second_opinion:
            return ''
        return (
            f'on the target, the second teacher agrees more with it (mIoU {origin.second_opinion:.0%}) than with the '
            f'trained model ({last.second_opinion:.0%})'
        )
    if alarms and not labelled:
        return f'training raised a health alarm: {alarms[-1]}' * (not last.trust or bool(last.alarm))
    if alarms and (fault := diagnose(origin, last, np.array(health['source_shares']), health['classes'])):
        return f'training raised a health alarm, and beside your checkpoint the trained model is still amiss: {fault}'
    return ''


def source_evidence(inputs: Inputs, networks: dict[str, Any], taught: bool) -> str:
    """What the source's labels have against the trained model, or ''.

    A real shift may cost points on the source, so they count only if the target is like it, or has taught nothing.
    """
    assert inputs.source and inputs.target
    stock, reason = inputs.stock, 'the target taught nothing'
    if taught:
        paths = source_images(inputs, COMPARED), spread([image.path for image in inputs.target.images], COMPARED)
        features = (backbone_features(networks['before'], stock, len(inputs.classes), part) for part in paths)
        if min(map(len, paths)) < COMPARED // 4 or told_apart(*features):
            return ''
        reason = 'the target looks like the source'
    sample = source_sample(stock, inputs.source.config, SCORED)
    scores = score_set(networks, sample.dataset, sample.metrics, stock.scope).scores if sample else []
    if not scores or not scores[0].after < (scores[0].before or 0):
        return ''
    name, before, after = scores[0].name, scores[0].before, scores[0].after
    return f'{reason}, and on source images the trained model is worse ({name} {before:.1f} -> {after:.1f})'


def objection(inputs: Inputs, before: Mapping, after: Mapping, health: dict, pseudo_counts: Sequence[float]) -> str:
    """Why the weights `before` should be handed back rather than `after`, or ''."""
    if inputs.target_labels:  # having learned true labels of the target outweighs all of this
        return ''
    if (reason := target_evidence(health, bool(inputs.source))) or not inputs.source:
        return reason
    networks = dict(before=inputs.stock.build_network(before), after=inputs.stock.build_network(after))
    classes_taught = np.count_nonzero(pseudo_counts)
    return source_evidence(inputs, networks, classes_taught > (inputs.stock.scope == 'mmseg'))  # more than background
