"""report.html: one page that needs no other file."""

import base64
import io
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import jinja2
import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from ..data.atomic import write_atomic
from ..engine.history import logged_series
from .drawing import hex_colour
from .outcome import TITLES, Outcome
from .request import Plan, Request
from .work_dir import TRAINING

Series = tuple[Sequence[float], Sequence[float]]
MOST_CLASSES = 12  # lines in one plot


def _uri(mime: str, content: bytes) -> str:
    return f'data:{mime};base64,{base64.b64encode(content).decode()}'


def _plot(
    lines: Mapping[str, Series],
    colours: Mapping[str, str] | None = None,
    log: bool = False,
    levels: Mapping[str, float] | None = None,
    alarms: Sequence[int] = (),
) -> str:
    with rc_context({'font.size': 9, 'axes.spines.top': False, 'axes.spines.right': False}):
        figure = Figure(figsize=(6.4, 3), layout='constrained')
        axes = figure.subplots()
        drawn = [
            axes.plot(
                *series, color=(colours or {}).get(name, hex_colour(index)), marker='.' if len(series[0]) < 20 else ''
            )[0]
            for index, (name, series) in enumerate(lines.items())
        ]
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
        labels = [' ' + name.replace('$', r'\$') for name in lines]  # neither mathematics nor, with a '_', hidden
        axes.legend(drawn, labels, loc='upper left', bbox_to_anchor=(1, 1), frameon=False)
        figure.savefig(content := io.BytesIO(), format='svg')
    return _uri('image/svg+xml', content.getvalue())


def _health_plots(health: dict, unit: str) -> dict[str, str]:
    readings = health['readings']
    steps = [reading['step'] for reading in readings]
    alarms = [reading['step'] for reading in readings if reading['alarm']]
    counts = np.array([reading['counts'] for reading in readings])  # (readings, K)
    shares = 100 * counts / counts.sum(1, keepdims=True).clip(min=1e-9)
    shown = {health['classes'][label]: label for label in sorted(np.argsort(-counts.sum(0))[:MOST_CLASSES])}
    colours = {name: hex_colour(label) for name, label in shown.items()}
    return {
        f'Pseudo-labels: {unit} per image': _plot(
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


def write_report(folder: Path, plan: Plan, request: Request, outcome: Outcome) -> None:
    readings = folder / TRAINING / 'health.json'
    health = json.loads(readings.read_bytes()) if readings.exists() else None
    plots = _health_plots(health, plan.task.UNIT) if health else {}
    # A DETR logs each decoder layer's terms (d0., d1., ...) beside the last one's.
    losses = {
        name: series
        for name, series in logged_series(folder / TRAINING).items()
        if 'loss' in name and not re.search(r'\.d\d+\.', name) and max(series[1]) > 0
    }
    if losses:
        plots['Losses'] = _plot(losses, log=True)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    write_atomic(
        folder / 'report.html',
        environment.get_template('report.html').render(
            request=request,
            outcome=outcome,
            titles=TITLES,
            plots=plots,
            notes=plan.notes,
            watched=bool(health),
            alarms=[reading for reading in health['readings'] if reading['alarm']] if health else [],
            legend={name: hex_colour(label) for label, name in enumerate(plan.classes)},
            pictures={
                when: [_uri('image/jpeg', cv2.imencode('.jpg', image)[1].tobytes()) for image in images]
                for when, images in outcome.pictures.items()
            },
        ),
    )
