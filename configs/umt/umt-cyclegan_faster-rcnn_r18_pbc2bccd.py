# Full UMT on CycleGAN's translations. First: mim train mmagic configs/cyclegan/cyclegan-small_pbc2bccd.py
_base_ = './umt_faster-rcnn_r18_pbc2bccd.py'

translation = dict(method='cyclegan', checkpoint='work_dirs/cyclegan-small_pbc2bccd/iter_2000.pth')
train_dataloader = dict(dataset=dict(
    source_like='work_dirs/translated/pbc2bccd-cyclegan/source_like',
    target_like='work_dirs/translated/pbc2bccd-cyclegan/target_like'))
