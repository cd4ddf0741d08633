_base_ = './runtime.py'
default_scope = 'mmseg'
custom_imports = dict(imports=['mmda_plugins.seg'])
visualizer = dict(type='SegLocalVisualizer', name='visualizer', vis_backends=[dict(type='LocalVisBackend')])
default_hooks = dict(visualization=dict(type='SegVisualizationHook'))
val_cfg = dict(type='ValLoop')
test_cfg = dict(type='TestLoop')
