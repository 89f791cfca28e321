"""How many tokens a request will be, learnt from what the provider says that earlier ones were."""

import re
from collections.abc import Sequence

Measure = tuple[int, int, int]
"""Bytes, words with runs of punctuation, and messages with calls. Tokenisers weigh these three differently."""

ASSUMED_WINDOW = 200_000
"""The tokens that a model is taken to hold, where its window is not known."""
_PIECE = re.compile(r"\w+|[^\w\s]+")
_SCALES = (1 / 4, 1, 10)
"""Brings the three parts of a measure to about the size of a token."""
_USUAL_RATIO = 1 / 3.5
_LEAST_RATIO = 1 / 8
_MOST_RATIO = 1.0
_FRAME_BYTES = 16
"""What a wire format adds around each text."""
_DECAY = 0.99
"""The weight that earlier reports keep when a new one comes."""
_STIFFNESS = 0.002
"""How strongly the fit is pulled towards the plain ratio of tokens to bytes."""


def measure(texts: Sequence[str]) -> Measure:
    joined = " ".join(texts)
    return len(joined.encode(errors="replace")) + _FRAME_BYTES * len(texts), len(_PIECE.findall(joined)), len(texts)


def _dot(first: Sequence[float], second: Sequence[float]) -> float:
    return sum(a * b for a, b in zip(first, second, strict=True))


def _change(now: Measure, then: Measure) -> list[float]:
    return [(new - old) * scale for new, old, scale in zip(now, then, _SCALES, strict=True)]


class TokenEstimator:
    """Estimates a request's tokens without a tokeniser.

    It starts from the nearest report, and fits what each measure adds to the differences between reports.
    """

    def __init__(self) -> None:
        self.ratio = _USUAL_RATIO
        """Tokens for a byte, at the last `estimate` or report."""
        self._last: tuple[Measure, float] = ((0, 0, 0), 0)
        self._lows: list[tuple[Measure, float]] = []
        """The first report and those after compactions, which are nearer to the next compaction's outcome."""
        self._weights = [_USUAL_RATIO / _SCALES[0], 0.0, 0.0]
        self._products = [[0.0] * 4 for _ in range(3)]

    def tokens(self, size: int) -> int:
        return round(size * self.ratio)

    def estimate(self, now: Measure) -> int:
        def distance(report: tuple[Measure, float]) -> float:
            change = _change(now, report[0])
            return _dot(change, change)

        then, tokens = min((self._last, *self._lows), key=distance)
        self.ratio = _plausible(tokens + _dot(self._weights, _change(now, then)), now)
        return self.tokens(now[0])

    def learn(self, now: Measure, tokens: int) -> None:
        """Take in the provider's report that a request of this measure had so many tokens."""
        self.ratio = _plausible(tokens, now)
        believed = now[0] * self.ratio
        then, tokens_then = self._last
        self._last = (now, believed)
        change = _change(now, then)
        added = believed - tokens_then
        if added < 0 or not tokens_then:
            self._lows = [*self._lows[:1], *self._lows[1:][-20:], self._last]
        if tokens_then:
            # Large and small steps count alike, but for those under about 50 tokens, which are mostly noise.
            weight = 1 / (_dot(change, change) + 50**2)
            for row, x in zip(self._products, change, strict=True):
                row[:] = [_DECAY * old + weight * x * y for old, y in zip(row, [*change, added], strict=True)]
        self._weights = _ridge_fit(self._products, prior=[self.ratio / _SCALES[0], 0, 0])


def _ridge_fit(products: list[list[float]], prior: list[float]) -> list[float]:
    """Solve the normal equations of a ridge regression towards `prior`, by Gauss-Jordan elimination."""
    rows = [list(row) for row in products]
    for at, row in enumerate(rows):
        row[at] += _STIFFNESS
        row[-1] += _STIFFNESS * prior[at]
    for at in range(len(rows)):
        pivot = [each / rows[at][at] for each in rows[at]]
        for row in rows:
            factor = row[at]
            row[:] = [a - factor * b for a, b in zip(row, pivot, strict=True)]
        rows[at] = pivot
    return [row[-1] for row in rows]


def _plausible(tokens: float, now: Measure) -> float:
    """Tokens for a byte, held within the range that a real tokeniser can give."""
    return min(max(tokens / max(now[0], 1), _LEAST_RATIO), _MOST_RATIO)
