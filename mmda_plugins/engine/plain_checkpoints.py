"""Checkpoints of an adaptation that the user's own config loads."""

from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from .model import unwrapped
from .weights import BOTH_NETWORKS, plain_weights, with_both_networks


@HOOKS.register_module()
class PlainCheckpoints(Hook):
    """Saves the tested network as the `state_dict`, under its plain names, as mmengine's `EMAHook` does.

    Both networks are kept under another key, and come back when a run with this hook loads the checkpoint.

    Example:
        custom_hooks = [dict(type='MeanTeacher'), dict(type='PlainCheckpoints')]
    """

    priority = 'HIGHEST'

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        checkpoint[BOTH_NETWORKS] = checkpoint['state_dict']
        checkpoint['state_dict'] = plain_weights(checkpoint, unwrapped(runner).predict_with)

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        with_both_networks(checkpoint)
