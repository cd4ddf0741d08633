_base_ = './runtime.py'
default_scope = 'mmdet'
custom_imports = dict(imports=['mmda_plugins.det'])
visualizer = dict(type='DetLocalVisualizer', name='visualizer', vis_backends=[dict(type='LocalVisBackend')])
default_hooks = dict(visualization=dict(type='DetVisualizationHook'))
val_cfg = dict(type='ValLoop')
test_cfg = dict(type='TestLoop')
