"""Measure the memory that the second teacher adds to a process, at 150 classes and on images of 2048x1024.

    python tools/benchmark_foundation.py [--examples 512] [--steps 10] [--images 4]

The labelled examples are not cropped, which is the worst case. The segmentor is tiny, and the images are generated.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch

from mmda_plugins import config_root
from mmda_plugins.data.images import write_image
from mmda_plugins.data.terminal import quiet
from mmda_plugins.engine.configs import load_config
from mmda_plugins.engine.launch import build_runner
from mmda_plugins.engine.probe import probe_views, watching

CLASSES, SIZE = 150, (2048, 1024)


def write_images(folder: Path, count: int) -> None:
    random = np.random.default_rng(0)
    for index in range(count):
        labels = cv2.resize(random.integers(0, CLASSES, (16, 32), np.uint8), SIZE, interpolation=cv2.INTER_NEAREST)
        write_image(folder / 'labels' / f'{index}.png', labels)
        write_image(folder / 'images' / f'{index}.jpg', cv2.applyColorMap(labels, cv2.COLORMAP_JET))


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument('--examples', type=int, default=512, help='that the head is fitted on')
    parser.add_argument('--steps', type=int, default=10, help='of the fit')
    parser.add_argument('--images', type=int, default=4, help='of the target')
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_images(Path(folder), args.images)
        config = load_config(config_root() / 'demo' / 'segmentor.py')
        config.model.decode_head.num_classes = CLASSES
        labeller = dict(refiners=[dict(type='FoundationProbe', examples=args.examples, steps=args.steps)])
        config.model = dict(type='MomentumSegmentor', segmentor=config.model, self_training={}, labeller=labeller)
        source = dict(config.scenes, data_root=folder, pipeline=[config.load, config.labels, config.pack])
        source.update(metainfo=dict(classes=[f'class {label}' for label in range(CLASSES)]))
        target = dict(type='ImageFolder', root=f'{folder}/images', pipeline=[config.load, dict(type='SegViews')])
        config.train_dataloader.dataset = dict(type='DomainStreams', source=source, target=target)
        config.update(val_cfg=None, val_dataloader=None, val_evaluator=None, custom_hooks=[dict(type='MeanTeacher')])
        config.train_cfg = dict(type='AdaptationLoop', max_iters=args.images)
        with quiet():
            runner = build_runner(config, f'{folder}/run')
            weak = next(probe_views(runner, 1))
        model, before = runner.model, peak_megabytes()
        probe, prediction = model.labeller.foundation, torch.zeros(1, CLASSES, SIZE[1] // 4, SIZE[0] // 4)

        def refine() -> None:
            probe.shares.fill_(0.5)  # so that it has a say
            probe(prediction.to(weak.images.device), weak)

        stages = dict(
            fit=lambda: model.prepare(runner), comparison=lambda: probe._compare_teachers(model), target=refine
        )
        for name, stage in stages.items():
            began = time.process_time()
            with quiet(), watching(model):
                stage()
            print(
                f'{name:12}{time.process_time() - began:6.0f} s{peak_megabytes() - before:8,.0f} MB added', flush=True
            )
        stored = [path.stat().st_size for path in Path(folder).rglob('*.npz')]
        print(f'{len(stored)} predictions of {np.mean(stored) / 1e6:.2f} MB each are on the disk')


if __name__ == '__main__':
    main()
