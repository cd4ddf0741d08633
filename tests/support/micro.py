"""The smallest networks and images that we have, for tests of whole commands: those of the stored formats."""

import tarfile
from pathlib import Path

ARCHIVE = Path(__file__).parents[1] / 'formats' / 'format1.tar.xz'


def unpack(folder, *names):
    """Put det.py, seg.py, seg.pth, scenes/ or any other part of the archive into `folder`; by default all."""
    with tarfile.open(ARCHIVE) as archive:
        wanted = [member for member in archive if not names or member.name.removeprefix('./').startswith(names)]
        archive.extractall(folder, wanted)
