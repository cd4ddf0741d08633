"""Unsupervised domain adaptation for OpenMMLab.

Import `mmda_plugins.det` or `mmda_plugins.seg` to register the parts. This module imports no toolbox, so that
`mmda doctor` runs in a broken environment.
"""

from pathlib import Path

__version__ = '0.2.0'


def config_root() -> Path:
    """The folder of the configs that come with the package, installed or in a checkout."""
    here = Path(__file__).parent
    return here / 'configs' if (here / 'configs').is_dir() else here.parent / 'configs'
