"""Writing the translated sets."""

import collections
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from mmengine.config import Config

from ..data.derived import derived_folder, images_digest
from ..data.folder import ImageFolder, same_images
from ..data.images import read_image, write_image
from ..data.owned import file_digest, refuse_inside
from ..data.paths import lies_in
from ..data.pictures import spread
from ..data.seeding import derive_seed
from ..data.styles import style_named
from ..data.walk import build_dataset, images_of
from ..engine.sharding import fill_folder, on_main_rank
from ..errors import InputError
from .preview import write_preview

Translator = Callable[[np.ndarray, str], np.ndarray]
AHEAD = 4  # images being read, and being written, while one is translated


@dataclass
class Job:
    """One translated set. The mappings are from a relative name to an image's path."""

    into: str  # 'source' or 'target'
    images: Mapping[str, str]
    references: Mapping[str, str]
    folder: Path


def _restyler(method: str, references: list[str]) -> Translator:
    style = style_named(method)
    return lambda image, name: style(image, read_image(references[derive_seed(name) % len(references)]))


def translate_files(translator: Translator, images: Mapping[str, str], names: list[str], folder: Path) -> Iterator[str]:
    """Translate the named images into `folder`, reading and writing on other threads."""
    with ThreadPoolExecutor(2) as pool:
        reading = collections.deque(pool.submit(read_image, images[name]) for name in names[:AHEAD])
        writing: collections.deque[Future] = collections.deque()
        for index, name in enumerate(names):
            if index + AHEAD < len(names):
                reading.append(pool.submit(read_image, images[names[index + AHEAD]]))
            writing.append(pool.submit(write_image, folder / name, translator(reading.popleft().result(), name)))
            if len(writing) > AHEAD:
                writing.popleft().result()
            yield name
        for write in writing:
            write.result()


def _gives_the_same(translator: Translator, job: Job) -> bool:
    """Whether a set whose reference images are not on record was made with these: try a few."""
    if None not in derived_folder(job.folder).recipe.values():
        return False
    present = [name for name in job.images if (job.folder / name).exists()]
    with tempfile.TemporaryDirectory() as again:
        names = list(translate_files(translator, job.images, spread(present, 8) if present else [], Path(again)))
        pairs = [(read_image(Path(again, name)), read_image(job.folder / name)) for name in names]
    # Another build of the JPEG library may round differently.
    return all(new.shape == old.shape and np.abs(new.astype(int) - old).mean() < 1 for new, old in pairs)


def run_job(job: Job, method: str, checkpoint: str | None = None, overwrite: bool = False) -> Path:
    """Write what is missing of one set, and return its preview sheet."""
    for parent in {Path(path).parent for path in (*job.images.values(), *job.references.values())}:
        if lies_in(parent, job.folder):
            raise InputError(f'{job.folder} holds original images, in {parent}. Name another folder.')
    recipe = dict(method=method, into=job.into)
    translator: Translator
    if method == 'cyclegan':
        if not checkpoint:
            raise InputError(
                'CycleGAN needs --checkpoint FILE: train one with `mim train mmagic` on a config of '
                'configs/cyclegan, or pass --method colour, which needs no training.'
            )
        from .cyclegan import CycleGANTranslator  # importing mmagic takes many seconds

        translator = CycleGANTranslator(checkpoint, job.into)
        recipe['sha256'] = file_digest(checkpoint)
    else:
        translator = _restyler(method, list(job.references.values()))
        recipe['reference domain'] = on_main_rank(images_digest, job.references.values())
    fill_folder(
        job.folder,
        recipe,
        job.images,
        lambda names: translate_files(translator, job.images, names, job.folder),
        f'{job.into.capitalize()}-like:',
        overwrite,
        trust_unknown=on_main_rank(_gives_the_same, translator, job),
    )
    return on_main_rank(write_preview, job.images, job.folder, job.references)


def _jobs(
    source: Mapping[str, str], target: Mapping[str, str], source_like: str | Path | None, target_like: str | Path | None
) -> list[Job]:
    wanted = ('source', target, source, source_like), ('target', source, target, target_like)
    return [Job(into, images, references, Path(folder)) for into, images, references, folder in wanted if folder]


def folder_jobs(source: str, target: str, out: str) -> list[Job]:
    refuse_inside(out, [source, target])
    return _jobs(
        images_of(ImageFolder(source)),
        images_of(ImageFolder(target)),
        Path(out) / 'source_like',
        Path(out) / 'target_like',
    )


def config_jobs(config: Config) -> list[Job]:
    """The sets that a config's `DomainStreams` names."""
    streams = (config.get('train_dataloader') or {}).get('dataset', {})
    folders = [streams.get('source_like'), streams.get('target_like')]
    if not any(folders) or not streams.get('target'):
        raise InputError(
            f'{config.filename} needs no translation: its train_dataloader.dataset has no target with a '
            'source_like or target_like folder. Pass the UMT config, or --source, --target and --out.'
        )
    for folder in filter(None, folders):
        refuse_inside(folder, streams['target']['root'])
    return _jobs(images_of(build_dataset(streams['source'])), images_of(same_images(streams['target'])), *folders)
