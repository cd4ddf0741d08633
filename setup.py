"""Install mmda_plugins, its configs and the `mmda` command.

torch, mmcv and numpy are left out on purpose: mmcv is compiled against one torch, so an existing OpenMMLab
environment must keep the ones it has. `mmda doctor` says what is missing.
"""

import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
# mmengine needs OpenCV, which from 4.12 would bring numpy 2 with it. Later openmim downgrades setuptools and rich.
# Both need pkg_resources, while the onedl forks, which take no extra, need a newer setuptools.
TOOLBOX = ['mmengine>=0.10.4,<1', 'opencv-python<4.12', 'openmim<0.3.8', 'pycocotools', 'setuptools<80']
TIMM = 'timm>=1.0.32'  # takes any torch and torchvision, so those installed stay

setup(
    name='mmda-plugins',
    version=re.findall(r"__version__ = '(.+)'", (HERE / 'mmda_plugins' / '__init__.py').read_text())[0],
    description='Unsupervised domain adaptation for mmdetection and mmsegmentation',
    long_description=(HERE / 'README.md').read_text(encoding='utf-8'),
    long_description_content_type='text/markdown',
    license='Apache-2.0',
    python_requires='>=3.10',
    packages=[*find_packages(include=['mmda_plugins*']), 'mmda_plugins.configs'],
    package_dir={'mmda_plugins.configs': 'configs'},
    package_data={
        'mmda_plugins.configs': ['**/*.py', '**/*.md'],
        'mmda_plugins.assess': ['page/*'],
    },
    entry_points={'console_scripts': ['mmda = mmda_plugins.cli:main']},
    install_requires=[
        'av>=17',
        'filelock',
        'huggingface_hub',
        'jinja2>=3',
        'packaging',
        'pillow>=9.1',
        'pyvips[binary]>=3',
        'rich',
        'safetensors',
        'tifffile>=2024.8.30',
    ],
    extras_require={
        'det': [*TOOLBOX, 'mmdet>=3.3,<3.4', 'scipy', TIMM],
        'seg': [*TOOLBOX, 'mmsegmentation>=1.2.2,<1.3', 'ftfy', 'regex', TIMM],
        'cyclegan': [
            *TOOLBOX,
            'mmagic==1.2.0',
            'numpy<2',
            'opencv-python-headless<4.12',
            'opencv-contrib-python<4.12',
            'diffusers<0.29',
            'huggingface_hub<0.26',
            'transformers<4.47',
            'albumentations<1.4',
        ],
    },
)
