"""How many tokens a request will be, learnt from what the provider says that earlier ones were."""

import re
from collections.abc import Sequence

Measure = tuple[int, int, int]
"""Bytes, words with runs of punctuation, and messages with calls. Tokenisers weigh these three differently."""

_PIECE = re.compile(r"\w+|[^\w\s]+")
_SCALES = (1 / 4, 1, 10)
_USUAL, _LEAST, _MOST = 1 / 3.5, 1 / 8, 1.0
_FRAME_BYTES = 16
_MEMORY, _STIFFNESS = 0.99, 0.002


def measure(texts: Sequence[str]) -> Measure:
    joined = " ".join(texts)
    return len(joined.encode(errors="replace")) + _FRAME_BYTES * len(texts), len(_PIECE.findall(joined)), len(texts)


def _dot(first: Sequence[float], second: Sequence[float]) -> float:
    return sum(a * b for a, b in zip(first, second, strict=True))


def _change(now: Measure, then: Measure) -> list[float]:
    return [(new - old) * scale for new, old, scale in zip(now, then, _SCALES, strict=True)]


class TokenEstimator:
    """It starts from the nearest report, and fits what each measure adds to the differences between reports."""

    def __init__(self) -> None:
        self.ratio = _USUAL
        """Tokens for a byte, at the last `estimate` or report."""
        self._last: tuple[Measure, float] = ((0, 0, 0), 0)
        self._lows: list[tuple[Measure, float]] = []
        """The first report and those after compactions, which are nearer to the next compaction's outcome."""
        self._weights = [_USUAL / _SCALES[0], 0.0, 0.0]
        self._products = [[0.0] * 4 for _ in range(3)]

    def tokens(self, size: int) -> int:
        return round(size * self.ratio)

    def estimate(self, now: Measure) -> int:
        change, tokens = min(
            ((_change(now, then), tokens) for then, tokens in (self._last, *self._lows)),
            key=lambda pair: _dot(pair[0], pair[0]),
        )
        self.ratio = _plausible(tokens + _dot(self._weights, change), now)
        return self.tokens(now[0])

    def learn(self, now: Measure, tokens: int) -> None:
        self.ratio = _plausible(tokens, now)
        change, added = _change(now, self._last[0]), now[0] * self.ratio - self._last[1]
        if added < 0 or not self._last[1]:
            self._lows = [*self._lows[:1], *self._lows[1:][-20:], (now, now[0] * self.ratio)]
        if self._last[1]:
            weight = 1 / (_dot(change, change) + 50**2)
            for row, x in zip(self._products, change, strict=True):
                row[:] = [_MEMORY * old + weight * x * y for old, y in zip(row, [*change, added], strict=True)]
        self._last, prior = (now, now[0] * self.ratio), [self.ratio / _SCALES[0], 0, 0]
        # Ridge regression towards the plain ratio, by Gauss-Jordan elimination.
        rows = [
            [
                *(each + _STIFFNESS * (at == column) for column, each in enumerate(row[:3])),
                row[3] + _STIFFNESS * prior[at],
            ]
            for at, row in enumerate(self._products)
        ]
        for at in range(3):
            pivot = [each / rows[at][at] for each in rows[at]]
            rows = [
                pivot if row is rows[at] else [a - row[at] * b for a, b in zip(row, pivot, strict=True)] for row in rows
            ]
        self._weights = [row[3] for row in rows]


def _plausible(tokens: float, now: Measure) -> float:
    """A figure that no tokeniser could give is only followed as far as one could."""
    return min(max(tokens / max(now[0], 1), _LEAST), _MOST)
