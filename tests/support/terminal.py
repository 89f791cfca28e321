import fcntl
import os
import select
import struct
import subprocess
import termios
import time

import pyte

from tests.support.agent import PATIENCE


class _Screen(pyte.Screen):
    def report_device_status(self, *arguments, **options):
        """Queries go unanswered, as in a plain terminal."""


class Terminal:
    """A program in a real pseudo-terminal, and what a person would see of it."""

    def __init__(self, arguments, folder, size=(110, 36), **environment):
        self.screen = _Screen(*size)
        self.raw = b""
        self._stream = pyte.ByteStream(self.screen)
        self._master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", size[1], size[0], 0, 0))
        self.process = subprocess.Popen(
            arguments, cwd=folder, stdin=slave, stdout=slave, stderr=slave, start_new_session=True,
            env={**os.environ, "TERM": "xterm-256color", "COLORTERM": "truecolor", **environment},
        )  # fmt: skip
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._master)

    @property
    def text(self):
        return "\n".join(self.screen.display)

    def read(self, seconds):
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and select.select([self._master], [], [], left)[0]:
            try:
                data = os.read(self._master, 65536)
            except OSError:
                time.sleep(left)
                return
            self.raw += data
            self._stream.feed(data)

    def type(self, keys):
        os.write(self._master, keys.encode())

    def wait_until(self, condition, patience=PATIENCE):
        deadline = time.monotonic() + patience
        while not condition():
            assert time.monotonic() < deadline, f"gave up waiting, with this on the screen:\n{self.text}"
            self.read(0.03)

    def wait_for(self, *texts, patience=PATIENCE):
        self.wait_until(lambda: all(text in self.text for text in texts), patience)

    def answer(self, keys):
        """Answer a card as a person does: after looking at it."""
        self.wait_for("y approve")
        self.read(0.6)
        self.type(keys)
        self.wait_until(lambda: "y approve" not in self.text)

    def leave(self):
        self.type("/quit\r")
        self.wait_until(lambda: self.process.poll() is not None)
        self.read(0.05)
        return self.process.returncode
