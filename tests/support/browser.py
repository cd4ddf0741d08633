"""Headless Chromium, driven with real mouse and key events over its DevTools pipe."""

import base64
import contextlib
import itertools
import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import cv2
import numpy as np

CHROMIUM = shutil.which('chromium') or shutil.which('chromium-browser') or shutil.which('google-chrome')
FLAGS = (
    '--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking '
    '--disable-component-update --disable-sync --remote-debugging-pipe --hide-scrollbars'
)
# The keys that the browser itself acts on, which it knows by their codes and texts.
CODES = {'Enter': 13, 'Escape': 27, ' ': 32, 'ArrowUp': 38, 'ArrowDown': 40}
TEXTS = {'Enter': '\r', ' ': ' '}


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

    def _load(self, method, **params):
        start = len(self.events)
        self.call(method, **params)
        while not any(event.get('method') == 'Page.loadEventFired' for event in self.events[start:]):
            self._receive()

    def open(self, path):
        self._load('Page.navigate', url=Path(path).absolute().as_uri())

    def reload(self):
        self._load('Page.reload')

    def resize(self, width, height, dark=False):
        self.call('Emulation.setDeviceMetricsOverride', width=width, height=height, deviceScaleFactor=1, mobile=False)
        scheme = dict(name='prefers-color-scheme', value='dark' if dark else 'light')
        self.call('Emulation.setEmulatedMedia', features=[scheme])

    def screenshot(self):
        """What is in the window, in BGR."""
        content = base64.b64decode(self.call('Page.captureScreenshot')['data'])
        return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)

    def run(self, expression):
        result = self.call('Runtime.evaluate', expression=expression, returnByValue=True, awaitPromise=True)
        assert 'exceptionDetails' not in result, result
        return result['result'].get('value')

    def text(self, selector='body'):
        """What a reader can see of it."""
        return self.run(f'document.querySelector({selector!r}).innerText')

    def box(self, selector):
        """Where it is in the window."""
        return self.run(f'document.querySelector({selector!r}).getBoundingClientRect().toJSON()')

    def click(self, selector, count=1):
        x, y = self.run(
            f"(e => (e.scrollIntoView({{block: 'center'}}), e = e.getBoundingClientRect(), "
            f'[e.x + e.width / 2, e.y + e.height / 2]))(document.querySelector({selector!r}))'
        )
        for number, kind in itertools.product(range(1, count + 1), ('mousePressed', 'mouseReleased')):
            self.call('Input.dispatchMouseEvent', type=kind, x=x, y=y, button='left', clickCount=number)

    def press(self, key, repeats=0):
        """With `repeats`, the key is held down."""
        fields = dict(key=key, windowsVirtualKeyCode=CODES.get(key, 0))
        for number in range(repeats + 1):
            self.call(
                'Input.dispatchKeyEvent', type='keyDown', text=TEXTS.get(key, ''), autoRepeat=number > 0, **fields
            )
        self.call('Input.dispatchKeyEvent', type='keyUp', **fields)

    def errors(self):
        """Uncaught exceptions, and whatever the page was refused. The browser's own remarks depend on timing."""
        thrown = [event for event in self.events if event.get('method') == 'Runtime.exceptionThrown']
        logged = [event['params']['entry'] for event in self.events if event.get('method') == 'Log.entryAdded']
        return thrown + [entry for entry in logged if entry['level'] == 'error']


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
