"""mmdet 3.3.0 cannot predict with SSD: it reads the head's `loss_cls`, which SSD never sets. This makes that None."""

import functools

from mmdet.models.dense_heads import SSDHead

# A plain class attribute would hide the loss that a subclass does set, which torch keeps in `_modules`.
SSDHead.loss_cls = functools.cached_property(lambda head: head._modules.get('loss_cls'))
SSDHead.loss_cls.__set_name__(SSDHead, 'loss_cls')
