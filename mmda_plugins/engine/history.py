"""Reading back what a run logged."""

import contextlib
import json
from pathlib import Path


def logged_series(work_dir: str | Path) -> dict[str, tuple[list[float], list[float]]]:
    """Each scalar's steps and values, over all starts in `work_dir`. A step that was run again counts once."""
    series: dict[str, dict[int, float]] = {}
    for path in sorted(Path(work_dir).glob('*/vis_data/scalars.json')):
        for line in path.read_text().splitlines():
            with contextlib.suppress(json.JSONDecodeError):  # a kill can cut the last line short
                row = json.loads(line)
                for name, value in row.items():
                    series.setdefault(name, {})[row['step']] = value
    return {name: (sorted(values), [values[step] for step in sorted(values)]) for name, values in series.items()}
