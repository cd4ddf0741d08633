# The default recipe of either task, with MIC's loss on a third view.
based_on = 'default'
custom_imports = dict(imports=['mic_plugin'])
extra_terms = [dict(type='MaskedConsistency')]
extra_views = dict(masked=[dict(type='StrongColour'), dict(type='MaskBlocks', ratio=0.7)])
