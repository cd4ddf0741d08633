"""Where a runner writes: keeping that inside its work folder, and telling its files from others'."""

import copy
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..data.owned import OwnedFolder, remove_files
from ..data.walk import kind, nested

PLACES = ('out_dir', 'save_dir', 'output_dir', 'test_out_dir', 'outfile_prefix', 'json_trace_path', 'dir_name', 'dir')
SECOND_TEACHER = 'second_teacher'  # the folder of its predictions
RUNNERS_OWN = re.compile(
    r"""\.?(
        (iter|epoch)_\d+\.pth | best_.*_(iter|epoch)_\d+\.pth | last_checkpoint | health\.json
        | second_teacher/(\.?[0-9a-f]{32}|\.\w{8})\.npz
        | \d{8}_\d{6}/(\d{8}_\d{6}[^/]*\.(log|json) | vis_data/.*)
    )(\.partial\d*)?""",
    re.VERBOSE,
)


def confined(config: Mapping[str, Any], work_dir: Path) -> dict[str, Any]:
    """A copy of a config's entries in which no hook, visualizer or validation metric writes outside `work_dir`."""
    config = copy.deepcopy(dict(config))
    config.pop('work_dir', None)
    for part in nested([config.get(key) for key in ('default_hooks', 'visualizer', 'vis_backends')]):
        for key in PLACES:  # each of these has the work folder as its default
            part.pop(key, None)
    for part in nested([config.get(key) for key in ('custom_hooks', 'val_evaluator')]):
        for key in PLACES:
            if isinstance(part.get(key), str):
                part[key] = str(work_dir / f'{kind(part) or "hook"}_{key}')
    return config


def runner_files(work_dir: Path, config_name: str) -> list[str]:
    """The files in `work_dir` that are named as a runner names its checkpoints, logs and copy of the config."""
    names = (str(path.relative_to(work_dir)) for path in work_dir.rglob('*') if not path.is_dir())
    return sorted(name for name in names if name == config_name or RUNNERS_OWN.fullmatch(name))


def checkpoint_names(folder: OwnedFolder, work_dir: Path) -> list[str]:
    """The files in `work_dir` that are named as a runner's checkpoints, by their names in `folder`."""
    paths = (path for path in work_dir.glob('[!.]*.pth') if RUNNERS_OWN.fullmatch(path.name))
    return [str(path.relative_to(folder.path)) for path in paths]


def remove_logs(work_dir: Path, config_name: str) -> None:
    """Delete what a runner wrote besides its checkpoints, which an owned folder knows by their digests."""
    remove_files(work_dir, [name for name in runner_files(work_dir, config_name) if not name.endswith('.pth')])
