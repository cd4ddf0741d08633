import sys

import pytest

from mmda_plugins.det import Detection
from mmda_plugins.errors import InputError
from mmda_plugins.task import TASKS, task_of
from support.user_configs import det_user_config


def test_a_config_is_read_by_the_task_that_is_registered_for_its_scope(det, monkeypatch):
    class Mine(Detection):
        pass

    monkeypatch.setitem(TASKS.module_dict, 'mmdet', Mine)
    assert type(det_user_config().task) is Mine


def test_a_scope_without_a_task_is_refused_and_not_imported(det):
    assert task_of('this') is None and 'this' not in sys.modules
    with pytest.raises(InputError, match="its default_scope is 'this'"):
        det_user_config(default_scope='this')
