"""The report's plots of a training run, as SVG."""

import io
import re
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from .drawing import hex_colour
from .training import Series, Training

MOST_LINES, MOST_POINTS = 12, 500  # in one plot, and in one line


def _plot(
    lines: Mapping[str, Series],
    colours: Mapping[str, str] | None = None,
    log: bool = False,
    levels: Mapping[str, float] | None = None,
    alarms: Sequence[int] = (),
) -> bytes:
    style = {'font.size': 9, 'axes.spines.top': False, 'axes.spines.right': False, 'svg.fonttype': 'none'}
    with rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings('ignore', 'Glyph')  # the browser sets the text, in its own fonts
        figure = Figure(figsize=(4.6, 2.6 + 0.1 * len(lines)), layout='constrained')
        axes, drawn = figure.subplots(), []
        for index, (name, (steps, values)) in enumerate(lines.items()):
            every, colour = len(steps) // MOST_POINTS + 1, (colours or {}).get(name, hex_colour(index))
            drawn += axes.plot(steps[::every], values[::every], color=colour, marker='.' if len(steps) < 20 else '')
        for name, level in (levels or {}).items():
            axes.axhline(level, color=(colours or {})[name], linestyle=':', linewidth=1)
        for step in alarms:
            axes.axvline(step, color='#b3261e', linestyle='--', linewidth=1)
        axes.set_xlabel('step')
        if log:
            axes.set_yscale('log')
            axes.yaxis.set_major_formatter('{x:g}')
            axes.yaxis.set_minor_formatter('')
        else:
            axes.set_ylim(bottom=0)
        # Neither mathematics nor, with a '_', hidden.
        labels = [' ' + name[:28].replace('$', r'\$') for name in lines]
        figure.legend(drawn, labels, loc='outside lower center', ncols=2, frameon=False)
        figure.savefig(content := io.BytesIO(), format='svg', transparent=True, metadata=dict(Date=None))
    return content.getvalue()


def _health_plots(health: dict, classes: Sequence[str], unit: str) -> dict[str, bytes]:
    readings = health['readings']
    steps = [reading['step'] for reading in readings]
    alarms = [reading['step'] for reading in readings if reading['alarm']]
    counts = np.array([reading['counts'] for reading in readings])[:, : len(classes)]  # (readings, K)
    shares = 100 * counts / counts.sum(1, keepdims=True).clip(min=1e-9)
    shown = {classes[label]: label for label in sorted(np.argsort(-counts.sum(0))[:MOST_LINES])}
    colours = {name: hex_colour(label) for name, label in shown.items()}
    return {
        f'Pseudo-labels: {unit} an image': _plot(
            {name: (steps, counts[:, label]) for name, label in shown.items()}, colours, alarms=alarms
        ),
        "Class shares on the target, in % (dotted: in the source's labels)": _plot(
            {name: (steps, shares[:, label]) for name, label in shown.items()},
            colours,
            alarms=alarms,
            levels={name: 100 * health['source_shares'][label] for name, label in shown.items()},
        ),
        'Agreement of teacher and student, in %': _plot(
            dict(agreement=(steps, [100 * reading['agreement'] for reading in readings])), alarms=alarms
        ),
    }


def training_plots(training: Training, classes: Sequence[str], unit: str) -> dict[str, bytes]:
    """By title. `classes` are distinct."""
    plots = _health_plots(training.health, classes, unit) if training.health and training.readings else {}
    # A DETR logs each decoder layer's terms (d0., d1., ...) beside the last one's.
    losses = [
        (name, series)
        for name, series in training.series.items()
        if 'loss' in name and not re.search(r'(^|\.)d\d+\.', name) and any(0 < value < np.inf for value in series[1])
    ]
    if losses:
        plots['Losses'] = _plot(dict(losses[:MOST_LINES]), log=True)
    return plots
