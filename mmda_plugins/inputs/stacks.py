"""The pages of a TIFF stack, each as a TIFF of its own.

A page's bytes are copied without being decoded, so the config's loader reads it as it would a file of that one page.
tifffile's own writer would need a codec for each compression, LZW included, even to copy them.
"""

import struct
from pathlib import Path

from tifffile import DATATYPE, TiffFile, TiffPage

from ..data.atomic import write_atomic
from ..data.image_info import TOO_LARGE, error_text
from ..data.images import MAX_PIXELS
from ..errors import InputError

PREVIEWS = ('thumbnail', 'label', 'macro', 'overview')  # what OME and slide scanners call a series of that kind
PIXEL_TAGS = (  # those that say how to turn a page's bytes into pixels
    *('ImageWidth', 'ImageLength', 'Orientation', 'RowsPerStrip', 'TileWidth', 'TileLength', 'PlanarConfiguration'),
    *('BitsPerSample', 'SamplesPerPixel', 'SampleFormat', 'ExtraSamples', 'PhotometricInterpretation', 'ColorMap'),
    *('Compression', 'Predictor', 'FillOrder', 'T4Options', 'T6Options', 'JPEGTables'),
    *('YCbCrCoefficients', 'YCbCrSubSampling', 'YCbCrPositioning', 'ReferenceBlackWhite'),
)
STRIP_TAGS, TILE_TAGS = (273, 279), (324, 325)  # the codes for their offsets and for their sizes
TIFF_ERRORS = (ValueError, KeyError, IndexError, RuntimeError, struct.error)


def _is_cut(tiff: TiffFile) -> bool:
    """Whether the last page that can be read points to another. tifffile only logs that."""
    form, file = tiff.tiff, tiff.filehandle
    file.seek(tiff.pages[-1].offset)
    (tags,) = struct.unpack(form.tagnoformat, file.read(form.tagnosize))
    file.seek(tags * form.tagsize, 1)
    return any(file.read(form.offsetsize))


def _pages(tiff: TiffFile) -> list[tuple[TiffPage, int]]:
    """The pages without thumbnails, pyramid levels and transparency masks, each with an offset to add to its own.

    That is not 0 where one page describes all planes, as in ImageJ's stacks of over 4 GB.
    """
    pages = [page.aspage() for page in tiff.pages]
    if len(pages) == 1 and (tiff.is_imagej or tiff.is_stk or tiff.is_shaped) and pages[0].is_contiguous:
        planes = (tiff.imagej_metadata or {}).get('images') or tiff.series[0].size // pages[0].size
        return [(pages[0], plane * pages[0].nbytes) for plane in range(planes)]
    copies = {page.offset for page in pages if page.is_reduced or page.is_mask}
    if len({page.shape for page in pages}) > 1:  # not every writer flags them
        for series in tiff.series:
            levels = [level for level in series.levels[1:] if level.keyframe.is_tiled]
            for level in series.levels if series.name.lower() in PREVIEWS else levels:
                copies.update(page.offset for page in level if page is not None)
    return [(page, 0) for page in pages if page.offset not in copies] or [(pages[0], 0)]


def stack_channels(path: str) -> int:
    """The channels of all pages together; 0 if the first page is the only image, or the file is left to the loader."""
    try:
        with TiffFile(path) as tiff:
            pages = _pages(tiff)
            if len(pages) > 1 or pages[0][0].index or _is_cut(tiff):
                return sum(page.samplesperpixel for page, _ in pages)
    except (OSError, *TIFF_ERRORS):
        pass
    return 0


def _read(tiff: TiffFile, start: int, size: int) -> bytes:
    tiff.filehandle.seek(start)
    if len(content := tiff.filehandle.read(size)) < size:
        raise ValueError('a page is incomplete')
    return content


def _page_file(tiff: TiffFile, page: TiffPage, offset: int) -> bytes:
    """A TIFF of one page: the header, its strips or tiles, the tags' longer values, and the table of tags."""
    order, content, starts = tiff.byteorder, bytearray(8), []
    for start, size in zip(page.dataoffsets, page.databytecounts, strict=True):
        starts.append(len(content))
        content += _read(tiff, start + offset, size) + bytes(size % 2)  # offsets must be even
    tags = {
        tag.code: (tag.dtype, tag.count, _read(tiff, tag.valueoffset, tag.valuebytecount))
        for tag in page.tags
        if tag.name in PIXEL_TAGS
    }
    for code, numbers in zip(TILE_TAGS if page.is_tiled else STRIP_TAGS, (starts, page.databytecounts), strict=True):
        tags[code] = DATATYPE.LONG, len(numbers), struct.pack(f'{order}{len(numbers)}I', *numbers)
    table = struct.pack(f'{order}H', len(tags))
    for code, (datatype, count, value) in sorted(tags.items()):
        if len(value) > 4:
            table += struct.pack(f'{order}HHII', code, datatype, count, len(content))
            content += value + bytes(len(value) % 2)
        else:
            table += struct.pack(f'{order}HHI4s', code, datatype, count, value)
    struct.pack_into(f'{order}2sHI', content, 0, b'II' if order == '<' else b'MM', 42, len(content))
    return bytes(content + table + bytes(4))


def write_pages(path: str, folder: Path) -> str:
    """Write each page, named by its number in the stack. Returns a note, or nothing."""
    try:
        with TiffFile(path) as tiff:
            pages = _pages(tiff)
            if _is_cut(tiff):
                raise ValueError('its last pages are missing')
            for number, (page, offset) in enumerate(pages):
                if page.imagewidth * page.imagelength > MAX_PIXELS:
                    raise InputError(f'{path} {TOO_LARGE}')
                write_atomic(folder / f'{folder.stem}_{number:06d}.tif', _page_file(tiff, page, offset))
            if len(pages) < len(tiff.pages):
                return 'Thumbnails and pyramid levels are left out'
            if len(pages) > 1 and 'C' in tiff.series[0].axes:
                return 'Each channel is a page, and so a grey image of its own'
    except InputError:
        raise
    except TIFF_ERRORS as error:
        raise InputError(
            f'{path} is truncated or damaged, or its pages cannot be copied ({error_text(error)})'
        ) from error
    return ''
