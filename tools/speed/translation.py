"""Translating a folder, against mmagic's generator called image by image with reading and writing in turn."""

import mmcv
import torch

from mmda_plugins.translate.folders import translate_files

from .setting import Setting, Steps, scenes


def translate(setting: Setting) -> Steps:
    from mmda_plugins.translate.cyclegan import CycleGANTranslator

    generator = setting.config(
        'cyclegan/cyclegan_cityscapes2foggy.py', 'cyclegan/cyclegan_cityscapes2foggy.py'
    ).model.generator
    network = setting.build(generator).eval()
    checkpoint = setting.folder / 'generator.pth'
    torch.save(
        dict(
            meta=dict(cfg=f'model = {dict(generator=generator.to_dict())}'),
            state_dict=network.state_dict(prefix='generators.target.'),
        ),
        checkpoint,
    )
    images = {}
    for index, (image, _, _) in enumerate(scenes(16, 1024, 2048, 1) if setting.paper else scenes(4, 192, 256, 1)):
        images[f'{index}.png'] = str(setting.folder / f'{index}.png')
        mmcv.imwrite(image.permute(1, 2, 0).numpy(), images[f'{index}.png'])
    translator = CycleGANTranslator(checkpoint, 'target', setting.device)

    def ours() -> None:
        with torch.autocast(setting.device, enabled=setting.amp):
            list(translate_files(translator, images, list(images), setting.folder / 'ours'))

    @torch.no_grad()
    def peer() -> None:
        for name, path in images.items():
            image = torch.from_numpy(mmcv.imread(path).transpose(2, 0, 1).copy()).to(setting.device)[None] / 127.5 - 1
            with torch.autocast(setting.device, enabled=setting.amp):
                made = ((network(image)[0].float() + 1) * 127.5).round().byte()
            mmcv.imwrite(made.permute(1, 2, 0).cpu().numpy(), str(setting.folder / 'peer' / name))

    return ours, peer
