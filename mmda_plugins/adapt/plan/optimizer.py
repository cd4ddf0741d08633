"""The optimizer and its rate: the user's own, scaled to the batch."""

from ...errors import InputError
from ...inputs.check import Inputs
from ..recipe import Recipe
from .streams import batch_size

FINE_TUNING = dict(type='AdamW', lr=1e-4, weight_decay=0.01)  # for a config that is only meant for testing


def optimizer_entries(inputs: Inputs, recipe: Recipe, world_size: int) -> tuple[dict, list[str]]:
    user_entries = inputs.user_config.entries
    entries: dict = {}
    notes = []
    optimizer = (user_entries.get('optim_wrapper') or {}).get('optimizer') or {}
    if not user_entries.get('optim_wrapper'):
        optimizer = FINE_TUNING
        entries['optim_wrapper'] = dict(type='OptimWrapper', optimizer=dict(optimizer, lr=1e-4 * recipe.rate))
        notes.append(f'The config has no optimizer, so {optimizer["type"]} is used.')
    elif recipe.rate != 1:
        if 'lr' not in optimizer:
            raise InputError('The optimizer has no `lr` for the recipe to scale: give it one, or pass --set rate=1.')
        entries['optim_wrapper'] = dict(optimizer=dict(lr=optimizer['lr'] * recipe.rate))
    if base := (user_entries.get('auto_scale_lr') or {}).get('base_batch_size'):
        # The runner does the scaling, so that the config is right for however many devices run it.
        entries['auto_scale_lr'] = dict(enable=True)
        batch = batch_size(user_entries) * world_size
        if batch != base:
            notes.append(
                f"The config's learning rate is for batches of {base} (auto_scale_lr), and this run's are {batch}, so "
                f'it is multiplied by {batch / base:.3g}. To keep it, add --cfg-options auto_scale_lr=None'
            )
    return entries, notes
