"""Which model a run hands back: the trained one, unless it has lost what the user's own model finds.

No label is read. Smaller harm than this cannot be told from a gain without labels, since a gain often lies in finding
less: a model that is new to a domain imagines objects there.
"""

from collections.abc import Mapping

import numpy as np
from torch import Tensor

from ..assess import Predictor
from ..assess.shift import FEWEST_SIGHTINGS, HARDLY, amounts_found
from ..data.names import some
from ..inputs.check import Inputs
from .plan.streams import source_images

COMPARED = 32  # images of each domain


def lost_classes(before: np.ndarray, after: np.ndarray, on_source: np.ndarray, background: bool) -> list[int]:
    """The classes that the user's model finds on the target, if the trained model hardly finds them. Otherwise none.

    Args:
        before, after: (N, K), how much of each class the two models find in each target image.
        on_source: (M, K), what the user's model finds in source images. More than that is not held against anyone.
        background: whether the commonest class is left out, as a segmentor that has collapsed finds nothing else.
    """
    usual = on_source if len(on_source) else before
    expected = np.minimum(before.mean(0), usual.mean(0))
    judged = ((before > 0).sum(0) >= min(FEWEST_SIGHTINGS, len(before))) & (expected > 0)
    if background:
        judged[after.mean(0).argmax()] = False
    kept = np.minimum(after.mean(0)[judged] / expected[judged], 1)
    return np.flatnonzero(judged).tolist() if judged.any() and kept.mean() < HARDLY else []


def reason_to_hand_back(inputs: Inputs, own: Mapping[str, Tensor], trained: Mapping[str, Tensor]) -> str:
    """Why the user's `own` weights should be the result rather than the `trained` ones, or ''."""
    assert inputs.target
    if inputs.target_labels:  # which have shown the trained model how much there is to find
        return ''
    user_config, target = inputs.user_config, [image.path for image in inputs.target.images]
    networks = dict(own=user_config.build_network(own), trained=user_config.build_network(trained))
    predictor = Predictor(user_config, inputs.classes, networks)
    before, after = amounts_found(predictor, target, COMPARED).values()
    del predictor.networks['trained']
    classes, on_source = (
        predictor.chosen.names,
        amounts_found(predictor, source_images(inputs, COMPARED), COMPARED)['own'],
    )
    background = user_config.task.has_background and not predictor.chosen.others
    if not (lost := lost_classes(before, after, on_source, background)):
        return ''
    kept = after[:, lost].sum() / before[:, lost].sum()
    return (
        f'on {len(before)} target images, the trained model finds only {kept:.0%} '
        f'as much of {some([classes[label] for label in lost], 5)} as your checkpoint does'
    )
