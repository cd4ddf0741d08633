_base_ = './segmentor.py'
custom_imports = dict(imports=['mmda_plugins.runner'])
runner_type = 'AdaptationRunner'
train_cfg = dict(adaptation=dict(method='transda', target='scenes/murky/images',
                                 checkpoint='work_dirs/segmentor/iter_500.pth', steps=400))
