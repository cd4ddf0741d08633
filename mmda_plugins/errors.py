"""The error for problems that users can fix. `mmda` prints it without a traceback."""

import re
from collections.abc import Iterable

URL = re.compile(r'(\b\w{2,}://)(?:[^\s/:]*:\S*@|[^\s/]*@)?([^\s?]*)(?:\?[^\s\'"]*)?')
SMALLER = (
    'In training, take a smaller batch with --cfg-options train_dataloader.batch_size=N, and add --resume to go on '
    'with mmda adapt. For large images add --tile SIZE, or give the config a smaller image scale.'
)
# By what torch, mmcv, NumPy and OpenCV say, since few of these errors have a type of their own. The first match counts.
MACHINE_PROBLEMS = {
    r'OutOfMemoryError|(CUDA|CUDA error:|MPS backend) out of memory|_STATUS_ALLOC_FAILED': (
        f'The GPU is out of memory. Stop any other job on it, or try --amp. {SMALLER}'
    ),
    r'out of shared memory|unable to (write to file|allocate shared memory).*</torch_': (
        'The data loader is out of shared memory. Enlarge /dev/shm (docker run --shm-size 8g), or load without it: '
        '--cfg-options train_dataloader.num_workers=0.'
    ),
    r"MemoryError|(can't|Cannot) allocate memory|Insufficient memory|std::bad_alloc|worker .* by signal: Killed": (
        f'The machine is out of memory. Stop other jobs, or lower train_dataloader.num_workers. {SMALLER}'
    ),
    r'implementation for device cuda\S* not found|is not compiled with GPU support': (
        'There is a GPU, but mmcv was built without its CUDA ops. Run `mmda doctor` for the command that builds them, '
        'or hide the GPU with CUDA_VISIBLE_DEVICES= to work on the CPU.'
    ),
}


def without_credentials(text: str) -> str:
    """The text with no user, password or query in any URL. A signed URL has its key in the query."""
    return URL.sub(r'\1\2', text)


class InputError(ValueError):
    """A config, file or folder cannot be used as given; the message says which and why."""

    def __str__(self) -> str:
        return without_credentials(super().__str__())


def raise_if_any(headline: str, problems: Iterable[str], advice: str = '') -> None:
    """Report several problems at once, so that they need not be found one run at a time."""
    lines, count = [], 0
    for count, problem in enumerate(problems, 1):
        if count <= 10:
            lines.append(f'  {problem}')
    if count > 10:
        lines.append(f'  ... and {count - 10} more')
    if count:
        raise InputError('\n'.join(filter(None, [f'{headline}:', *lines, advice])))


def machine_problem(error: BaseException | None) -> str | None:
    """What to say and do, if the error or one of its causes shows that the machine is at fault and not the input."""
    while error is not None:
        # An `InputError` may quote a failure that is one file's alone, among other problems.
        text = '' if isinstance(error, InputError) else f'{type(error).__name__}: {error}'
        for pattern, message in MACHINE_PROBLEMS.items():
            if re.search(pattern, text):
                return message
        error = error.__cause__
    return None
