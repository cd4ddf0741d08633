"""How much the target's pseudo-labels count at each iteration."""

from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..data.migrate import stored_trust


class TargetWeight(Hook):
    """0 through the burn-in, and then the health guard's trust. `AdaptationLoop` registers it as a hook."""

    priority = 'VERY_HIGH'

    def __init__(self) -> None:
        self.burn_in, self.trust = 0, 1.0
        self.iteration, self.max_iters = 0, 1

    @property
    def in_burn_in(self) -> bool:
        return self.iteration < self.burn_in

    @property
    def value(self) -> float:
        return 0.0 if self.in_burn_in else self.trust

    @property
    def progress(self) -> float:
        """From 0 at the end of the burn-in to 1 at the end of the run."""
        return max(self.iteration - self.burn_in, 0) / max(self.max_iters - self.burn_in, 1)

    def lower_trust(self, give_up: bool) -> None:
        self.trust = 0.0 if give_up else self.trust / 2

    def before_train(self, runner: Runner) -> None:
        self.iteration, self.max_iters = runner.iter, runner.max_iters

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: dict | None = None) -> None:
        self.iteration = runner.iter

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        checkpoint['target_weight'] = dict(burn_in=self.burn_in, trust=self.trust)

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        if runner._resume:
            self.trust = stored_trust(checkpoint)
