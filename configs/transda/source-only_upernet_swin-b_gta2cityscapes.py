_base_ = ['../_base_/schedules/transda_10k.py', '../_base_/models/upernet_swin-b.py',
          '../_base_/datasets/gta2cityscapes.py']
