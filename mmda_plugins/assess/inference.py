"""Running the user's network on image files."""

from mmengine.dataset import Compose
from mmengine.model import BaseModel

from ..formats.predictions import Prediction
from ..inputs.user_config import UserConfig

SCORE_THR = 0.3  # the score from which a box counts as found, as in mmdet's demos


class Predictor:
    """Predicts on image files, as the config tests.

    Args:
        side: the longer side that predictions are given at, at most. By default, the image's own.
    """

    def __init__(
        self, user_config: UserConfig, classes: int, side: int | None = None, score_thr: float = SCORE_THR
    ) -> None:
        self.pipeline, self.task = Compose(user_config.inference_pipeline()), user_config.task
        self.classes, self.side, self.score_thr = classes, side, score_thr

    def __call__(self, path: str, *networks: BaseModel) -> list[Prediction]:
        data = self.pipeline(dict(img_path=path, img_id=0))
        results = (self.task.infer(network, data, self.classes, self.side) for network in networks)
        return [self.task.prediction(result, self.classes, self.score_thr) for result in results]
