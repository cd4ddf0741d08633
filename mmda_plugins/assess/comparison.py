"""The result of comparing two models, in words and as scores.json."""

import dataclasses
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..data.names import counted, distinct, some
from .advice import Advice, Outcome, advise
from .bootstrap import Verdict
from .changes import Changes
from .file_names import Files
from .inference import SCORE_THR
from .scoring import Score, SetScores
from .wording import number

OVERALL = 'all'  # in scores.json, the key of the score over all classes
FEWEST_REVIEWED = 8  # picks in a row, before the blind review can give a verdict; see page/review.js
BY_SET = {'better': 'It is better on', 'worse': 'It is worse on', 'cannot tell': 'There is no verdict on'}
FORGOT = {
    'worse': "Yes: it scores lower on the config's validation set.",
    'better': "No: it scores higher on the config's validation set.",
    'cannot tell': "Cannot tell: any change on the config's validation set may be chance.",
    'not measured': 'Not measured: the config has no validation set that could be scored.',
}


@dataclass(frozen=True)
class Comparison:
    before: str  # what 'before' is; empty if there is only one model
    after: str
    classes: list[str]
    target: SetScores | None  # on labelled target images
    validation: SetScores | None  # on the config's validation set
    changes: Changes
    reviewable: int  # random target images on which the two models visibly differ
    warnings: list[str]
    notes: list[str]
    report: Path
    files: Files = Files()
    handed_back: str = ''  # why `mmda adapt` kept the user's checkpoint, which is then the only model

    @property
    def verdict(self) -> Verdict:
        """On the target: how 'after' compares with 'before'."""
        return self.target.verdict if self.target else 'not measured'

    @property
    def outcome(self) -> Outcome:
        """The headline."""
        if self.handed_back:
            return 'checkpoint handed back'
        return 'mixed' if self.target and self.target.disputed else self.verdict

    @property
    def offers_review(self) -> bool:
        """Only where it can reach a verdict, and labels have given none that it could overrule."""
        measured = self.target and self.target.verdicts & {'better', 'worse'}
        return self.reviewable >= FEWEST_REVIEWED and not measured

    def _sets_that_are(self, verdict: str) -> list[str]:
        sets = self.target.label_sets if self.target else {}
        return [name for name, scored in sets.items() if scored.verdict == verdict]

    def _no_verdict(self) -> str:
        """Why the labels give none."""
        target = self.target
        if not target:
            return 'No labelled target images were given.'
        if not target.images:
            return 'No labelled image is left to score.'
        if not target.scores:
            return "The config's evaluator returned no score."
        if target.disputed:
            return f'With {self.after}, one score rose and another fell.'
        return target.scores[0].reason

    def reasons(self) -> list[str]:
        """What happened, in sentences."""
        target = self.target
        if self.handed_back:
            lines = [f'The result is your own checkpoint, unchanged: {self.handed_back}.']
        elif not self.before:
            lines = ['There is no earlier model to compare with.']
        elif self.verdict in ('better', 'worse'):
            higher = 'higher' if self.verdict == 'better' else 'lower'
            after = self.files.on_page().after
            lines = [f'{after} scores {higher} than {self.before}, by more than chance would explain.']
        else:
            lines = [self._no_verdict()]
        for verdict, words in BY_SET.items():
            if names := self._sets_that_are(verdict):
                lines.append(f'{words} {some(names, 6)}.')
        if target and target.left_out:
            lines.append(f'Left out: {counted(target.left_out, "image")} that a model was trained on, with labels.')
        if self.before and not any(map(any, self.changes.overall.amounts.values())) and self.changes.unit == 'boxes':
            lines.append(f'Neither model finds a box with a score of {SCORE_THR} or more on the target.')
        elif self.before and not self.changes.overall.changed:
            lines.append('The two models predict alike on every target image that was looked at.')
        return lines

    def _gain(self) -> str:
        """What 'after' is better for, where the whole target gives no verdict."""
        if names := self._sets_that_are('better'):
            return f'images like those of {some(names, 6)}'
        if self.target and self.target.disputed:
            scores = [score for scored in (self.target, *self.target.label_sets.values()) for score in scored.scores]
            return next(f'the best {score.name}' for score in scores if score.verdict == 'better')
        return ''

    def advice(self, files: Files, reviewed: Outcome | None = None) -> Advice:
        """Which file to use and what to do next; with `reviewed`, once the blind review has left that outcome."""
        return advise(
            reviewed or self.outcome,
            files,
            gain=self._gain(),
            loss=bool(self.target and 'worse' in self.target.verdicts),
            forgot=bool(self.validation and 'worse' in self.validation.verdicts),
            alike=bool(self.before) and not self.changes.overall.changed,
            review=self.offers_review and not reviewed,
        )

    def forgetting(self) -> str:
        """Whether 'after' has lost something on the config's validation set, which is usually source images."""
        if not self.validation:
            return FORGOT['not measured']
        return FORGOT['worse' if 'worse' in self.validation.verdicts else self.validation.verdict]

    def summary(self) -> list[str]:
        """The lines that the commands print: the top of the report, with paths that can be typed."""
        lines = [f'Warning: {warning}' for warning in self.warnings]
        headline = f'{self.outcome.upper()}.' if self.handed_back else f'On the target: {self.outcome.upper()}.'
        lines.append(f'{headline} {_describe_set(self.target)}' if self.target and self.target.scores else headline)
        for name, scored in self.target.label_sets.items() if self.target else ():
            verdict = f' {scored.verdict.upper()}.' if self.before else ''
            lines.append(f'  {name}:{verdict} {_describe_set(scored)}')
        lines += [f'  {reason}' for reason in self.reasons()]
        advice = self.advice(self.files.in_terminal())
        lines += [advice.use, 'Next:']
        for step in advice.steps:
            lines.append(f'  - {step.text}')
            if step.command:
                lines.append(f'      {step.command}')
        if self.before:
            overall, total = self.changes.overall, self.changes.total_images
            images = counted(total, 'target image')
            images = images if overall.images == total else f'{overall.images:,} random ones of the {images}'
            changed = f'{percent(overall.changed)} of the {self.changes.unit} changed'
            lines.append(f'From {self.before} to {self.after}, {changed}, on {images}.')
        if self.validation:
            lines.append(f"On the config's validation set: {_describe_set(self.validation)}")
        if self.before:
            lines.append(f'Did it forget? {self.forgetting()}')
        return [*lines, f'Report: {self.report}']

    def scored_sets(self) -> dict[str, SetScores]:
        sets = dict(validation=self.validation, target=self.target)
        return {name: scores for name, scores in sets.items() if scores and scores.scores}

    def _with_before(self, values: dict[str, dict[str, float]]) -> dict[str, dict[str, float]]:
        """A checkpoint that was handed back is scored once, and scripts find it under both names."""
        return dict(before=values['after'], **values) if self.handed_back and values else values

    def by_class(self, score: Score) -> dict[str, dict[str, float]]:
        """['before' or 'after']['all' or a class's name]"""
        names, values = distinct(self.classes, [OVERALL]), dict(before=score.before, after=score.after)
        return self._with_before(
            {
                when: {OVERALL: value, **dict(zip(names, score.classes.get(when, ()), strict=False))}
                for when, value in values.items()
                if value is not None
            }
        )

    def _set_json(self, scored: SetScores) -> dict[str, Any]:
        return dict(
            images=scored.images,
            left_out=scored.left_out,
            verdict=scored.verdict,
            metrics={
                score.name: dict(verdict=score.verdict, interval=score.interval, **self.by_class(score))
                for score in scored.scores
            },
            evaluator=self._with_before(scored.evaluator),
            label_sets={name: self._set_json(part) for name, part in scored.label_sets.items()},
        )

    def to_json(self) -> str:
        sets = self.scored_sets()
        content = dict(
            before=self.after if self.handed_back else self.before,
            after=self.after,
            verdict=self.verdict,
            outcome=self.outcome,
            handed_back=self.handed_back,
            metrics={name: scored.scores[0].name for name, scored in sets.items()},
            scores={name: self.by_class(scored.scores[0]) for name, scored in sets.items()},
            sets={name: self._set_json(scored) for name, scored in sets.items()},
            classes=self.classes,
            changes=dataclasses.asdict(self.changes),
            warnings=self.warnings,
        )
        return json.dumps(_rounded(content), indent=1)


def percent(value: float) -> str:
    return 'under 0.1%' if 0 < value < 0.1 else f'{value:.1f}%'


def _describe_set(scored: SetScores) -> str:
    scores = '; '.join(map(_describe, scored.scores)) or 'no score'
    left_out = f' (without {scored.left_out:,} trained on)' if scored.left_out else ''
    return f'{scores}, on {counted(scored.images, "labelled image")}{left_out}.'


def _describe(score: Score) -> str:
    if score.before is None:
        return f'{score.name} {number(score.after)}'
    details = [number(score.after - score.before, '+')]
    if score.interval:
        details.append(f'95% interval {number(score.interval[0], "+")} to {number(score.interval[1], "+")}')
    return f'{score.name} {number(score.before)} -> {number(score.after)} ({", ".join(details)}: {score.verdict})'


def _rounded(value: Any) -> Any:
    """With null for NaN, which JSON lacks."""
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(item) for item in value]
    if isinstance(value, float):
        return round(value, 2 if abs(value) >= 1 else 4) if math.isfinite(value) else None
    return value
