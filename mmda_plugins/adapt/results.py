"""The end of a run: the adapted model, and its comparison with the model before. Only here are scores taken."""

import dataclasses
import json

from ..assess import Comparison, Files, Model, Training, assess, trained_on
from ..data.owned import file_digest
from ..data.walk import kind
from ..engine.checkpoint_hook import last_checkpoint
from ..engine.deadline import ended_early
from ..engine.history import logged_series
from ..engine.safe_load import load_checkpoint
from ..engine.weights import plain_weights
from .choice import reason_to_hand_back
from .export import write_weights
from .work_dir import WEIGHTS, RunFolder


def _training(folder: RunFolder, checkpoint: dict) -> Training:
    readings, inputs = folder.training / 'health.json', folder.plan.inputs
    counts = checkpoint['state_dict'].get('pseudo_counts')
    counted = counts is not None and readings.exists() and folder.record['version']  # see `migrate_run_record`
    done, planned = checkpoint['meta']['iter'], folder.config['train_cfg']['max_iters']
    late = [ended_early(done, planned)] if folder.request.time and done < planned else []
    shares = checkpoint['state_dict'].get('labeller.foundation.shares')
    return Training(
        folder.request.method,
        [*late, *folder.plan.notes],
        folder.changes,
        logged_series(folder.training),
        json.loads(readings.read_bytes()) if readings.exists() else None,
        counts.tolist()[: len(inputs.classes)] if counted else None,
        second_teacher_lost=shares is not None and not shares.any(),
    )


def _guards(folder: RunFolder) -> bool:
    return any(kind(hook) == 'HealthGuard' and hook.get('act', True) for hook in folder.config['custom_hooks'])


def write_results(folder: RunFolder) -> Comparison:
    request, trained = folder.request, str(last_checkpoint(folder.training))
    inputs, checkpoint = folder.plan.inputs, load_checkpoint(trained)
    assert inputs.target
    earlier = trained_on(inputs.checkpoint or {})
    given = map(file_digest, inputs.target_labels.images if inputs.target_labels else ())
    labelled = earlier.union(trained_on(checkpoint), given)  # an earlier release's checkpoint lists none
    path, training = folder.path / WEIGHTS, _training(folder, checkpoint)
    if inputs.checkpoint and _guards(folder):
        own = plain_weights(inputs.checkpoint)
        if reason := reason_to_hand_back(inputs, own, plain_weights(checkpoint)):
            checkpoint, labelled = dict(checkpoint, state_dict=own), earlier
            training = dataclasses.replace(training, handed_back=reason)
    notes = write_weights(checkpoint, folder.config, path, None, request.method, folder.start_digest, labelled)
    print(*notes, f'Wrote {path}, which {request.config} loads. Scoring ...', sep='\n', flush=True)
    before, title = None, 'the adapted model'
    if training.handed_back:
        title = 'your checkpoint'
    elif inputs.checkpoint:
        before = Model('your checkpoint', plain_weights(inputs.checkpoint), earlier)
    elif fallback := checkpoint.get('health', {}).get('fallback'):
        before = Model('the model at the end of the burn-in', plain_weights(dict(state_dict=fallback)), labelled)
    return assess(
        inputs.user_config,
        inputs.classes,
        before,
        Model(title, load_checkpoint(path)['state_dict'], labelled),
        inputs.target,
        folder.path,
        inputs.target_val,
        inputs.validation,
        training,
        folder.plan.report_images,
        files=Files(request.checkpoint or '', str(path), request.config, request.target, trained),
    )
