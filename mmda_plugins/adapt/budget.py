"""How long a run will take, from what its rehearsal measured, and how many steps fit a time budget."""

import bisect
import math
from dataclasses import dataclass, replace

from ..assess.changes import MAX_IMAGES
from ..engine.deadline import SLACK, Pace
from ..engine.health import IMAGES
from ..engine.progress import duration
from ..errors import InputError
from ..foundation import fit_steps
from ..inputs.check import Inputs
from .choice import COMPARED
from .plan.model import foundation_examples
from .plan.schedule import Length, with_steps
from .recipe import Recipe
from .rehearsal import Costs

REPORT_SHARE = 0.05  # of a budget, that the report may spend on unlabelled images
FEWEST_REPORT_IMAGES = 16
FOUNDATION_CHECKS = 48  # images on which the second teacher is compared with the first
FEWEST_STEPS = 10
SAVED_A_SECOND = 200  # megabytes of a checkpoint: pickled, written, synced and hashed


@dataclass(frozen=True)
class Forecast:
    """All times are in seconds."""

    inputs: Inputs
    recipe: Recipe
    costs: Costs
    prediction: float  # of one image by one model
    budget: float | None
    spent: float  # on imports, checks and the rehearsal
    batch_size: int = 1
    ranks: int = 1

    @property
    def report_images(self) -> int:
        affordable = REPORT_SHARE * (self.budget or math.inf) / (2 * self.prediction)
        return int(min(max(affordable, FEWEST_REPORT_IMAGES), MAX_IMAGES))

    @property
    def _target_images(self) -> int:
        return len(self.inputs.target.images) if self.inputs.target else 0

    @property
    def _reading(self) -> float:
        """The health guard's look at the target."""
        return 2 * self.prediction * min(IMAGES, self._target_images) if self.recipe.uses_target else 0

    @property
    def pace(self) -> Pace:
        inputs, costs, target = self.inputs, self.costs, self._target_images
        scored = sum(labelled.passes for labelled in (inputs.validation, inputs.target_val) if labelled)
        chosen_on = 1.5 * min(COMPARED, target) if self.recipe.uses_target and inputs.checkpoint else 0
        predicting = 2 * self.prediction * (scored + min(target, self.report_images) + chosen_on)
        # The report builds its models and data again, as the training's start does.
        return Pace(costs.step, self._reading + costs.checkpoint_megabytes / SAVED_A_SECOND + costs.start + predicting)

    def _second_teacher(self, length: Length) -> float:
        """Its fit, its comparison with the first, and its pass over the target, if it is to have a say."""
        if not (fit := self.costs.fit):
            return 0.0
        examples = foundation_examples(length.steps)
        read = min((length.steps - length.burn_in) * self.batch_size, self._target_images / self.ranks)
        fitting = examples * fit.example_seconds + fit_steps(examples) * fit.step_seconds
        return fitting + (FOUNDATION_CHECKS + read) * self.costs.foundation_image

    def seconds(self, steps: int) -> float:
        """Of the whole command."""
        costs, length = self.costs, with_steps(self.recipe, bool(self.inputs.checkpoint), steps)
        stepping = length.burn_in * costs.burn_in_step + (steps - length.burn_in) * costs.step
        # The last reading and the last checkpoint are part of the ending.
        pauses = (length.readings - 1) * self._reading
        pauses += (steps - 1) // length.saving * costs.checkpoint_megabytes / SAVED_A_SECOND
        return self.spent + costs.start + self._second_teacher(length) + stepping + pauses + self.pace.ending

    def megabytes(self, steps: int) -> float:
        """At the peak: in training, or while the second teacher is fitted."""
        costs = self.costs
        examples = foundation_examples(steps) * costs.fit.example_bytes / 1e6 if costs.fit else 0
        return max(costs.megabytes, costs.fit_megabytes + examples)

    def _needed(self, steps: int) -> float:
        """With some to spare, so that a run that is a little slower than its rehearsal need not end early."""
        return self.spent + SLACK * (self.seconds(steps) - self.spent)

    @property
    def _most_steps(self) -> int:
        assert self.budget
        return bisect.bisect_right(range(1, 10**8), self.budget, key=self._needed)

    def affordable(self) -> 'Forecast':
        """Itself; or that of the run without its second teacher, if the budget cannot hold that.

        A few steps with it are safer than many without: a mean teacher alone can drift with nothing to show it.
        """
        recipe = self.recipe.changed(dict(foundation=None))
        costs = replace(self.costs, fit=None)
        return self if self._most_steps >= FEWEST_STEPS else replace(self, recipe=recipe, costs=costs)

    def steps_that_fit(self) -> int:
        assert self.budget
        if self._most_steps < FEWEST_STEPS:
            raise InputError(
                f'--time {duration(self.budget)} is too short: the checks, {FEWEST_STEPS} steps and the report take '
                f'about {duration(self._needed(FEWEST_STEPS))} here.'
            )
        return self._most_steps
