"""Whether one model beats another on a few labelled images: the paired bootstrap, and the verdict that it allows."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from ..task import Tally

Verdict = Literal['better', 'worse', 'cannot tell', 'not measured']

RESAMPLES = 2000
AT_ONCE = 200_000  # images, over the resamples that are scored together
# By chance alone, 5 images all favour the same model 2 times in 2^5, which is more than 5%.
FEWEST_IMAGES = 6


class Judgement(NamedTuple):
    verdict: Verdict
    interval: tuple[float, float] | None = None  # 95%, of after − before
    reason: str = ''  # why the verdict is 'cannot tell'


def class_mean(scores: np.ndarray) -> np.ndarray:
    """The mean over the classes that have a score, or NaN if none has."""
    with np.errstate(invalid='ignore'):
        return np.nansum(scores, -1) / np.isfinite(scores).sum(-1)


def tail_share(images: int) -> float:
    """The share of resamples to cut from each end: Φ(−√(n / (n − 1)) · t_{0.975, n − 1}).

    This is Hesterberg's expanded percentile interval. Cutting 2.5% makes the interval too narrow for small n.
    """
    return float(ndtr(-np.sqrt(images / (images - 1)) * stdtrit(images - 1, 0.975)))


def judge(before: Tally, after: Tally, among: np.ndarray | None = None) -> Judgement:
    """Score both models on the same resamples of the images, or of those whose numbers are in `among`."""
    differs = (before.outcomes() != after.outcomes()).any(1)
    among = np.arange(len(differs)) if among is None else among
    count, differing = len(among), int(differs[among].sum())
    if count < FEWEST_IMAGES:
        return Judgement('cannot tell', reason=f'A verdict takes at least {FEWEST_IMAGES} labelled images.')
    images, repeats = np.unique(among, return_counts=True)
    random, changes = np.random.default_rng(0), []
    for batch in np.array_split(range(RESAMPLES), min(RESAMPLES * count // AT_ONCE + 1, RESAMPLES)):
        weights = np.zeros((len(batch), len(differs)))
        weights[:, images] = random.multinomial(count, repeats / count, len(batch))
        changes.append(class_mean(after.scores(weights)) - class_mean(before.scores(weights)))
    # A resample with nothing labelled in it favours neither model.
    share = tail_share(count)
    low, high = np.quantile(np.nan_to_num(np.concatenate(changes)), [share, 1 - share]).tolist()
    if differing < FEWEST_IMAGES:
        reason = f'The two models fare differently on {differing} of the images, and a verdict takes {FEWEST_IMAGES}.'
        return Judgement('cannot tell', (low, high), reason)
    if low > 0 or high < 0:
        return Judgement('better' if low > 0 else 'worse', (low, high))
    return Judgement('cannot tell', (low, high), 'The interval includes zero. More labelled images would narrow it.')
