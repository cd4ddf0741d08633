"""UMT's bias test without labels: does the teacher read the source-like translations better than the originals?"""

from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..data.streams import without_translation
from .model import unwrapped
from .probe import probe_views, watching

IMAGES = 32


def confidence(runner: Runner) -> float:
    """The teacher's scores on the weak views, summed over an image."""
    model = unwrapped(runner)
    with watching(model):
        sums = [float(model.pseudo_label_stats(weak).evidence.sum()) for weak in probe_views(runner, IMAGES)]
    return sum(sums) / len(sums)


class TranslationCheck(Hook):
    """Says, as the burn-in ends, whether the translation lowers the teacher's confidence. `AdaptationLoop` adds it."""

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: object = None) -> None:
        if runner.iter != unwrapped(runner).target_weight.burn_in:
            return
        translated = confidence(runner)
        with without_translation(runner.train_dataloader.dataset.streams['target']):
            original = confidence(runner)
        found = f'its scores add up to {translated:.2f} an image on them, and {original:.2f} on the originals'
        if translated < original:
            runner.logger.warning(
                f"The source-like translations lower the teacher's confidence: {found}. Look at their preview. Without "
                'a better translator, such as a CycleGAN, the teacher is better off without source_like.'
            )
        else:
            runner.logger.info(f'The source-like translations suit the teacher: {found}.')
