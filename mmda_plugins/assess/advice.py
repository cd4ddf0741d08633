"""For each outcome of a comparison: which file to use, and what to do next."""

import shlex
from typing import Literal, NamedTuple

from .bootstrap import FEWEST_IMAGES, Verdict
from .file_names import Files

Outcome = Verdict | Literal['mixed', 'checkpoint handed back']


class Step(NamedTuple):
    text: str
    command: str = ''


class Advice(NamedTuple):
    use: str
    steps: list[Step]


def _compare(files: Files, before: str, after: str, *options: str) -> str:
    words = 'mmda', 'compare', files.config, before, after, '--target', *files.target, *files.options, *options
    return shlex.join([*words, '--work-dir', 'NEW_FOLDER'])


def _teach(files: Files, model: str, purpose: str) -> Step:
    words = (
        'mmda',
        'pick',
        files.config,
        model,
        '--target',
        *files.target,
        *files.options,
        '--count',
        '5',
        '--out',
        'NEW_FOLDER',
    )
    text = f'{purpose}, pick five images, correct their labels, and pass them to mmda adapt as --target-labels.'
    return Step(text, shlex.join(words))


def _measure(files: Files, outcome: Outcome) -> Step:
    if outcome == 'not measured':
        text = f'For a score, label about 30 random target images ({FEWEST_IMAGES} at least), and compare on them.'
    else:
        text = 'For a verdict, label more random target images, and compare on all that you have labelled.'
    return Step(text, _compare(files, files.before, files.after, '--target-val', 'LABELLED'))


def _without_checkpoint(outcome: Outcome, files: Files) -> Advice:
    """After a run from scratch, which wrote one model."""
    train = Step(
        'To see what adapting added, train your config without it, and compare the two on labelled target images.',
        _compare(files, 'PLAIN.pth', files.after, '--target-val', 'LABELLED'),
    )
    if outcome == 'worse':
        use = f'Do not use {files.after}: train your config without adapting, and use that model.'
        return Advice(use, [_teach(files, 'PLAIN.pth', 'To adapt that model with a few labels')])
    use = f'Use {files.after}, the only model that this run wrote.'
    return Advice(use, [train, _teach(files, files.after, 'To gain more')])


def advise(outcome: Outcome, files: Files, gain: str, loss: bool, forgot: bool, alike: bool, review: bool) -> Advice:
    """A model is replaced only by one that has been shown to be better.

    Args:
        gain: what 'after' is better for, if that is not the whole target.
        loss: whether any score on the target fell.
        forgot: whether a score on the config's validation set fell.
        alike: whether the models predict the same on the target.
        review: whether a blind review waits in the report.
    """
    before, after = files.before, files.after
    try_again = _teach(files, before, 'To try again with a few labels')
    if not before:
        use, steps = _without_checkpoint(outcome, files)
    elif outcome == 'checkpoint handed back':
        use = f'Keep {before}. {after} holds the same weights.'
        steps = [try_again, Step('To judge the trained model for yourself:', _compare(files, before, files.trained))]
    elif outcome == 'better':
        use = f'Use {after} on the target.'
        if forgot:
            use += f" Keep {before} for images like the config's validation set."
        steps = [Step(f'Load it with your config, in place of {before}.'), _teach(files, after, 'To gain more')]
    elif outcome == 'worse':
        use, steps = f'Keep {before}. Do not use {after}.', [try_again]
    elif gain:
        use = f'Use {after} for {gain}, and keep {before} for the rest.'
        steps = [_teach(files, after, 'To get one model for all') if loss else _measure(files, outcome)]
    elif loss:
        use, steps = f'Keep {before}: {after} has lost on some of the labels.', [try_again]
    elif alike:
        use, steps = f'Keep {before}: {after} changes nothing that can be seen.', [try_again]
    else:
        use, steps = f'Keep {before} for now: nothing shows yet that {after} is better.', [_measure(files, outcome)]
    if review:
        steps.insert(0, Step("Take the report's blind review. It needs no labels, and about two minutes."))
    return Advice(use, steps)
