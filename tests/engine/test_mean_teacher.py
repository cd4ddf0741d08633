from types import SimpleNamespace

import pytest
import torch
from mmengine.optim import OptimWrapper
from torch import nn

from mmda_plugins.engine import MeanTeacher
from mmda_plugins.errors import InputError


class Bench:
    """Any model with a student and a teacher; the student's one weight and its statistics are set by hand."""

    def __init__(self, accumulate=1, **hook):
        self.model = nn.ModuleDict({role: nn.BatchNorm1d(1) for role in ('student', 'teacher')})
        wrapper = OptimWrapper(torch.optim.SGD(self.model.student.parameters(), lr=0), accumulative_counts=accumulate)
        self.runner = SimpleNamespace(model=self.model, optim_wrapper=wrapper, iter=0)
        self.hook = MeanTeacher(**hook)
        self.set(0)

    @torch.no_grad()
    def set(self, value):
        for tensor in (self.model.student.weight, self.model.student.running_mean):
            tensor.fill_(value)

    def run(self, *values):
        self.hook.before_train(self.runner)
        history = []
        for value in values:
            self.hook.before_train_iter(self.runner, 0)
            self.runner.optim_wrapper.update_params(self.model.student.weight.sum())
            self.set(value)
            self.model.student.num_batches_tracked += 1
            self.hook.after_train_iter(self.runner, 0)
            self.runner.iter += 1
            history.append(self.model.teacher.weight.item())
        return history


def test_weights_and_statistics_are_averaged_and_counters_copied():
    bench = Bench(momentum=0.75)
    assert bench.run(4, 5) == [1, 2]
    assert (bench.model.teacher.running_mean.item(), bench.model.teacher.num_batches_tracked.item()) == (2, 2)


def test_one_average_for_each_optimizer_step():
    assert Bench(accumulate=2, momentum=0.75).run(4, 4, 5, 5) == [0, 1, 1, 2]


def test_the_teacher_is_a_copy_through_the_burn_in():
    bench = Bench(momentum=0.75, burn_in=2)
    assert bench.run(8, 4, 8) == [8, 4, 5]


def test_the_ramp_starts_at_a_tenth():
    assert Bench(momentum=0.99, ramp=True).run(10, 20) == pytest.approx([9, 9 * 2 / 11 + 20 * 9 / 11])


@pytest.mark.parametrize(('loaded', 'expected'), [('teacher.weight', 0.75), ('backbone.weight', 0)])
def test_a_loaded_teacher_is_kept(loaded, expected):
    bench = Bench(momentum=0.75)  # the teacher starts at 1, and the student at 0
    bench.hook.after_load_checkpoint(bench.runner, dict(state_dict={loaded: None}))
    assert bench.run(0) == [expected]


def test_nan_is_never_averaged_in():
    bench = Bench(momentum=0.75)
    with pytest.raises(FloatingPointError, match='student.weight is not finite'):
        bench.run(4, float('nan'))
    assert bench.model.teacher.weight.item() == 1


def test_the_students_share_is_refused_as_a_momentum():
    with pytest.raises(InputError, match="teacher's share"):
        MeanTeacher(momentum=0.001)
