"""Frames of video files, as images."""

import math
import os
import zlib
from pathlib import Path

import cv2

from ..data.cache import cached
from ..data.derived import derived_folder
from ..data.images import write_image
from ..data.names import printable
from ..data.owned import file_digest
from ..errors import InputError

VIDEOS = ('.mp4', '.m4v', '.mov', '.avi', '.mkv', '.webm', '.mpg', '.mpeg', '.wmv', '.mts', '.flv', '.3gp')
USUAL_RATE = 25  # frames a second, for a file that does not say


def write_frames(video: str, frames: Path, fps: float) -> Path:
    """Write `fps` frames of each second, unless that has been done, and return their folder.

    It lies in a derived folder that is named after the video's content, its name and the rate, so is never stale.
    """
    digest = cached('sha256', [video], lambda _: ['', file_digest(video)])[0][1]
    name = printable(os.path.basename(video))
    derived = derived_folder(frames.absolute() / f'{digest[:12]}{zlib.crc32(name.encode()):08x}-{fps:g}fps')
    folder = derived.path / name
    if derived.complete and folder.is_dir():
        return folder
    with open(video, 'rb') as file, derived.writing('*'):  # OpenCV takes only names that are UTF-8
        capture = cv2.VideoCapture(video if printable(video) == video else f'/dev/fd/{file.fileno()}')
        try:
            if not capture.grab():
                raise InputError(f'{video} cannot be read as a video.')
            rate = capture.get(cv2.CAP_PROP_FPS)
            interval, number, due = (rate if 0 < rate < math.inf else USUAL_RATE) / fps, 0, 0.0
            while True:
                if number >= round(due) and (frame := capture.retrieve()[1]) is not None:
                    write_image(folder / f'{folder.stem}_{number:06d}.jpg', frame)
                    due += interval
                number += 1
                if not capture.grab():
                    break
        finally:
            capture.release()
    return folder
