"""UMT's section 3.3: a model that scores better on source-like translations than on the target is biased."""

import tempfile
from pathlib import Path

from matplotlib.figure import Figure

from mmda_plugins.assess.scoring import evaluate
from mmda_plugins.data.names import distinct
from mmda_plugins.data.streams import redirect
from mmda_plugins.data.walk import build_dataset, images_of
from mmda_plugins.translate.folders import Job, run_job

from .subject import Subject, Table, draw_bars


def analyse(subject: Subject, figure: Figure) -> Table:
    table, args = {}, subject.args
    with tempfile.TemporaryDirectory() as folder:
        real, translated = (build_dataset(subject.test_set) for _ in range(2))
        job = Job('source', images_of(real), subject.source_images(), Path(folder, 'source_like'))
        run_job(job, 'cyclegan' if args.translator else args.method, args.translator)
        redirect(translated, str(job.folder), 'img_path')
        for name, network in subject.networks():
            for images, dataset in (('target', real), ('source-like', translated)):
                evaluation = evaluate(subject.predictor(network), dataset, subject.metrics)['model']
                metric, reading = next(iter(evaluation.readings.items()))
                by_class = zip(distinct(subject.classes, ['all']), reading.classes, strict=False)
                table[f'{name} on {images}'] = {'all': reading.value, **dict(by_class)}
    draw_bars(figure.subplots(), table, metric)
    return table
