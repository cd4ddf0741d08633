"""Each command's one call. The docstrings are the help."""

import inspect
import shutil
import sys
import time
from argparse import Namespace
from pathlib import Path
from urllib.parse import urlsplit

from .. import config_root
from ..errors import InputError, raise_if_any
from .ranks import run_ranks


def adapt(args: Namespace) -> int:
    """Fit your model to a folder of unlabelled images."""
    if args.gpus > 1 and args.launcher == 'none':
        return run_ranks([sys.executable, '-m', 'mmda_plugins.cli', *args.argv, '--launcher', 'pytorch'], args.gpus)
    args.began = time.monotonic()  # before the imports, which take seconds
    from ..apis import adapt

    result = adapt(**{name: getattr(args, name) for name in inspect.signature(adapt).parameters})
    if result.comparison:
        print(*result.comparison.summary(), sep='\n')
    return 0


def translate(args: Namespace) -> None:
    """Write the source-like and target-like sets that UMT trains on."""
    folders = [args.source, args.target, args.out]
    if not (all(folders) and not args.config or args.config and not any(folders)):
        raise InputError('Give either a config, or all of --source, --target and --out.')
    if args.checkpoint and args.method not in (None, 'cyclegan'):
        raise InputError(f'--method {args.method} takes no --checkpoint.')
    from ..engine.configs import load_config
    from ..engine.launch import launched
    from ..translate.folders import config_jobs, folder_jobs, run_job

    with launched(args.launcher):
        config = load_config(args.config, args.cfg_options) if args.config else None
        preset = config.get('translation', {}) if config else {}
        method = args.method or ('cyclegan' if args.checkpoint else preset.get('method', 'colour'))
        for job in config_jobs(config) if config else folder_jobs(*folders):
            preview = run_job(job, method, args.checkpoint or preset.get('checkpoint'), args.overwrite)
            print(f'{job.folder} is ready ({method}); look at {preview}')


def rounds(args: Namespace) -> None:
    """Run TransDA's warm-up, labelling and rounds in turn; run it again to go on after a stop."""
    from ..engine.launch import launched
    from ..seg.rounds import run_rounds

    with launched(args.launcher):
        final = run_rounds(args.stages, args.work_dir, args.cfg_options, args.launcher, args.overwrite)
        print(f'The final checkpoint is {final}')


def label(args: Namespace) -> None:
    """Write the pseudo-labels that one TransDA round trains on."""
    from ..engine.configs import load_config
    from ..engine.launch import launched
    from ..seg.pseudo_labels import label_target

    with launched(args.launcher):
        print(f'{label_target(load_config(args.config, args.cfg_options), args.checkpoint, args.overwrite)} is ready')


def export(args: Namespace) -> None:
    """Turn one of our checkpoints into a plain checkpoint and config, or convert one of TransDA's authors."""
    from ..adapt.export import export

    given = Path(Path(urlsplit(args.checkpoint).path).name if '://' in args.checkpoint else args.checkpoint)
    out = args.out or f'{given.with_suffix("")}_stock.pth'
    print(*export(args.checkpoint, out, args.network), sep='\n')


def check(args: Namespace) -> None:
    """Check a config's data and checkpoint, and count images and labels."""
    from ..adapt.check import print_stats

    print_stats(
        args.config,
        args.cfg_options,
        checkpoint=args.checkpoint,
        target=args.target,
        target_val=args.target_val,
        target_labels=args.target_labels,
        need_source=not args.no_source,
        fps=args.fps,
        tile=args.tile,
        classes=args.classes,
    )


def configs(args: Namespace) -> None:
    """List the configs that come with the package."""
    root = config_root()
    files = sorted(path.relative_to(root) for path in root.rglob('*') if path.suffix in ('.py', '.md'))
    if not args.copy:
        print(f'In {root}:', *(name for name in files if name.suffix == '.py' and name.parts[0] != '_base_'), sep='\n')
        return
    folder = Path(args.copy)
    raise_if_any(
        'Nothing was copied, because these files differ from ours',
        (
            str(folder / name)
            for name in files
            if (folder / name).exists() and (folder / name).read_bytes() != (root / name).read_bytes()
        ),
    )
    for name in files:
        if not (folder / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(root / name, folder / name)
    print(f'{len(files)} files are in {folder}')


def doctor(args: Namespace) -> int:
    """Say what is wrong with this environment, and the command that fixes it."""
    from .doctor import examine

    return examine()
