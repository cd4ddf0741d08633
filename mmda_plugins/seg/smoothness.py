"""TransDA's diagnostic: how much predictions jump from one step to the next."""

from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import HOOKS
from torch import Tensor

from ..engine.model import ROLES, unwrapped
from ..engine.probe import probe_views, watching
from .adversarial import masked_mean
from .maps import known_at, labels_of
from .passes import predict_pass


def l1_change(before: Tensor, after: Tensor, valid: Tensor) -> Tensor:
    """The mean over valid pixels of Σ over channels of |after - before|, for (N, C, h, w) maps."""
    return masked_mean((after - before).abs().sum(1), valid)


@HOOKS.register_module()
class SmoothnessHook(Hook):
    """Sends `smoothness/{prediction,discriminator}_{student,teacher}` to the visualizer.

    Each is the L1 change over one step, on fixed target images, of a network's class probabilities or of the
    discriminator's output on its features. It is TransDA's diagnostic (Chen et al., 2022), and changes no weight.

    Args:
        interval: measure every this many steps; make it a multiple of `accumulative_counts`.
        images: how many target images to use.

    Example:
        custom_hooks = [dict(type='MeanTeacher'), dict(type='SmoothnessHook', interval=50)]
    """

    def __init__(self, interval: int = 50, images: int = 4) -> None:
        self.interval, self.images = interval, images

    def _outputs(self, runner: Runner) -> dict[str, list[tuple[Tensor, Tensor]]]:
        model = unwrapped(runner)
        outputs: dict[str, list[tuple[Tensor, Tensor]]] = {}
        with watching(model):
            for weak in probe_views(runner, self.images):
                padding = labels_of(weak.samples)
                for role in ROLES:
                    done = predict_pass(getattr(model, role), weak.images)
                    maps = dict(prediction=done.logits.softmax(1))
                    if judge := getattr(model, 'discriminator', None):
                        maps['discriminator'] = judge.source_probability(done.stages[judge.in_index])[:, None]
                    for name, values in maps.items():
                        outputs.setdefault(f'smoothness/{name}_{role}', []).append(
                            (values, known_at(padding, values.shape[2:]))
                        )
        return outputs

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: dict | None = None) -> None:
        if self.every_n_train_iters(runner, self.interval):
            self._before = self._outputs(runner)

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: dict | None = None, outputs: dict | None = None
    ) -> None:
        if not self.every_n_train_iters(runner, self.interval):
            return
        changes = {
            name: sum(
                float(l1_change(old, new, valid))
                for (old, _), (new, valid) in zip(self._before[name], after, strict=True)
            )
            / len(after)
            for name, after in self._outputs(runner).items()
        }
        runner.visualizer.add_scalars(dict(changes, step=runner.iter + 1), step=runner.iter + 1)
