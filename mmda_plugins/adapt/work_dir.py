"""The work folder of `mmda adapt`: what may be written to it, and what may not."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

from ..data.atomic import write_atomic
from ..engine.checkpoint_hook import last_checkpoint
from ..engine.configs import Code, config_text
from ..errors import InputError
from .request import Plan, Request

TRAINING = 'training'  # the runner's folder: it would write its own config.py over ours
RESULTS = ('adapted.pth', 'scores.json', 'before_after.jpg', 'report.html')  # the last marks a finished run


def _decisive(request: Request) -> dict:
    """What a resumed run must repeat, as JSON gives it back."""
    return json.loads(json.dumps({name: value for name, value in asdict(request).items() if name != 'target_val'}))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def admit(folder: Path, request: Request, resume: bool) -> bool:
    """Refuse a call that would lose something. Returns whether the folder's configs are to be kept as they are."""
    if folder.resolve().is_relative_to(Path(request.target).resolve()):
        raise InputError(
            f'{folder} lies inside the target folder, where its pictures would be taken for target images.'
        )
    if (folder / RESULTS[-1]).exists():
        raise InputError(f'{folder} holds a finished run, which is never overwritten. Name another --work-dir.')
    if not (folder / 'run.json').exists():
        if taken := [name for name in ('config.py', 'stock.py', TRAINING, *RESULTS) if (folder / name).exists()]:
            raise InputError(
                f'{folder} holds {", ".join(taken)}, which mmda adapt did not write. Name another --work-dir.'
            )
        return False
    record = json.loads((folder / 'run.json').read_bytes())
    if not (folder / 'config.py').exists():
        return False
    if resume:
        if changed := [name for name, value in _decisive(request).items() if record['request'].get(name) != value]:
            raise InputError(
                f'{folder} was started with another {", ".join(changed)}: '
                f'{[record["request"].get(name) for name in changed]}. Repeat the first command with --resume.'
            )
        return True
    if last_checkpoint(folder / TRAINING):
        raise InputError(
            f'{folder} holds an unfinished run. Add --resume to go on with it, or name another --work-dir.'
        )
    if any(_digest((folder / name).read_text('utf-8')) != digest for name, digest in record['written'].items()):
        raise InputError(
            f'The configs in {folder} have been edited. Add --resume to train them as they are, or name '
            'another --work-dir.'
        )
    return False


def write_configs(folder: Path, request: Request, plan: Plan) -> None:
    texts = {
        'stock.py': config_text(plan.stock, 'Your config, with all that it inherits, as mmda adapt read it.'),
        'config.py': config_text(
            {'_base_': Code("'./stock.py'"), **plan.entries},
            f'Written by mmda adapt, method {request.method}. `mim train '
            f'{plan.stock["default_scope"]}` runs it to the same result.',
        ),
    }
    (folder / 'config.py').unlink(missing_ok=True)  # written last, so that its presence vouches for the others
    write_atomic(
        folder / 'run.json',
        json.dumps(
            dict(request=_decisive(request), written={name: _digest(text) for name, text in texts.items()}), indent=1
        ),
    )
    for name, text in texts.items():
        write_atomic(folder / name, text)
