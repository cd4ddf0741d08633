"""When a run hands back the user's own checkpoint."""

import numpy as np
import pytest
import torch

from mmda_plugins.adapt.choice import lost_classes
from mmda_plugins.inputs.user_config import read_user_config
from support.tiny import DETECTOR, mmda, same_weights

pytestmark = pytest.mark.slow

NO_SOURCE = np.zeros((0, 2))


@pytest.mark.parametrize(
    ('before', 'after', 'on_source', 'background', 'lost'),
    [
        ([5, 5], [0.5, 1], [5, 5], False, [0, 1]),
        ([5, 5], [0.5, 1], None, False, [0, 1]),
        ([5, 5], [2, 2], [5, 5], False, []),  # false boxes may go
        ([5, 5], [5, 0], [5, 5], False, []),  # and so may a class that the target lacks
        ([50, 50], [3, 3], [5, 5], False, []),  # the user's model found far more than there ever is
        ([0, 0], [0, 0], [5, 5], False, []),
        ([91, 9], [100, 0], [90, 10], True, [1]),
        ([91, 9], [0, 100], [90, 10], True, [0]),
        ([91, 9], [96, 4], [90, 10], True, []),
    ],
)
def test_only_the_loss_of_nearly_all_that_it_found_counts_for_the_users_model(
    before, after, on_source, background, lost
):
    source = NO_SOURCE if on_source is None else np.array([on_source] * 4)
    assert lost_classes(np.array([before] * 4), np.array([after] * 4), source, background) == lost


def test_a_stray_box_is_no_evidence():
    before = np.array([[1, 0], [0, 0], [0, 0], [0, 0]])
    assert lost_classes(before, np.zeros((4, 2)), NO_SOURCE, False) == []


@pytest.mark.parametrize(
    ('settings', 'handed_back'), [(['rate=30'], True), (['rate=30', 'guard=False'], False), (['rate=0.001'], False)]
)
def test_a_run_that_destroys_the_model_hands_back_the_checkpoint_and_says_so(settings, handed_back, capsys):
    torch.manual_seed(0)
    network = read_user_config(DETECTOR).build_network()
    network.roi_head.bbox_head.fc_cls.bias.data[0] = 1.0  # it finds discs, and training soon teaches it background
    torch.save(dict(state_dict=(start := network.state_dict()), meta={}), 'start.pth')
    words = '--checkpoint', 'start.pth', '--target', 'scenes/murky', '--steps', 6, '--work-dir', 'out'
    assert mmda('adapt', DETECTOR, *words, '--set', 'burn_in=1', *settings) == 0
    assert same_weights(torch.load('out/adapted.pth')['state_dict'], start) == handed_back
    assert ('as your checkpoint does' in capsys.readouterr().out) == handed_back
