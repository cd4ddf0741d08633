"""Whether images reach the model with the channels and the range of values that it was trained on."""

from collections.abc import Iterator, Sequence

import numpy as np
from mmengine.dataset import Compose

from ..data.image_info import ImageInfo, error_text, image_infos
from ..data.names import counted, some
from ..data.pictures import spread
from ..data.seeding import seeded
from ..data.walk import leaves
from .user_config import ROLES, UserConfig

SAMPLE = 32  # of the config's own images


def own_images(user_config: UserConfig) -> dict[str, ImageInfo]:
    """A sample of the images that the config names; empty if they are not at hand."""
    for role in ROLES:
        if (dataset := user_config.try_open(role)) is not None:
            leaf = leaves(dataset)[0]
            paths = [leaf.get_data_info(index)['img_path'] for index in spread(range(len(leaf)), SAMPLE)]
            info = zip(paths, image_infos(paths, loader=user_config.image_loader()), strict=True)
            if found := {path: image for path, image in info if not image.problem}:
                return found
    return {}


def _is_squashed(images: Sequence[ImageInfo]) -> bool:
    """Whether 16-bit files lost their lower 8 bits on loading, and had little else: under a quarter of the range."""
    cut = [image for image in images if image.stored_bits > 8 and image.bits == 8]
    return bool(cut) and max(image.high for image in cut) - min(image.low for image in cut) < 64


def _peak(user_config: UserConfig, path: str) -> float:
    """The highest value that the model is given of an image."""
    with seeded('trial'):
        return float(Compose(user_config.inference_pipeline())(dict(img_path=path, img_id=0))['inputs'].float().max())


def pixel_problems(user_config: UserConfig, images: dict[str, ImageInfo]) -> Iterator[str]:
    mean = np.atleast_1d((user_config.entries['model'].get('data_preprocessor') or {}).get('mean') or 0)
    try:
        _peak(user_config, min(images, key=lambda path: images[path].width * images[path].height))
    except Exception as error:  # whatever the user's transforms raise
        yield f"The config's test pipeline fails on a plain image: {error_text(error)}"
        return
    kinds = {(image.channels, image.stored_bits, image.bits) for image in images.values()}
    loader = user_config.inference_pipeline()[0]
    if kinds == {(3, 8, 8)} and mean.max() <= 255 and not loader.keys() & {'imdecode_backend', 'color_type'}:
        return
    own = own_images(user_config)
    channels = {image.channels for image in own.values()} or ({len(mean)} if len(mean) > 1 else set())
    if channels and (odd := [path for path, image in images.items() if image.channels not in channels]):
        yield (
            f"The config's loader gives {counted(images[odd[0]].channels, 'channel')} for {some(odd)}, and the model "
            f'takes {min(channels)}.'
        )
        return
    cut = {path: image for path, image in images.items() if image.stored_bits > 8 and image.bits == 8}
    if _is_squashed(list(cut.values())) and not _is_squashed(list(own.values())):
        low, high = min(image.low for image in cut.values()), max(image.high for image in cut.values())
        yield (
            f'{some(list(cut))}: these are 16-bit files that use a small part of that range, as 12-bit data does. The '
            f"config's loader keeps the top 8 bits, which leaves {low:.0f} to {high:.0f} of 255. Rescale them to the "
            'full range, or save them with 8 bits.'
        )
    for bits in sorted({image.bits for image in images.values()} - {image.bits for image in own.values()}):
        paths = [path for path, image in images.items() if image.bits == bits]
        peak = _peak(user_config, max(paths, key=lambda path: images[path].high))
        if own:
            expected = _peak(user_config, max(own, key=lambda path: own[path].high))
        elif mean.max() > 1:
            expected = 2 * float(mean.max())
        else:
            continue
        if not expected / 4 < peak < expected * 4:  # two bits apart
            yield (
                f"{some(paths)}: the config's loader reads these with {bits} bits, so the model gets values "
                f'up to {peak:.4g}, where it expects up to about {expected:.4g}. Rescale them to that range.'
            )
