"""How many tokens a request will be, learnt from what the provider says that earlier ones were."""

_USUAL, _LEAST, _MOST = 1 / 3.5, 1 / 8, 1.0
_TELLING_BYTES = 200


class Gauge:
    def __init__(self) -> None:
        self._ratio = self._marginal = _USUAL
        self._size = 0

    def tokens(self, size: int) -> int:
        """What was added since the last report is counted at the rate of recent additions."""
        added = max(0, size - self._size)
        return round((size - added) * self._ratio + added * self._marginal)

    def size_for(self, tokens: float) -> int:
        return int(tokens / max(self._ratio, self._marginal))

    def learn(self, size: int, tokens: int) -> None:
        """A report that no tokeniser could give is only followed as far as one could."""
        ratio = min(max(tokens / size, _LEAST), _MOST)
        if not self._size:
            self._marginal = ratio
        elif size - self._size > _TELLING_BYTES:
            marginal = (size * ratio - self._size * self._ratio) / (size - self._size)
            self._marginal = (self._marginal + 2 * min(max(marginal, _LEAST), _MOST)) / 3
        self._ratio, self._size = ratio, size
