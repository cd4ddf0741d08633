"""The models and data that an analysis looks at."""

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from mmda_plugins.adapt.export import plain_network
from mmda_plugins.assess import Predictor
from mmda_plugins.data.walk import build_dataset, images_of
from mmda_plugins.engine.configs import load_config
from mmda_plugins.engine.safe_load import load_checkpoint
from mmda_plugins.engine.weights import plain_weights
from mmda_plugins.inputs.classes import class_names
from mmda_plugins.inputs.labelled import validation_set
from mmda_plugins.inputs.user_config import plain, user_config_of

Table = dict[str, dict[str, float]]


class Subject:
    def __init__(self, args: Namespace) -> None:
        self.args = args
        config = plain(load_config(args.paths[0], args.cfg_options))
        model = plain_network(config)
        source = config['train_dataloader']['dataset']
        self._source = source.get('source', source)
        tested = dict(val_dataloader=config['test_dataloader'], val_evaluator=config['test_evaluator'])
        self.user_config = user_config_of(
            dict(config, model=model, train_dataloader=dict(dataset=self._source), **tested), args.paths[0]
        )
        self.classes = class_names(self.user_config)
        labelled = validation_set(self.user_config, self.classes, [], required=True)
        assert labelled
        self.test_set, self.metrics = labelled.dataset, labelled.metrics

    def source_images(self) -> dict[str, str]:
        return images_of(build_dataset(self._source))

    def predictor(self, network: Any) -> Predictor:
        return Predictor(self.user_config, self.classes, dict(model=network))

    def networks(self) -> Iterator[tuple[str, Any]]:
        for path in self.args.paths[1:]:
            yield (
                '/'.join(path.split('/')[-2:]),
                self.user_config.build_network(plain_weights(load_checkpoint(path)), path),
            )


def draw_bars(axes: Any, table: Table, unit: str) -> None:
    columns = list(next(iter(table.values())))
    width = 0.8 / len(table)
    for index, (name, row) in enumerate(table.items()):
        axes.bar([column + index * width for column in range(len(columns))], row.values(), width, label=name)
    axes.set_xticks([column + 0.4 - width / 2 for column in range(len(columns))], columns, rotation=20, ha='right')
    axes.set_ylabel(unit)
    axes.legend(fontsize=8)
