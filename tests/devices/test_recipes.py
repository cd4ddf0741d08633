"""Both default recipes and both papers' methods on the device: some steps in each precision, and a resume."""

import pytest
import torch

from mmda_plugins.engine.configs import load_config
from mmda_plugins.engine.history import logged_series
from mmda_plugins.translate.folders import config_jobs, run_job
from support.tiny import DETECTOR, SEGMENTOR, mmda, train

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ('config', 'method'),
    [(DETECTOR, 'default'), (DETECTOR, 'umt'), (SEGMENTOR, 'default'), (SEGMENTOR, 'transda')],
    ids=['det', 'umt', 'seg', 'transda'],
)
def test_a_recipe_trains_alike_in_both_precisions_and_resumes(config, method, device):
    words = '--method', method, '--steps', 2, '--dry-run', '--set', 'threshold=0.2', 'burn_in=0'
    assert mmda('adapt', config, '--target', 'scenes/murky', '--work-dir', 'out', *words) == 0
    for job in config_jobs(load_config('out/config.py')) if method == 'umt' else ():
        run_job(job, 'colour')

    def trained(work_dir, **options):
        quick = {
            'train_dataloader.batch_size': 2,
            'default_hooks.checkpoint.max_keep_ckpts': -1,
            'custom_hooks.1.images': 1,
            'custom_hooks.1.act': False,
        }
        scale = {'optim_wrapper.loss_scale': dict(init_scale=64.0)}
        return train(
            load_config('out/config.py', dict(quick | scale | options, work_dir=work_dir, log_level='WARNING'))
        )

    whole = trained('float32')
    resumed = trained('resumed', resume=True, load_from='float32/iter_1.pth')
    assert next(resumed.model.parameters()).device.type == device
    tolerance = dict(rtol=0, atol=0) if device == 'cpu' else dict(rtol=0.02, atol=0.01)  # a GPU adds in any order
    torch.testing.assert_close(resumed.model.teacher.state_dict(), whole.model.teacher.state_dict(), **tolerance)
    half = trained('float16', **{'train_cfg.amp': 'float16'})
    assert half.optim_wrapper.loss_scaler and half.optim_wrapper.stepped and half.model.pseudo_counts.any()
    losses = [logged_series(name)['loss'][1] for name in ('float16', 'float32')]
    # Only the first step has the same weights in both: the next one's pseudo-labels and RoIs may already differ.
    assert losses[0][0] == pytest.approx(losses[1][0], rel=0.05) and losses[0] != losses[1]
