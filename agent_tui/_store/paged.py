"""A list and a dict whose older items wait in a nameless temporary file, so that a long session's memory levels off.

An item that is read back is the same object for as long as anybody holds it. Only one from `edit` may be changed.
Where the file cannot be written, all stays in memory.
"""

import os
import pickle
import threading
import weakref
import zlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar, overload

K = TypeVar("K")
V = TypeVar("V")

PAGE = 128
_PAGES_AT_HAND = 4
_BUCKETS = 256
_HALF = 1 << 32
"""A bucket's entry is 64 bits: a position in its upper half, and a part of the key's hash in its lower half."""
_lock = threading.RLock()


class _File:
    """The temporary file. One serves all lists, and is closed when the last of them goes."""

    _shared: Callable[[], "_File | None"] = staticmethod(lambda: None)

    def __init__(self) -> None:
        import tempfile

        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        self._descriptor = file.fileno()
        self._end = 0

    @classmethod
    def shared(cls) -> "_File":
        file = cls._shared() or cls()
        cls._shared = weakref.ref(file)
        return file

    def write(self, items: object) -> tuple[int, int]:
        """Append a page, and return its size and where it starts."""
        data = zlib.compress(pickle.dumps(items), 1)
        start = self._end
        if os.pwrite(self._descriptor, data, start) < len(data):
            raise OSError("The disk is full.")
        self._end += len(data)
        return len(data), start

    def read(self, size: int, start: int) -> bytes:
        return zlib.decompress(os.pread(self._descriptor, size, start))


class PagedList(Sequence[V]):
    """A list that writes its older items out, `page` items at a time.

    `stays` picks the items that are never written out. With `in_memory` none is, as an ephemeral session requires.
    """

    def __init__(
        self, page: int | None = None, stays: Callable[[V], bool] = lambda _: False, *, in_memory: bool = False
    ) -> None:
        self._size = page or PAGE
        self._stays = stays
        self._in_memory = in_memory
        self._pages: list[tuple[_File, int, int]] = []
        self._newest: list[V] = []
        self._pinned: dict[int, V] = {}
        """Old items that the file does not have, or has in an outdated form."""
        self._held = weakref.WeakValueDictionary[int, V]()
        """Old items that somebody still holds."""
        self._at_hand: dict[int, list[V]] = {}
        """The pages that were read last, the most recent at the end."""

    @property
    def _paged(self) -> int:
        return len(self._pages) * self._size

    def __len__(self) -> int:
        with _lock:
            return self._paged + len(self._newest)

    def append(self, item: V) -> None:
        with _lock, suppress(OSError):
            self._newest.append(item)
            pages, rest = divmod(len(self._newest), self._size)
            if rest or self._in_memory:
                return
            for _ in range(pages - _PAGES_AT_HAND):
                self._page_out()

    def _page_out(self) -> None:
        items = dict(enumerate(self._newest[: self._size], self._paged))
        staying = {at: item for at, item in items.items() if self._stays(item)}
        file = _File.shared()
        size, start = file.write([None if at in staying else item for at, item in items.items()])
        self._pages.append((file, size, start))
        self._pinned |= staying
        self._held.update((at, item) for at, item in items.items() if type(item).__weakrefoffset__)
        del self._newest[: self._size]

    def _page(self, number: int) -> list[V]:
        items = self._at_hand.pop(number, None)
        if items is None:
            file, size, start = self._pages[number]
            items = [
                self._pinned[at] if at in self._pinned else self._same(at, item)
                for at, item in enumerate(pickle.loads(file.read(size, start)), number * self._size)
            ]
            if len(self._at_hand) >= _PAGES_AT_HAND:
                del self._at_hand[next(iter(self._at_hand))]
        self._at_hand[number] = items
        return items

    def _same(self, at: int, item: V) -> V:
        """The object that somebody still holds for this position, or else the one just read."""
        return self._held.setdefault(at, item) if type(item).__weakrefoffset__ else item

    @overload
    def __getitem__(self, at: int) -> V: ...
    @overload
    def __getitem__(self, at: slice) -> list[V]: ...
    def __getitem__(self, at: int | slice) -> V | list[V]:
        with _lock:
            if not self._pages:
                return self._newest[at]
            if isinstance(at, slice):
                return [self[each] for each in range(len(self))[at]]
            at = range(len(self))[at]  # resolves a negative index, and raises IndexError as a list would
            if at >= self._paged:
                return self._newest[at - self._paged]
            return self._page(at // self._size)[at % self._size]

    def __setitem__(self, at: int, item: V) -> None:
        with _lock:
            if at >= self._paged:
                self._newest[at - self._paged] = item
            else:
                self._pinned[at] = item
                self._page(at // self._size)[at % self._size] = item

    def edit(self, at: int) -> V:
        """An item, to be changed at once. An old one is kept in memory from now on."""
        with _lock:
            item = self[at]
            self[at] = item  # pins it
            return item

    def truncate(self, length: int) -> None:
        """Drop all but the first `length` items."""
        with _lock:
            pages = min(length // self._size, len(self._pages))
            self._newest = self[pages * self._size : length]
            del self._pages[pages:]
            self._at_hand.clear()
            for at in [at for at in {*self._pinned, *self._held} if at >= self._paged]:
                self._pinned.pop(at, None)
                self._held.pop(at, None)


class PagedDict(Mapping[K, V]):
    """A dict, in the order of insertion, that writes its older entries out. Its arguments are as for `PagedList`.

    Of an old entry, only its position and a part of its key's hash stay in memory.
    """

    def __init__(self, stays: Callable[[V], bool] = lambda _: False, *, in_memory: bool = False) -> None:
        self._keys = PagedList[K | None](in_memory=in_memory)
        """None stands where an entry was deleted."""
        self._values = PagedList[V](stays=stays, in_memory=in_memory)
        self._buckets: defaultdict[int, array[int]] = defaultdict(partial(array, "Q"))
        self._length = 0

    def _place(self, key: K) -> tuple["array[int]", int]:
        """A key's bucket, and the part of its hash that marks its entry there."""
        mark, bucket = divmod(hash(key), _BUCKETS)
        return self._buckets[bucket], mark % _HALF

    def _find(self, key: K) -> int:
        with _lock:
            bucket, mark = self._place(key)
            for entry in reversed(bucket):
                if entry % _HALF == mark and self._keys[entry // _HALF] == key:
                    return entry // _HALF
        raise KeyError(key)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[K]:
        return (key for key in self._keys if key is not None)

    def __getitem__(self, key: K) -> V:
        return self._values[self._find(key)]

    def __setitem__(self, key: K, value: V) -> None:
        with _lock:
            try:
                self._values[self._find(key)] = value
            except KeyError:
                bucket, mark = self._place(key)
                bucket.append(len(self._keys) * _HALF + mark)
                self._values.append(value)
                self._keys.append(key)
                self._length += 1

    def __delitem__(self, key: K) -> None:
        with _lock:
            self._keys[self._find(key)] = None
            self._length -= 1

    def edit(self, key: K) -> V | None:
        """A value, to be changed at once, or None where there is no such key."""
        return self._values.edit(self._find(key)) if key in self else None

    def scan(self, backwards: bool = False) -> Iterator[V]:
        """The values, a page at a time. Another thread may add and remove meanwhile."""
        places = range(len(self._keys))
        if backwards:
            places = places[::-1]
        return (self._values[at] for at in places if self._keys[at] is not None)
