"""What `SmoothnessHook` logged, for several runs side by side."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from mmda_plugins.engine.history import logged_series
from mmda_plugins.errors import InputError

from .subject import Table


def analyse(work_dirs: list[str], figure: Figure) -> Table:
    table: Table = {}
    panels = dict(zip(('prediction', 'discriminator'), figure.subplots(1, 2), strict=True))
    for index, folder in enumerate(work_dirs):
        name = Path(folder).name.rpartition('_')[2] if len(work_dirs) == 1 else Path(folder).name
        series = {
            key.partition('/')[2]: line for key, line in logged_series(folder).items() if key.startswith('smoothness/')
        }
        if not series:
            raise InputError(f'{folder} has no log of a SmoothnessHook.')
        table[name] = {
            key: float(np.mean(series[key][1])) if key in series else np.nan
            for key in (f'{what}_{role}' for what in panels for role in ('student', 'teacher'))
        }
        for key, line in series.items():
            what, role = key.split('_')
            panels[what].plot(
                *line,
                color=f'C{index}',
                linestyle='-' if role == 'student' else '--',
                label=f'{name}, {"student" if role == "student" else "momentum network"}',
            )
    for what, axes in panels.items():
        axes.set(title=f'{what}: L1 change over one step', xlabel='step', yscale='log')
    figure.legend(*panels['prediction'].get_legend_handles_labels(), loc='outside lower center', ncols=2, fontsize=8)
    return table
