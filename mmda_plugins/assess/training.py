"""What a report says about the run that made the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..data.chosen_classes import ChosenClasses
from ..data.names import some

Series = tuple[Sequence[float], Sequence[float]]  # steps and values


@dataclass(frozen=True)
class Training:
    method: str
    notes: Sequence[str] = ()
    changes: Sequence[str] = ()  # what was changed on resuming
    series: Mapping[str, Series] = field(default_factory=dict)  # what was logged
    health: dict | None = None  # the contents of health.json
    pseudo_counts: Sequence[float] | None = None  # of each class over the run; None if the method uses none
    handed_back: str = ''  # why the result is the user's own checkpoint, if it is
    second_teacher_lost: bool = False  # whether it was found to be no better than the model

    @property
    def readings(self) -> list[dict]:
        return self.health['readings'] if self.health else []

    def of_classes(self, chosen: ChosenClasses) -> 'Training':
        """With the chosen classes in place of the model's."""
        if chosen.is_all:
            return self
        health = self.health and dict(
            self.health,
            classes=chosen.names,
            readings=[dict(reading, counts=chosen.summed(reading['counts'])) for reading in self.readings],
            source_shares=chosen.summed(self.health['source_shares']),
        )
        return replace(self, health=health, pseudo_counts=self.pseudo_counts and chosen.summed(self.pseudo_counts))

    def warnings(self, classes: Sequence[str]) -> list[str]:
        """What a reader must know before any score."""
        lines = []
        if self.pseudo_counts is not None and not any(self.pseudo_counts):
            lines.append(
                'The unlabelled target images taught nothing: no pseudo-label was trained on in the whole run. Any '
                'change comes from more training on labelled images.'
            )
            if self.second_teacher_lost:
                lines[-1] += (
                    " The second teacher was no better than your model. To learn the model's own pseudo-labels, add "
                    '--set FoundationProbe.fall_back=True colour=True.'
                )
        elif self.pseudo_counts is not None and (
            missed := [name for name, count in zip(classes, self.pseudo_counts, strict=False) if not count]
        ):
            lines.append(
                f'No pseudo-labels for {some(missed, 10)}: the unlabelled target images taught nothing about '
                f'{"this class" if len(missed) == 1 else "these classes"}.'
            )
        if self.readings and not self.handed_back and (trust := self.readings[-1]['trust']) < 1:
            rest = f'pseudo-labels at {trust:.0%} of their weight' if trust else 'no pseudo-labels'
            lines.append(f'After a health alarm, the run went back to the end of the burn-in, and on with {rest}.')
        return lines
