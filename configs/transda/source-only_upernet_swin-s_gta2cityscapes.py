_base_ = ['../_base_/schedules/transda_10k.py', '../_base_/models/upernet_swin-s.py',
          '../_base_/datasets/gta2cityscapes.py']
