"""What a user would run without this package. Each is a program of its own, so that its start is timed too.

python tools/speed/peers.py boxes|masks|sahi CONFIG CHECKPOINT IMAGES OUT [TILE]
"""

import json
import sys
from pathlib import Path

from mmengine.config import Config


def boxes(config: Config, checkpoint: str, paths: list[Path], out: Path) -> None:
    from mmdet.apis import inference_detector, init_detector

    model, rows = init_detector(config, checkpoint, device='cpu'), []
    for path in paths:
        found = inference_detector(model, str(path)).pred_instances
        rows.append({key: value.tolist() for key, value in found[found.scores >= 0.3].items()})
    (out / 'boxes.json').write_text(json.dumps(rows))


def masks(config: Config, checkpoint: str, paths: list[Path], out: Path) -> None:
    import cv2
    from mmseg.apis import inference_model, init_model

    model = init_model(config, checkpoint, device='cpu')
    for path in paths:
        cv2.imwrite(
            str(out / f'{path.stem}.png'), inference_model(model, str(path)).pred_sem_seg.data[0].byte().numpy()
        )


def sahi(config: Config, checkpoint: str, paths: list[Path], out: Path, tile: str) -> None:
    """With its defaults, but without its extra pass over the whole image. Image ids count from 0."""
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    config.dump(file := str(out / 'config.py'))
    model = AutoDetectionModel.from_pretrained(
        'mmdet', model_path=checkpoint, config_path=file, confidence_threshold=0.05, device='cpu'
    )
    sizes, rows = dict(slice_height=int(tile), slice_width=int(tile)), []
    for number, path in enumerate(paths):
        result = get_sliced_prediction(str(path), model, **sizes, perform_standard_pred=False, verbose=0)
        rows += result.to_coco_predictions(number)
    (out / 'boxes.json').write_text(json.dumps(rows, default=float))


if __name__ == '__main__':
    name, config_path, checkpoint, images, out, *more = sys.argv[1:]
    Path(out).mkdir(parents=True, exist_ok=True)
    globals()[name](Config.fromfile(config_path), checkpoint, sorted(Path(images).iterdir()), Path(out), *more)
