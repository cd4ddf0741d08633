"""Whether a video file is whole, judged without decoding it.

FFmpeg takes the end of a cut file for the end of its video, so each container is asked what it should have held.
"""

import os
import re
import struct
import uuid
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from av.container import InputContainer
    from av.video import VideoStream

WINDOW = 1 << 16  # bytes read at an end of a file; the largest Ogg page fits
TS_STRIDES, TS_PACKET, TS_SYNC = (188, 192, 204), 188, b'G'
ASF_FILE_PROPERTIES = uuid.UUID('8CABDCA1-A947-11CF-8EE4-00C00C205365').bytes_le
# These demuxers log the damage that they skip. Others log errors for sound files too.
LOG_THEIR_DAMAGE = ('matroska,webm', 'ogg')
CUT_SHORT = 'is truncated: it ends before its last frame'


def _head(path: str) -> bytes:
    with open(path, 'rb') as file:
        return file.read(WINDOW)


def _tail(path: str) -> bytes:
    with open(path, 'rb') as file:
        file.seek(max(os.path.getsize(path) - WINDOW, 0))
        return file.read()


def _sync_bytes(path: str) -> slice | None:
    """Where the packets of an MPEG-TS file should start, going by its first ones."""
    head = _head(path)
    for stride in TS_STRIDES:
        if found := re.search(rb'G(?:.{%d}G){7}' % (stride - 1), head, re.DOTALL):
            return slice(found.start(), None, stride)
    return None


def is_transport_stream(path: str) -> bool:
    """Whether the file starts with MPEG-TS packets. TypeScript has the same extensions."""
    return _sync_bytes(path) is not None


def _has_lost_packets(path: str) -> bool:
    """FFmpeg passes over them, and a decoder may hide the frames that they held. Padding at the end is no loss."""
    is_whole = np.memmap(path, np.uint8, 'r')[_sync_bytes(path) or slice(0)] == TS_SYNC[0]
    return bool((is_whole[1:] & ~is_whole[:-1]).any())


def _is_cut(path: str, container: str, stream: 'VideoStream') -> bool:
    """Whether the file ends before its own structure does."""
    size = os.path.getsize(path)
    if container.startswith('mov,'):
        return any(entry.pos + entry.size > size for entry in stream.index_entries)
    if container == 'mpegts':
        tail = _tail(path)
        lengths = [  # that the last packet can have, going by the sync bytes of the last four
            length
            for stride in TS_STRIDES
            for length in range(1, TS_PACKET + 1)
            if tail[-length::-stride][:4] == TS_SYNC * 4
        ]
        return bool(lengths) and TS_PACKET not in lengths
    if container == 'ogg':
        last_page = _tail(path).rpartition(b'OggS\0')[2]
        return not last_page or not last_page[0] & 4  # the flag for the end of a stream
    if container == 'asf' and (properties := _head(path).partition(ASF_FILE_PROPERTIES)[2]):
        stated_size, flags = struct.unpack_from('<24xQ40xI', properties)
        return size < stated_size and not flags & 1  # a broadcast states no size
    return False


def _stated_seconds(file: 'InputContainer', stream: 'VideoStream') -> float:
    """The length in the header, for the containers whose only sign of a cut it is."""
    if file.format.name == 'avi' and file.duration and stream.frames < 1 << 30:  # the count of an AVI sent to a pipe
        return float(stream.frames * stream.time_base)
    if file.format.name in ('flv', 'mxf'):
        return (file.duration or 0) / 1e6
    return 0


def container_problem(path: str, file: 'InputContainer', stream: 'VideoStream', log: list[tuple[int, str, str]]) -> str:
    """What is wrong with a file that has just been opened, or nothing. `log` collects FFmpeg's errors meanwhile."""
    container = file.format.name
    if _is_cut(path, container, stream):
        return CUT_SHORT
    if container == 'mpegts' and _has_lost_packets(path):
        return 'is truncated or damaged: some of its packets are missing'
    end, times = 0.0, []
    for packet in file.demux():  # of every stream, as the sound may last longer than the pictures
        is_video = packet.stream.index == stream.index
        # Where transport streams were joined, sound packets are marked too, so there the decoder is the judge.
        if is_video and packet.is_corrupt and container != 'mpegts':
            return 'is truncated or damaged: a frame is incomplete'
        if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
            end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
            if is_video:
                times.append(float(stamp * packet.time_base))
    errors = [message.strip() for _, name, message in log if name == container]
    if errors and container in LOG_THEIR_DAMAGE:
        return f'is truncated or damaged: {errors[0]}'
    longest_frame = max((after - before for before, after in pairwise(sorted(times))), default=0)
    if (stated := _stated_seconds(file, stream)) > end + max(2 * longest_frame, 0.5):  # headers round
        return f'is truncated or damaged: it holds {end:.1f} of its {stated:.1f} seconds'
    return ''
