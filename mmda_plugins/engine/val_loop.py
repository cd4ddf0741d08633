"""Validation that scores both networks."""

from mmengine.logging import print_log
from mmengine.registry import LOOPS
from mmengine.runner import ValLoop

from ..data.walk import metainfo_of
from .model import ROLES, unwrapped


@LOOPS.register_module()
class BothNetworksValLoop(ValLoop):
    """Scores both networks, and logs the metrics as `teacher/...` and `student/...`.

    Those of the network that is tested are also logged under their plain names, which `save_best` looks for.

    Example:
        val_cfg = dict(type='BothNetworksValLoop')
    """

    def run(self) -> dict:
        runner, model = self.runner, unwrapped(self.runner)
        self.evaluator.dataset_meta = metainfo_of(self.dataloader.dataset)
        runner.call_hook('before_val')
        runner.call_hook('before_val_epoch')
        runner.model.eval()
        metrics: dict = {}
        chosen = model.predict_with
        try:
            for role in ROLES:
                print_log(f'Scoring the {role}', logger='current')
                model.predict_with = role
                for index, batch in enumerate(self.dataloader):
                    self.run_iter(index, batch)
                scores = self.evaluator.evaluate(len(self.dataloader.dataset))
                if role == chosen:
                    metrics = {**scores, **metrics}  # first, for save_best='auto'
                metrics.update({f'{role}/{name}': value for name, value in scores.items()})
        finally:
            model.predict_with = chosen
        runner.call_hook('after_val_epoch', metrics=metrics)
        runner.call_hook('after_val')
        return metrics
