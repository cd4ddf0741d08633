"""Using a stock network after training: its scores on labelled sets, and its predictions on plain images."""

import contextlib
import copy
import io
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from mmengine.config import ConfigDict
from mmengine.dataset import Compose, pseudo_collate
from mmengine.device import get_device
from mmengine.evaluator import Evaluator
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS

from ..data.walk import build_dataset, metainfo_of


def build_network(model: Mapping, weights: Mapping[str, torch.Tensor]) -> Any:
    network = revert_sync_batchnorm(MODELS.build(ConfigDict(copy.deepcopy(model))))
    network.load_state_dict(weights, strict=False)  # callers have checked the fit; a checkpoint may hold more
    return network.to(get_device()).eval()


@torch.no_grad()
def predictions(network: Any, dataset: Any) -> Iterator[Any]:
    for index in range(len(dataset)):
        yield network.test_step(pseudo_collate([dataset[index]]))[0]


@torch.no_grad()
def predict_file(network: Any, pipeline: list[dict], path: str) -> Any:
    return network.test_step(pseudo_collate([Compose(pipeline)(dict(img_path=path, img_id=0))]))[0]


def score(network: Any, dataset: Any, metrics: list[dict]) -> dict[str, float]:
    with contextlib.redirect_stdout(io.StringIO()):  # pycocotools prints as it goes
        dataset, evaluator = build_dataset(copy.deepcopy(dataset)), Evaluator(copy.deepcopy(metrics))
        evaluator.dataset_meta = metainfo_of(dataset)
        for result in predictions(network, dataset):
            evaluator.process([result])
        return {name: float(value) for name, value in evaluator.evaluate(len(dataset)).items()}
