"""Headless Chromium, driven with real mouse and key events over its DevTools pipe."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

CHROMIUM = shutil.which('chromium') or shutil.which('chromium-browser') or shutil.which('google-chrome')
FLAGS = (
    '--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking '
    '--disable-component-update --disable-sync --remote-debugging-pipe --window-size=1280,1400'
)


class Page:
    def __init__(self, process):
        self.process, self.numbers, self.session, self.events = process, itertools.count(1), {}, []
        target = self.call('Target.createTarget', url='about:blank')
        self.session = self.call('Target.attachToTarget', flatten=True, **target)
        for domain in ('Page', 'Runtime', 'Log'):
            self.call(f'{domain}.enable')

    def _receive(self):
        message = bytearray()
        while (byte := self.process.stdout.read(1)) != b'\0':
            assert byte, 'Chromium has exited'
            message += byte
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        number = next(self.numbers)
        self.process.stdin.write(
            json.dumps(dict(id=number, method=method, params=params, **self.session)).encode() + b'\0'
        )
        self.process.stdin.flush()
        while (reply := self._receive()).get('id') != number:
            pass
        assert 'error' not in reply, reply
        return reply['result']

    def open(self, path):
        self.call('Page.navigate', url=Path(path).absolute().as_uri())
        self.run("new Promise(done => document.readyState == 'complete' ? done() : addEventListener('load', done))")

    def run(self, expression):
        result = self.call('Runtime.evaluate', expression=expression, returnByValue=True, awaitPromise=True)
        assert 'exceptionDetails' not in result, result
        return result['result'].get('value')

    def text(self, selector='body'):
        """What a reader can see of it."""
        return self.run(f'document.querySelector({selector!r}).innerText')

    def click(self, selector, count=1):
        x, y = self.run(
            f"(e => (e.scrollIntoView({{block: 'center'}}), e = e.getBoundingClientRect(), "
            f'[e.x + e.width / 2, e.y + e.height / 2]))(document.querySelector({selector!r}))'
        )
        for number, kind in itertools.product(range(1, count + 1), ('mousePressed', 'mouseReleased')):
            self.call('Input.dispatchMouseEvent', type=kind, x=x, y=y, button='left', clickCount=number)

    def press(self, key):
        for kind in ('keyDown', 'keyUp'):
            self.call('Input.dispatchKeyEvent', type=kind, key=key)

    def errors(self):
        """Uncaught exceptions, and whatever the page was refused."""
        return [event for event in self.events if event.get('method') in ('Runtime.exceptionThrown', 'Log.entryAdded')]


@contextlib.contextmanager
def browser():
    as_root = ['--no-sandbox'] * (os.geteuid() == 0)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        words = [CHROMIUM, *FLAGS.split(), *as_root, f'--user-data-dir={profile}']
        # It reads commands from descriptor 3, and answers on 4.
        with subprocess.Popen(
            ['sh', '-c', 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', 'sh', *words],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        ) as process:
            try:
                yield Page(process)
            finally:
                os.killpg(process.pid, signal.SIGKILL)
