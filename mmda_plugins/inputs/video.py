"""The frames of videos and animations, as a player shows them."""

import contextlib
import math
import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageSequence

from ..data.image_info import PILLOW_ERRORS, TOO_LARGE
from ..data.images import MAX_PIXELS, write_image
from ..errors import InputError
from .containers import container_problem, is_transport_stream

if TYPE_CHECKING:
    from av.container import InputContainer
    from av.video import VideoFrame, VideoStream

VIDEOS = (
    *('.mp4', '.m4v', '.mov', '.qt', '.3gp', '.3g2', '.f4v', '.mkv', '.webm', '.avi', '.wmv', '.asf', '.flv', '.ogv'),
    *('.ts', '.mts', '.m2ts', '.m2t', '.mpg', '.mpeg', '.vob', '.mxf', '.dv', '.dav', '.ivf'),
    *('.h264', '.264', '.h265', '.265', '.hevc', '.m2v', '.mjpeg', '.mjpg'),
)
ANIMATIONS = ('.gif', '.png', '.apng', '.webp')
USUAL_RATE = 25  # frames a second, for a stream that does not say
ANIMATION_DELAY = 100  # milliseconds that browsers show a frame without a delay
ROUNDING = 0.001  # seconds: many containers keep whole milliseconds
RESTART = 1.0  # seconds: a longer step back in time is the start of another recording


def is_video(path: str) -> bool:
    if path.lower().endswith(('.ts', '.mts')) and os.path.isfile(path) and os.access(path, os.R_OK):
        return is_transport_stream(path)
    return path.lower().endswith(VIDEOS)


def is_animation(path: str) -> bool:
    """Whether a GIF, PNG or WebP file has several frames. A damaged one is left to the checks of images."""
    try:
        with Image.open(path) as image:
            return image.format in ('GIF', 'PNG', 'WEBP') and image.is_animated
    except (*PILLOW_ERRORS, IndexError, Image.DecompressionBombError):
        return False


class Sampler:
    """Takes the first frame of each `1 / fps` seconds, counted from the first frame of all."""

    def __init__(self, fps: float) -> None:
        self.fps, self.taken = fps, -1

    def takes(self, seconds: float) -> bool:
        interval = math.floor((seconds + ROUNDING) * self.fps)
        if interval <= self.taken:
            return False
        self.taken = interval
        return True


def elapsed(frames: Iterable['VideoFrame'], rate: float, by_dts: bool) -> Iterator[tuple[float, 'VideoFrame']]:
    """Each frame with its seconds since the first. One with no timestamp, or after a restart, follows at `rate`."""
    seconds, start = -1 / rate, None
    for frame in frames:
        stamp = frame.dts if by_dts else frame.pts
        if stamp is None or frame.time_base is None:
            seconds += 1 / rate
        else:
            time = float(stamp * frame.time_base)
            if start is None or time - start < seconds - RESTART:
                start = time - (seconds + 1 / rate)
            seconds = time - start
        yield seconds, frame


def as_displayed(frame: 'VideoFrame', pixel_aspect: float) -> np.ndarray:
    """In BGR, with square pixels, and turned and mirrored as its display matrix says."""
    image = frame.to_ndarray(format='bgr24', width=max(round(frame.width * pixel_aspect), 1))
    if (matrix := frame.side_data.get('DISPLAYMATRIX')) is None:
        return image
    a, b, _, c, d = struct.unpack_from('5i', bytes(matrix))  # a stored (x, y) is shown at (ax + cy, bx + dy)
    if abs(b) > abs(a):
        image, a, d = image.swapaxes(0, 1), c, b
    if a < 0:
        image = image[:, ::-1]
    if d < 0:
        image = image[::-1]
    return image


def _decoded(file: 'InputContainer', stream: 'VideoStream', notes: set[str]) -> Iterator['VideoFrame']:
    """From the first key frame on, since a recording of a live stream may begin between two."""
    stream.codec_context.thread_count = 1  # with more, damage is reported by chance, and PyAV's log can deadlock
    if stream.codec_context.name == 'hevc':  # whose decoder would drop damaged frames unsaid
        stream.codec_context.options = {'flags': '+output_corrupt'}
    has_begun = False
    for packet in file.demux(stream):
        has_begun = has_begun or packet.is_keyframe
        if has_begun:
            yield from packet.decode()
        else:
            notes.add('What comes before the first key frame cannot be decoded, and is skipped')


@contextlib.contextmanager
def _ffmpeg_errors() -> Iterator[list[tuple[int, str, str]]]:
    """Collect what FFmpeg logs. Not for decoding: PyAV's log can deadlock with a decoder's threads."""
    from av import logging

    level, skips_repeats = logging.get_level(), logging.get_skip_repeated()
    logging.set_level(logging.ERROR)
    logging.set_skip_repeated(False)
    try:
        with logging.Capture(local=False) as log:
            yield log
    finally:
        logging.set_level(level)
        logging.set_skip_repeated(skips_repeats)


def _main_stream(path: str) -> tuple[int, int]:
    """The index of the stream to read, and the number of video streams, once the file is seen to be whole."""
    import av

    with _ffmpeg_errors() as log, av.open(path, metadata_errors='replace') as file:
        covers = av.stream.Disposition.attached_pic
        streams = [stream for stream in file.streams.video if stream.codec_context and not stream.disposition & covers]
        if not streams:
            raise InputError(f'{path} cannot be read as a video: it has no video stream of a known codec')
        stream = max(streams, key=lambda stream: stream.width * stream.height)
        if stream.width * stream.height > MAX_PIXELS:
            raise InputError(f'{path} {TOO_LARGE}')
        if problem := container_problem(path, file, stream, log):
            raise InputError(f'{path} {problem}')
        return stream.index, len(streams)


def write_frames(path: str, folder: Path, fps: float) -> str:
    """Write `fps` frames of each second, each named by its number in the video. Returns any notes."""
    import av

    sampler, count = Sampler(fps), 0
    try:
        index, streams = _main_stream(path)
        notes = {'Only the largest of several video streams is read'} if streams > 1 else set()
        with av.open(path, metadata_errors='replace') as file:
            stream = file.streams[index]
            rate, pixel_aspect = float(stream.guessed_rate or USUAL_RATE), float(stream.sample_aspect_ratio or 1)
            by_dts = file.format.name == 'avi'  # which stores no presentation times
            for seconds, frame in elapsed(_decoded(file, stream, notes), rate, by_dts):
                if frame.is_corrupt:
                    raise InputError(f'{path} is truncated or damaged: the frame at {seconds:.1f} seconds is corrupt')
                if sampler.takes(seconds):
                    write_image(folder / f'{folder.stem}_{count:06d}.jpg', as_displayed(frame, pixel_aspect))
                count += 1
    except av.FFmpegError as error:
        what = f'is truncated or damaged after {count:,} frames' if count else 'cannot be read as a video'
        raise InputError(f'{path} {what}: {error.strerror}') from error
    if not count:
        raise InputError(f'{path} cannot be read as a video: no frame can be decoded')
    return '. '.join(sorted(notes))


def write_animation(path: str, folder: Path, fps: float) -> str:
    """As `write_frames`, through Pillow, since FFmpeg reads no animated WebP."""
    sampler, milliseconds = Sampler(fps), 0.0
    with Image.open(path) as image:
        if image.width * image.height > MAX_PIXELS:
            raise InputError(f'{path} {TOO_LARGE}')
        try:
            for number, frame in enumerate(ImageSequence.Iterator(image)):
                pixels = np.array(frame.convert('RGB'))[..., ::-1]  # which also loads a WebP frame's duration
                if sampler.takes(milliseconds / 1000):
                    write_image(folder / f'{folder.stem}_{number:06d}.png', pixels)
                milliseconds += frame.info.get('duration') or ANIMATION_DELAY
        except (*PILLOW_ERRORS, IndexError) as error:
            raise InputError(f'{path} is truncated or damaged: {error}') from error
    return ''
