"""One cell of a benchmark's table: commands that are run once, and the score that they leave."""

import contextlib
import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from filelock import FileLock

ROOT = Path(__file__).resolve().parent.parent
SCORES = ROOT / 'docs' / 'scores'


def link_data(data: Path, out: Path) -> None:
    """Make `out` a folder to run in: the configs read their data from `data/` there."""
    out.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        (out / 'data').symlink_to(data.resolve(strict=True))
    if (out / 'data').resolve() != data.resolve():
        sys.exit(f'{out} holds runs on other data; name another --out')


def machine() -> str:
    if torch.cuda.is_available():
        return torch.cuda.get_device_name()
    name = re.search(r'model name\s*: (.*)', Path('/proc/cpuinfo').read_text())
    with_bfloat16 = torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return f'{name[1] if name else platform.machine()}, {"with" if with_bfloat16 else "without"} bfloat16'


def commit() -> str:
    """Of this clone, or of the one that `git archive` made it from."""
    stamp = (ROOT / 'tools' / 'commit.txt').read_text().strip()
    if stamp.startswith('$'):
        return subprocess.check_output(['git', '-C', ROOT, 'rev-parse', '--short', 'HEAD'], text=True).strip()
    return stamp


def last_logged(folder: Path) -> dict[str, float]:
    """The metrics of the last validation or test in a runner's work folder."""
    return json.loads(max(folder.glob('*/vis_data/scalars.json')).read_text().splitlines()[-1])


def run_cell(
    folder: Path, cwd: Path, commands: Callable[[], Sequence[Sequence[object]]], score: Callable[[], float]
) -> dict:
    """The score, and the CPU minutes over all starts. They are kept beside `folder`, and a finished cell is not rerun.

    Each command gets one thread. It must be one that goes on from where it was stopped.
    """
    result, log = (folder.with_name(f'{folder.name}.{extension}') for extension in ('json', 'log'))
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f'.{folder.name}.lock')):
        cell = json.loads(result.read_text()) if result.exists() else dict(minutes=0.0)
        if 'score' in cell:
            return cell
        for words in commands():
            print(f'Running {folder.relative_to(cwd)}', flush=True)
            with open(log, 'a') as file:
                child = subprocess.Popen(
                    list(map(str, words)), cwd=cwd, stdout=file, stderr=file, env={**os.environ, 'OMP_NUM_THREADS': '1'}
                )
                _, child.returncode, usage = os.wait4(child.pid, 0)
            cell['minutes'] += (usage.ru_utime + usage.ru_stime) / 60
            result.write_text(json.dumps(cell))
            if child.returncode:
                sys.exit(f'{folder.relative_to(cwd)} failed; see {log}')
        cell.update(score=score(), commit=commit(), machine=machine())
        result.write_text(json.dumps(cell))
    return cell


def recorded(name: str) -> dict[str, dict[str, dict]]:
    """The cells in the project's file of scores, by row and column."""
    path = SCORES / f'{name}.json'
    return json.loads(path.read_text()) if path.exists() else {}


def record(name: str, cells: dict[str, dict[str, dict]]) -> dict[str, dict[str, dict]]:
    """Add cells, by row and column, to the project's file of scores. Returns all that it holds."""
    known = recorded(name)
    for row, columns in cells.items():
        for column, cell in columns.items():
            known.setdefault(row, {})[column] = dict(
                cell, score=round(cell['score'], 2), minutes=round(cell['minutes'], 1)
            )
    rows = (
        f' {json.dumps(row)}: {{\n' + ',\n'.join(f'  {json.dumps(k)}: {json.dumps(v)}' for k, v in own.items()) + '}'
        for row, own in known.items()
    )
    SCORES.mkdir(exist_ok=True)
    (SCORES / f'{name}.json').write_text('{\n' + ',\n'.join(rows) + '\n}\n')
    return known
