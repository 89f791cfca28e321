"""Records the demo as an animated GIF: work, a card, the review and undo. Arguments as for the screenshots."""

import sys
import time
from itertools import pairwise
from pathlib import Path

from tests.by_hand.picture import cells_of, save_recording
from tests.by_hand.screenshots import demo
from tests.support.terminal import Terminal

FRAME_SECONDS = 0.1
LAST_FRAME_SECONDS = 3
MOST_BYTES = 1_500_000


class Recorded(Terminal):
    """A terminal that keeps each new look of its screen, with the time."""

    frames = None

    def read(self, seconds):
        if self.frames is None:
            super().read(seconds)
            return
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            super().read(FRAME_SECONDS)
            is_half_drawn = self.read_lately()
            cells = cells_of(self.screen)
            if not is_half_drawn and (not self.frames or cells != self.frames[-1][0]):
                self.frames.append((cells, time.monotonic()))

    def read_lately(self):
        before = len(self.raw)
        super().read(0.01)
        return len(self.raw) > before

    def step(self, keys, *texts, pause):
        self.type(keys)
        self.wait_for(*texts)
        self.read(pause)


def main(folder="screenshots", size="100x30"):
    with demo(size, Recorded) as app:
        app.read(1)
        app.frames = []
        app.read(1.5)
        app.step("\r", "22.90", "3 files", pause=2.5)
        app.step("\r", "0 of 3 viewed", pause=2.5)
        app.step("u", "2 files", pause=2)
        app.step("c", "Your comment", pause=0.4)
        for word in ("Round ", "to ", "the ", "nearest ", "cent."):
            app.step(word, pause=0.15)
        app.step("\r", "↳ Round", pause=2)
        app.step("q", "Round to the nearest cent.", pause=1.5)
        app.step("\x03", "Tidy up", pause=1)
        app.step("\r", "y keep", pause=3.5)
        app.step("y", "The drafts are gone", pause=2)
        app.step("\r", "restored drafts/", pause=1)
    timed = [(cells, later - moment) for (cells, moment), (_, later) in pairwise(app.frames)]
    file = Path(folder, "demo.gif")
    save_recording([*timed, (app.frames[-1][0], LAST_FRAME_SECONDS)], file)
    assert file.stat().st_size < MOST_BYTES, f"{file} has {file.stat().st_size:,} bytes"


if __name__ == "__main__":
    main(*sys.argv[1:])
