"""Comparing the model before and after, once training is over. Only here are target labels read."""

import json
import math
import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from mmengine.config import Config

from ..data.atomic import write_atomic
from ..data.images import list_images, read_image, write_image
from ..data.pictures import fit, sheet, spread
from ..engine.inference import inference_pipeline
from ..engine.safe_load import load_checkpoint
from ..engine.weights import stock_weights
from .request import Plan, Request
from .scoring import build_network, predict_file, score

TITLES = dict(validation="The config's validation set", target='Labelled target images')
PICTURES, SIDE = 6, 420


@dataclass
class Outcome:
    before: str = ''  # what 'before' means in this run; empty if there is no such model
    metrics: dict[str, str] = field(default_factory=dict)  # the metric's name, by scored set
    scores: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)  # [set][before or after][class]
    names: list[str] = field(default_factory=list)  # of the pictured images
    pictures: dict[str, list[np.ndarray]] = field(default_factory=dict)
    trust: float = 1.0  # what the health guard left of the pseudo-labels' weight

    def summary(self) -> list[str]:
        lines = []
        for part, scores in self.scores.items():
            after = next(iter(scores['after'].values()))
            line = f'{TITLES[part]}: {self.metrics[part]} {after:.1f}'
            if 'before' in scores:
                before = next(iter(scores['before'].values()))
                verdict = 'a gain' if after > before else 'A LOSS' if after < before else 'no change'
                line += f', from {before:.1f} for {self.before}: {verdict} ({after - before:+.1f})'
            lines.append(f'{line}.')
        if self.trust < 1:
            rest = f'pseudo-labels at {self.trust:.0%} of their weight' if self.trust else 'labelled images alone'
            lines.append(f'After a health alarm, the run went back to the end of the burn-in, and on with {rest}.')
        return lines


def assess(plan: Plan, request: Request, checkpoint: dict, folder: Path) -> Outcome:
    """Score and picture both models, and save scores.json and before_after.jpg."""
    outcome, models = Outcome(), {}
    if (health := checkpoint.get('health')) and health['readings']:
        outcome.trust = health['readings'][-1]['trust']
    if request.checkpoint:
        outcome.before, models['before'] = 'your checkpoint', stock_weights(load_checkpoint(request.checkpoint))
    elif health and health['fallback']:
        outcome.before, models['before'] = 'the model at the end of the burn-in', health['fallback']
    models['after'] = load_checkpoint(folder / 'adapted.pth')['state_dict']
    pipeline = inference_pipeline(Config(plan.stock))
    outcome.names = spread(list_images(request.target), PICTURES)
    for when, weights in models.items():
        network = build_network(plan.stock['model'], weights)
        for part, (dataset, metrics) in plan.scoring.items():
            outcome.metrics[part], scores = plan.task.class_scores(score(network, dataset, metrics), plan.classes)
            outcome.scores.setdefault(part, {})[when] = scores
        for name in outcome.names:
            path = os.path.join(request.target, name)
            image = read_image(path)
            outcome.pictures.setdefault(when, []).append(
                plan.task.draw(
                    fit(image, SIDE), predict_file(network, pipeline, path), SIDE / max(image.shape[:2]), plan.classes
                )
            )
    write_image(folder / 'before_after.jpg', sheet(outcome.pictures, side=300))
    rounded = {
        part: {
            when: {name: round(value, 2) if math.isfinite(value) else None for name, value in scores.items()}
            for when, scores in both.items()
        }
        for part, both in outcome.scores.items()
    }
    write_atomic(
        folder / 'scores.json',
        json.dumps(dict(before=outcome.before, metrics=outcome.metrics, scores=rounded), indent=1),
    )
    return outcome
