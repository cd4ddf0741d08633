"""How long a run will take, from what its rehearsal measured, and how many steps fit a time budget."""

import bisect
import math
from dataclasses import dataclass, replace

from ..assess.changes import MAX_IMAGES
from ..engine.health import IMAGES
from ..engine.progress import duration
from ..errors import InputError
from ..inputs.check import Inputs
from .choice import COMPARED
from .plan.model import foundation_examples
from .plan.schedule import with_steps
from .recipe import Recipe
from .rehearsal import Costs

REPORT_SHARE = 0.05  # of a budget, that the report may spend on unlabelled images
FEWEST_REPORT_IMAGES = 16
FOUNDATION_CHECKS = 48  # images on which the second teacher is compared with the first
FEWEST_STEPS = 10


@dataclass(frozen=True)
class Forecast:
    """All times are in seconds."""

    inputs: Inputs
    recipe: Recipe
    costs: Costs
    prediction: float  # of one image by one model
    budget: float | None
    spent: float  # on checks and the rehearsal
    batch_size: int = 1

    @property
    def report_images(self) -> int:
        affordable = REPORT_SHARE * (self.budget or math.inf) / (2 * self.prediction)
        return int(min(max(affordable, FEWEST_REPORT_IMAGES), MAX_IMAGES))

    def seconds(self, steps: int) -> float:
        """Of the whole command."""
        inputs, costs = self.inputs, self.costs
        length = with_steps(self.recipe, bool(inputs.checkpoint), steps)
        burn_in = length.burn_in
        target = len(inputs.target.images) if inputs.target else 0
        scored = sum(len(labelled.images) for labelled in (inputs.validation, inputs.target_val) if labelled)
        watched = length.readings * min(IMAGES, target) + 1.5 * min(COMPARED, target) if self.recipe.uses_target else 0
        predicting = 2 * self.prediction * (scored + min(target, self.report_images) + watched)
        starts = 2 * costs.start  # of the training, and of the report, which builds its models and data again
        training = starts + burn_in * costs.burn_in_step + (steps - burn_in) * costs.step
        labelled = min((steps - burn_in) * self.batch_size, target)
        return (
            self.spent
            + training
            + (foundation_examples(steps) + FOUNDATION_CHECKS + labelled) * costs.foundation_image
            + predicting
        )

    def megabytes(self, steps: int) -> float:
        """At the peak: in a step, or while the second teacher is fitted."""
        return self.costs.megabytes + foundation_examples(steps) * self.costs.example_megabytes

    @property
    def _most_steps(self) -> int:
        assert self.budget
        return bisect.bisect_right(range(1, 10**8), self.budget, key=self.seconds)

    def affordable(self) -> 'Forecast':
        """Itself; or that of the run without its second teacher, if the budget cannot hold that.

        A few steps with it are safer than many without: a mean teacher alone can drift with nothing to show it.
        """
        recipe = self.recipe.changed(dict(foundation=None))
        costs = replace(self.costs, foundation_image=0.0, example_megabytes=0.0)
        return self if self._most_steps >= FEWEST_STEPS else replace(self, recipe=recipe, costs=costs)

    def steps_that_fit(self) -> int:
        assert self.budget
        if self._most_steps < FEWEST_STEPS:
            raise InputError(
                f'--time {duration(self.budget)} is too short: the checks, {FEWEST_STEPS} steps and the report take '
                f'about {duration(self.seconds(FEWEST_STEPS))} here.'
            )
        return self._most_steps
