import os
import struct
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from mmda_plugins.errors import InputError
from mmda_plugins.inputs.video import is_video, write_animation, write_frames

NOISE = np.random.default_rng(0).integers(0, 255, (48, 64, 3), np.uint8)
CORNERS = np.kron(
    np.uint8([[[200, 30, 30], [30, 200, 30]], [[30, 30, 200], [220] * 3]]), np.ones((24, 32, 1), np.uint8)
)
CODECS = dict(
    mp4='libx264', mkv='libx264', webm='libvpx', avi='libx264', ts='libx264', m2ts='libx265', mpg='mpeg2video',
    wmv='wmv2', flv='libx264', ogv='libvpx', mxf='mpeg2video', h264='libx264', mjpeg='mjpeg',
)  # fmt: skip


def film(name, times=None, rate=25, image=None, sound=0, options=None, pix_fmt='yuv420p', **settings):
    """A video with a frame at each of `times`, in frames of `rate`, and `sound` seconds of silence."""
    codec = CODECS[name.rpartition('.')[2]]
    options = options or dict(movflags='faststart') if name.endswith('mp4') else options
    with av.open(name, 'w', options=options) as file:
        tuning = {'g': '10', 'x265-params': 'log-level=none:pools=none', 'deadline': 'realtime'}
        tuning['x264-params'] = 'asm=0:threads=1'  # or else its bytes differ from run to run
        stream = file.add_stream(codec, rate=rate, options=tuning)
        stream.width, stream.height, stream.pix_fmt = 64, 48, 'yuvj420p' if codec == 'mjpeg' else pix_fmt
        for key, value in settings.items():
            setattr(stream.codec_context, key, value)
        audio = file.add_stream('aac', rate=8000, layout='mono') if sound else None
        for index, time in enumerate(range(55) if times is None else times):
            frame = av.VideoFrame.from_ndarray(np.roll(NOISE, index, 1) if image is None else image, 'bgr24')
            frame = frame.reformat(format=stream.pix_fmt, dst_colorspace=settings.get('colorspace'))
            frame.pts, frame.time_base = time, 1 / Fraction(rate)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), np.float32), 'fltp', 'mono')
            silence.sample_rate, silence.pts = 8000, 0
            file.mux(audio.encode(silence) + audio.encode())
    return Path(name)


def taken(path, fps=1.0, write=write_frames):
    """The numbers of the frames that are written."""
    write(os.path.abspath(path), folder := Path(f'frames/{fps}/clip'), fps)
    return [int(file.stem[-6:]) for file in sorted(folder.iterdir())]


def first_frame(path):
    assert taken(path) == [0]
    return cv2.imread('frames/1.0/clip/clip_000000.jpg').astype(int)


def packets(path):
    with av.open(str(path)) as file:
        return [packet.pos for packet in file.demux(video=0) if packet.size]


@pytest.mark.parametrize('extension', CODECS)
def test_each_container_is_read_to_its_end_and_refused_when_cut(extension):
    path = film(f'clip.{extension}')
    assert is_video(str(path)) and taken(path) == [0, 25, 50]
    assert taken(path, 25) == list(range(55))
    content = path.read_bytes()
    cuts = [packets(path)[30] + 301] if extension in ('h264', 'mjpeg') else [len(content) * 2 // 3 + 1]
    if extension in ('mp4', 'mkv', 'webm', 'avi', 'flv', 'mxf'):
        cuts.append(packets(path)[30])  # between two frames, where nothing fails to decode
    for size in cuts:
        path.write_bytes(content[:size])
        with pytest.raises(InputError, match=f'clip.{extension} is truncated'):
            taken(path)


@pytest.mark.parametrize('extension', ['mp4', 'mkv', 'webm', 'avi', 'ts', 'm2ts', 'flv', 'ogv'])
def test_a_hole_in_the_middle_is_refused(extension):
    path = film(f'clip.{extension}')
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 4000] = bytes(4000)
    path.write_bytes(content)
    with pytest.raises(InputError, match=f'clip.{extension} is truncated or damaged'):
        taken(path)


def test_a_hole_in_a_transport_stream_is_refused_wherever_it_lies():
    content = (path := film('clip.ts')).read_bytes()
    for start in range(len(content) // 4, 3 * len(content) // 4, 1000):
        path.write_bytes(content[:start] + bytes(4000) + content[start + 4000 :])
        with pytest.raises(InputError, match='truncated or damaged'):
            taken(path)


@pytest.mark.parametrize(('name', 'options'), [('a.mp4', None), ('a.ts', None), ('a.webm', dict(live='1'))])
def test_frames_go_by_their_timestamps_through_a_late_start_changes_of_rate_and_a_gap(name, options):
    times = [7300 + time for time in (0, 20, 40, 60, 990, 1000, 1500, 2010, 9000, 9900, 10000)]
    assert taken(film(name, times, rate=1000, options=options)) == [0, 5, 7, 8, 10]


def test_timestamps_in_whole_milliseconds_lose_no_frame():
    assert taken(film('a.mkv', range(10), rate=30), 30) == list(range(10))


def test_a_raw_stream_goes_by_its_own_rate():
    assert taken(film('a.h264', range(21), rate=10)) == [0, 10, 20]


def test_transport_streams_may_be_joined_or_begin_between_key_frames():
    content = film('a.ts').read_bytes()
    Path('joined.ts').write_bytes(content * 2)
    assert taken('joined.ts') == [0, 25, 50, 75, 100]
    Path('late.ts').write_bytes(content[: 3 * 188] + content[packets('a.ts')[3] :])
    assert taken('late.ts', 25) == list(range(45))
    assert 'before the first key frame' in write_frames('late.ts', Path('late'), 1)
    assert not write_frames('joined.ts', Path('joined'), 1)


@pytest.mark.parametrize('extension', ['mp4', 'mkv', 'flv', 'ts'])
def test_longer_sound_is_no_truncation(extension):
    assert taken(film(f'a.{extension}', range(30), sound=4)) == [0, 25]


def test_an_edit_list_decides_what_is_shown():
    path = film('a.mp4', range(-5, 50))
    content = bytearray(path.read_bytes())
    struct.pack_into('>I', content, content.index(b'elst') + 12, 1000)  # the edit's length, in milliseconds
    path.write_bytes(content)
    assert taken(path, 25) == list(range(25))


@pytest.mark.parametrize('mirrored', [False, True])
@pytest.mark.parametrize('turns', range(4))
def test_the_display_matrix_is_applied(turns, mirrored):
    matrix = np.linalg.matrix_power([[0, 1], [-1, 0]], turns)  # clockwise, as a phone held upright writes it
    shown = np.rot90(CORNERS, -turns)
    if mirrored:
        matrix, shown = matrix * [-1, 1], shown[:, ::-1]
    path = film('a.mp4', [0], image=CORNERS)
    content = bytearray(path.read_bytes())
    struct.pack_into('>2i4x2i', content, content.index(b'tkhd') + 44, *(matrix.ravel() << 16))
    path.write_bytes(content)
    assert np.abs(first_frame(path) - shown).mean() < 6


@pytest.mark.parametrize(
    'settings',
    [dict(colorspace=1), dict(pix_fmt='yuvj420p'), dict(pix_fmt='yuv420p10le', color_trc=18, color_primaries=9)],
)
def test_colours_follow_the_streams_matrix_range_and_depth(settings):
    frame = first_frame(film('a.mp4', [0], image=CORNERS, **settings))
    assert np.abs(frame - CORNERS)[12::24, 16::32].max() < 7


def test_pixels_are_made_square():
    assert first_frame(film('a.mp4', [0], sample_aspect_ratio=Fraction(3, 2))).shape == (48, 96, 3)


def test_a_second_camera_is_noted_and_sound_alone_is_refused():
    with av.open('two.mkv', 'w') as file:
        streams = [file.add_stream('mpeg4', width=width, height=48) for width in (32, 64)]
        for stream in streams:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(NOISE, 'bgr24')) + stream.encode())
    assert 'several video streams' in write_frames('two.mkv', Path('two'), 1)
    assert cv2.imread('two/two_000000.jpg').shape == (48, 64, 3)
    with pytest.raises(InputError, match='a.mp4 cannot be read as a video: it has no video stream'):
        taken(film('a.mp4', [], sound=1))


def test_a_name_that_is_not_utf_8_is_read():
    assert taken(film('a.mp4', [0]).rename(os.fsdecode(b'caf\xe9.mp4'))) == [0]


@pytest.mark.parametrize('extension', ['gif', 'png', 'webp'])
def test_animations_go_by_their_delays(extension):
    first, *rest = (Image.fromarray(np.roll(NOISE[:16, :16], shift, 1)) for shift in range(5))
    first.save(path := Path(f'a.{extension}'), save_all=True, append_images=rest, duration=[500, 500, 2000, 100, 100])
    assert taken(path, write=write_animation) == [0, 2, 3]
    if extension != 'webp':  # which then does not open, and is refused as an image
        path.write_bytes(path.read_bytes()[:-100])
        with pytest.raises(InputError, match='is truncated or damaged'):
            taken(path, write=write_animation)
