"""A plain network's weights: taking them from a checkpoint, and judging whether they fit."""

import copy
from collections.abc import Mapping

from torch import Tensor, nn

from ..errors import raise_if_any

BOTH_NETWORKS = 'teacher_student_state_dict'  # the key of a checkpoint whose `state_dict` is a plain one
ADDED = ('roi_head.confidence.',)  # the parts that we add to a plain network, which no plain checkpoint has


def with_both_networks(checkpoint: dict) -> dict:
    """Undo what `PlainCheckpoints` did, if anything."""
    if BOTH_NETWORKS in checkpoint:
        checkpoint['state_dict'] = checkpoint.pop(BOTH_NETWORKS)
    return checkpoint


def plain_weights(checkpoint: dict, network: str = 'teacher') -> dict[str, Tensor]:
    """One network's weights under their plain names, from our checkpoint or a plain one."""
    weights = {key.removeprefix('module.'): value for key, value in checkpoint['state_dict'].items()}
    if any(key.startswith('student.') for key in weights):
        weights = {
            key.removeprefix(f'{network}.'): value for key, value in weights.items() if key.startswith(f'{network}.')
        }
    return {key: value.contiguous() for key, value in weights.items() if not key.startswith(ADDED)}


def check_fit(
    network: nn.Module, weights: Mapping[str, Tensor], headline: str, partial: bool = False, advice: str = ''
) -> list[str]:
    """Raise an error that names each tensor of `network` that `weights` lacks or has in another shape.

    With `partial` they are returned instead, unless they are most of the network: that is another model altogether.
    """
    own = network.state_dict()
    reshaped = {key for key, value in own.items() if key in weights and weights[key].shape != value.shape}
    absent = {key for key in own.keys() - weights.keys() if not key.startswith(ADDED) and 'num_batches_' not in key}
    misfits = []
    if absent and weights.keys() - own.keys():  # the network's own load hooks may know these under older names
        try:
            trial = {key: value for key, value in weights.items() if key not in reshaped}
            absent &= set(copy.deepcopy(network).load_state_dict(trial, strict=False).missing_keys)
        except RuntimeError as error:
            misfits = [line.strip() for line in str(error).splitlines()[1:]]
    for key, value in own.items():
        if key in reshaped:
            misfits.append(
                f'{key} is {tuple(weights[key].shape)} in the checkpoint and {tuple(value.shape)} in the model'
            )
        elif key in absent:
            misfits.append(f'{key} is missing from the checkpoint')
    if not partial or 2 * len(misfits) > len(own):
        raise_if_any(headline, misfits, advice)
    return misfits
