"""The result of comparing two models, in words and as scores.json."""

import dataclasses
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..data.names import counted
from .bootstrap import Verdict
from .changes import Changes
from .inference import SCORE_THR
from .scoring import Score, SetScores
from .wording import distinct, number

OVERALL = 'all'  # in scores.json, the key of the score over all classes
FORGETTING = 'If those are source images, this is what it forgot; pass target images as --target-val.'


@dataclass(frozen=True)
class Comparison:
    before: str  # what 'before' is; empty if there is no such model
    after: str
    classes: list[str]
    target: SetScores | None  # on labelled target images
    validation: SetScores | None  # on the config's validation set
    changes: Changes
    reviewable: int  # random target images on which the two models visibly differ
    warnings: list[str]
    notes: list[str]
    report: Path

    @property
    def verdict(self) -> Verdict:
        """On the target: how 'after' compares with 'before'."""
        return self.target.verdict if self.target else 'not measured'

    @property
    def offers_review(self) -> bool:
        return self.reviewable > 0 and self.verdict in ('not measured', 'cannot tell')

    def reasons(self) -> list[str]:
        """Why there is no verdict, and which images were not scored."""
        lines, target = [], self.target
        if not target:
            lines.append('No labelled target images were given (--target-val).')
        elif target.images and not target.scores:
            lines.append("The config's evaluator returned no score.")
        elif target.disputed:
            lines.append('One score rose and another fell.')
        elif target.scores and target.scores[0].reason:
            lines.append(target.scores[0].reason)
        if target and target.left_out:
            rest = '' if target.images else ' That leaves none to score: label some others.'
            lines.append(
                f'Left out: {counted(target.left_out, "image")} that a model was trained on, with labels.{rest}'
            )
        if not self.before:
            lines.append('There is no earlier model to compare with.')
        elif not any(map(any, self.changes.overall.amounts.values())) and self.changes.unit == 'boxes':
            lines.append(f'Neither model finds a box with a score of {SCORE_THR} or more on the target.')
        elif not self.changes.overall.changed:
            lines.append('The two models predict alike on every target image that was looked at.')
        return lines

    def forgetting(self) -> str:
        if not (self.validation and self.validation.scores):
            return ''
        left_out = f', without {self.validation.left_out} trained on' if self.validation.left_out else ''
        scores = '; '.join(map(describe, self.validation.scores))
        return f"On the config's validation set ({counted(self.validation.images, 'image')}{left_out}): {scores}."

    def summary(self) -> list[str]:
        """The lines that the commands print."""
        lines = [f'Warning: {warning}' for warning in self.warnings]
        headline = f'On the target: {self.verdict.upper()}.'
        if self.target and self.target.scores:
            scores = '; '.join(map(describe, self.target.scores))
            headline += f' {scores}, on {counted(self.target.images, "labelled image")}.'
        lines += [headline, *(f'  {reason}' for reason in self.reasons())]
        if self.offers_review:
            lines.append('  The report has a blind review, which needs no labels and takes about two minutes.')
        if self.before:
            overall, total = self.changes.overall, self.changes.total_images
            images = counted(total, 'target image')
            lines.append(
                f'From {self.before} to {self.after}, {overall.changed:.1f}% of the {self.changes.unit} changed, on '
                + (f'{images}.' if overall.images == total else f'{overall.images:,} random ones of the {images}.')
            )
        if self.forgetting():
            lines += [self.forgetting(), *[f'  {FORGETTING}'] * bool(self.before)]
        return [*lines, f'Report: {self.report}']

    def scored_sets(self) -> dict[str, SetScores]:
        sets = dict(validation=self.validation, target=self.target)
        return {name: scores for name, scores in sets.items() if scores and scores.scores}

    def by_class(self, score: Score) -> dict[str, dict[str, float]]:
        """['before' or 'after']['all' or a class's name]"""
        names, values = distinct(self.classes, [OVERALL]), dict(before=score.before, after=score.after)
        return {
            when: {OVERALL: value, **dict(zip(names, score.classes.get(when, ()), strict=False))}
            for when, value in values.items()
            if value is not None
        }

    def to_json(self) -> str:
        sets = self.scored_sets()
        content = dict(
            before=self.before,
            after=self.after,
            verdict=self.verdict,
            metrics={name: scored.scores[0].name for name, scored in sets.items()},
            scores={name: self.by_class(scored.scores[0]) for name, scored in sets.items()},
            sets={
                name: dict(
                    images=scored.images,
                    left_out=scored.left_out,
                    verdict=scored.verdict,
                    metrics={
                        score.name: dict(verdict=score.verdict, interval=score.interval, **self.by_class(score))
                        for score in scored.scores
                    },
                    evaluator=scored.evaluator,
                )
                for name, scored in sets.items()
            },
            classes=self.classes,
            changes=dataclasses.asdict(self.changes),
            warnings=self.warnings,
        )
        return json.dumps(_rounded(content), indent=1)


def describe(score: Score) -> str:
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
