"""Write format2.tar.xz: what users stored with the code of commit 3a8e928. Its inputs are those of format1.tar.xz.

git archive 3a8e928 | tar -x -C OLD
PYTHONPATH=OLD:OLD/tools python tests/formats/make_format2.py
"""

import os
import shutil
import tarfile
from pathlib import Path

import timm
import torch
from make_format1 import ARCHIVE, anonymous, mmda
from safetensors.torch import save_file

ROOT = Path('/tmp/format2')
INPUTS = ('det.py', 'seg.py', 'seg.pth', 'stage0.py', 'stage1.py', 'scenes')

if __name__ == '__main__':
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(ROOT, [member for member in archive if member.name[2:].startswith(INPUTS)])
    os.chdir(ROOT)
    torch.manual_seed(0)
    save_file(timm.create_model('test_vit').state_dict(), 'vit.safetensors')
    adapt = 'adapt {} --target scenes/murky/images --steps 6 --work-dir {}'.format
    mmda(adapt('det.py', 'unfinished_det') + ' --dry-run')
    with open('unfinished_det/config.py', 'a') as config:  # which only a run of over 1,000 steps was planned with
        config.write("custom_hooks.append(dict(type='EarlyFinish', interval=100))\n")
    mmda(adapt('det.py', 'unfinished_det') + ' --resume', stop_after='iter_3.pth')
    settings = ' --set foundation=test_vit foundation_weights=vit.safetensors'
    mmda(adapt('seg.py --checkpoint seg.pth', 'unfinished_seg') + settings + ' layout=3', stop_after='iter_3.pth')
    mmda(adapt('seg.py --checkpoint seg.pth', 'finished_seg') + ' --no-source')
    mmda('rounds stage0.py stage1.py --work-dir rounds', stop_after='stage1/iter_1.pth')
    mmda('translate --source scenes/clear/images --target scenes/murky/images --out translated')
    mmda('pick seg.py seg.pth --target scenes/murky/images --count 2 --out picked')
    with tarfile.open(ARCHIVE.with_name('format2.tar.xz'), 'w:xz') as archive:
        for name in sorted(set(os.listdir()) - {*INPUTS, 'vit.safetensors'}):
            archive.add(name, filter=anonymous)
    shutil.rmtree(ROOT)
