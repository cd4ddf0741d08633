"""Checkpoints at URLs, from a server that each test starts on this machine."""

import base64
import os
import pickle
import shutil
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
import torch
from mmengine.logging import HistoryBuffer

from mmda_plugins.data.owned import file_digest
from mmda_plugins.engine.safe_load import load_checkpoint
from mmda_plugins.errors import InputError, without_credentials
from support.tiny import det_config, mmda, runner_for

LOGIN = 'me:hunter2'


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        expected = f'Basic {base64.b64encode(LOGIN.encode()).decode()}'
        if self.path.startswith('/private') and self.headers['Authorization'] != expected:
            self.send_error(401)
        elif self.path == '/cut.pth':
            self.wfile.write(b'HTTP/1.0 200 OK\r\nContent-Length: 99\r\n\r\nshort')
        else:
            super().do_GET()

    def log_message(self, *args):
        pass


class MakesMarker:
    def __reduce__(self):
        return os.mkdir, ('marker',)


@pytest.fixture
def host(monkeypatch):
    monkeypatch.setenv('TORCH_HOME', 'torch')
    monkeypatch.setenv('no_proxy', '127.0.0.1')
    with HTTPServer(('127.0.0.1', 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f'127.0.0.1:{server.server_port}'
        server.shutdown()


def publish(path, value):
    Path(path).parent.mkdir(exist_ok=True)
    torch.save(dict(state_dict=dict(x=torch.tensor(value)), meta=dict(log=HistoryBuffer())), path)
    os.utime(path, (value, value))


def value_at(url):
    return load_checkpoint(url)['state_dict']['x']


def test_each_url_gives_its_own_present_model_or_else_its_last(host):
    publish('v1/model-20240101.pth', 1)
    publish('v2/model-20240101.pth', 2)
    shutil.copytree('v1', 'torch/hub/checkpoints')  # as torch.hub would have left it
    first, second = (f'http://{host}/{version}/model-20240101.pth' for version in ('v1', 'v2'))
    assert (value_at(first), value_at(second)) == (1, 2)
    publish('v1/model-20240101.pth', 3)
    assert value_at(first) == 3
    shutil.rmtree('v1')
    assert value_at(first) == 3
    with pytest.raises(InputError, match='cut short'):
        value_at(f'http://{host}/cut.pth')


def test_a_zoo_file_in_torchs_cache_needs_no_download(host):
    publish('zoo/r18.pth', 4)
    name = f'r18-{file_digest("zoo/r18.pth")[:8]}.pth'
    os.renames('zoo/r18.pth', f'torch/hub/checkpoints/{name}')
    assert value_at(f'http://{host}/{name}') == 4


@pytest.mark.skipif(torch.__version__ < '2.6', reason='older torch cannot refuse a checkpoint')
def test_a_download_that_would_run_code_is_refused_by_a_plain_runner_too(host):
    torch.save(dict(state_dict={}, meta=MakesMarker()), 'crafted.pth')
    with pytest.raises(InputError, match='crafted.pth is refused'):
        load_checkpoint(f'http://{host}/crafted.pth')
    with pytest.raises(pickle.UnpicklingError):
        runner_for(det_config(options=dict(load_from=f'http://{host}/crafted.pth'))).load_or_resume()
    assert not Path('marker').exists()


def test_a_password_is_sent_and_never_shown(host, capsys):
    stock = det_config()
    Path('private').mkdir()
    meta = dict(cfg=f"default_scope = 'mmdet'\nmodel = {stock.model.detector.to_dict()}")
    torch.save(dict(state_dict={}, meta=meta), 'private/a.pth')
    assert mmda('export', f'http://{LOGIN}@{host}/private/a.pth?key=hunter2') == 0 and Path('a_stock.pth').exists()
    assert mmda('export', f'http://me:hunter22@{host}/private/a.pth', 'b.pth') == 1
    with pytest.raises(SystemExit):
        mmda('doctor', f'http://{LOGIN}@{host}/')
    printed = ''.join(capsys.readouterr())
    assert '401' in printed and printed.count(host) == 2 and 'hunter2' not in printed


@pytest.mark.parametrize('url', ['s3://key@h/a', 's3://me:p@ss/w?rd@h/a', 's3://h/a?sig=1&x=2', 's3://h/a'])
def test_credentials_are_cut_from_any_url(url):
    assert without_credentials(f'Is {url} there? Ask me@h.') == 'Is s3://h/a there? Ask me@h.'
