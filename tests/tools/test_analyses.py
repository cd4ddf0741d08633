from pathlib import Path

import numpy as np
import pytest

pytest.importorskip('sklearn')

import analyse  # noqa: E402
from analyses.boxes import breakdown  # noqa: E402
from analyses.features import separation  # noqa: E402
from support.tiny import det_config, train  # noqa: E402


def test_error_breakdown():
    truth = dict(
        bboxes=np.array([[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10], [60, 0, 70, 10]]),
        labels=np.array([0, 0, 0, 1]),
    )
    found = np.array([[0, 0, 10, 9, 0.9], [20, 0, 30, 4, 0.8], [60, 0, 70, 10, 0.7], [90, 0, 99, 9, 0.1]])
    assert breakdown([(truth, found, np.zeros(4, int))]) == pytest.approx(
        {
            'correct': 100 / 3,
            'mislocalised': 100 / 3,
            'background': 100 / 3,
            'right class': 50,
            'wrong class': 25,
            'missed': 25,
        }
    )


def test_separation():
    source = np.array([[0.0], [2.0]])
    assert list(separation(source, source + 10).values()) == [10, 100]
    assert list(separation(source, source + 0.5).values()) == [0.5, 0]


def test_each_analysis_prints_a_table_and_saves_a_plot(capsys):
    det_config().dump('umt.py')
    train(det_config(1))
    for name, column in dict(bias='triangle', errors='mislocalised', iou='0.95', features='distance of means').items():
        analyse.main([name, 'umt.py', 'run/iter_1.pth'])
        printed = capsys.readouterr().out
        assert column in printed and 'run/iter_1.pth' in printed and Path(f'work_dirs/{name}.png').stat().st_size
