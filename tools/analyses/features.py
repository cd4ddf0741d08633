"""A 2-D map of source and target images, by the mean of the backbone's last output."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from mmda_plugins.assess.inference import Predictor
from mmda_plugins.data.pictures import spread
from mmda_plugins.data.walk import build_dataset, images_of

from .subject import Subject, Table

IMAGES = 100  # of each domain, at most


def _features(predictor: Predictor, paths: list[str]) -> np.ndarray:
    """The mean of the backbone's last map."""
    rows = predictor.infer(predictor.packed(paths), features=True)
    return np.array([row['model'].features[-1].cpu().numpy() for row in rows])


def separation(source: np.ndarray, target: np.ndarray) -> dict[str, float]:
    """The distance between the domains' means, in units of their spread; and the percentage of images whose
    nearest neighbour is of their own domain, which is about 50 when two domains of one size are mixed.
    """
    both, domain = np.vstack([source, target]), np.arange(len(source) + len(target)) < len(source)
    distances = np.linalg.norm(both[:, None] - both, axis=2) + np.diag(np.full(len(both), np.inf))
    within = np.sqrt((source.var(0).sum() + target.var(0).sum()) / 2)
    return {
        'distance of means': float(np.linalg.norm(source.mean(0) - target.mean(0)) / within),
        'own-domain neighbours': 100 * (domain[distances.argmin(1)] == domain).mean(),
    }


def analyse(subject: Subject, figure: Figure) -> Table:
    domains = [
        list(images.values()) for images in (subject.source_images(), images_of(build_dataset(subject.test_set)))
    ]
    count, table = min(IMAGES, *map(len, domains)), {}
    panels = figure.subplots(1, len(subject.args.paths) - 1, squeeze=False)[0]
    for axes, (name, network) in zip(panels, subject.networks(), strict=True):
        predictor = subject.predictor(network)
        source, target = (_features(predictor, spread(paths, count)) for paths in domains)
        table[name] = separation(source, target)
        points = TSNE(perplexity=min(30, count), random_state=0).fit_transform(np.vstack([source, target]))
        for label, part in (('source', points[:count]), ('target', points[count:])):
            axes.scatter(*part.T, s=12, label=label)
        axes.set(title=name, xticks=[], yticks=[])
        axes.legend()
    return table
