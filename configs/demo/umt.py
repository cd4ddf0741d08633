_base_ = './detector.py'
custom_imports = dict(imports=['mmda_plugins.runner'])
runner_type = 'AdaptationRunner'
train_cfg = dict(adaptation=dict(method='umt', target='scenes/murky/images', steps=300,
                                 checkpoint='work_dirs/detector/iter_500.pth',
                                 settings=dict(cyclegan='work_dirs/cyclegan/iter_600.pth')))
