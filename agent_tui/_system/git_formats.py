"""Reading git's index and its tables of refs from bytes, since undo compares versions that are no longer on disk."""

import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress

# Offsets in the index file and its entries, from gitformat-index(5).
_FIRST_ENTRY = 12
_MODE = 24
_OBJECT_NAME = 40
_HAS_MORE_FLAGS = 0x4000
_WITH_SHARED_PREFIXES = 4
"""The index version in which a path is stored as its difference from the one before."""

# The kinds of record in a reftable.
_DELETED = 0
_SYMBOLIC = 3

Staged = list[tuple[bytes, int, str, bytes]]
"""The path, mode, object and flags of each entry of an index."""


def staged(index: bytes, hash_bytes: int) -> Staged | bytes:
    """What an index stages, without the file times that `git status` rewrites. A form not known stands for itself."""
    if not index:
        return []
    with suppress(struct.error, ValueError, IndexError):
        signature, version, number = struct.unpack_from(">4sII", index)
        if signature != b"DIRC" or version not in (2, 3, 4):
            return index
        entries: Staged = []
        path = b""
        at = _FIRST_ENTRY
        for _ in range(number):
            flags_at = at + _OBJECT_NAME + hash_bytes
            (mode,) = struct.unpack_from(">I", index, at + _MODE)
            (flags,) = struct.unpack_from(">H", index, flags_at)
            start = flags_at + (4 if flags & _HAS_MORE_FLAGS else 2)
            rest = (mode, index[at + _OBJECT_NAME : flags_at].hex(), index[flags_at:start])
            if version == _WITH_SHARED_PREFIXES:
                dropped, start = _varint(index, start)
                end = index.index(b"\0", start)
                path = path[: len(path) - dropped] + index[start:end]
                at = end + 1
            else:
                end = index.index(b"\0", start)
                path = index[start:end]
                at += (end - at + 8) // 8 * 8  # entries are padded to eight bytes
            entries.append((path, *rest))
        if index[at : at + 4] != b"link":  # a split index has more entries in another file
            return entries
    return index


def packed_refs(data: bytes) -> dict[str, str]:
    """The refs in a `packed-refs` file."""
    return {name: value for value, name in re.findall(r"(?m)^([0-9a-f]+) (.+)$", os.fsdecode(data))}


def reftable_refs(table: bytes) -> dict[str, str]:
    """The refs in one reftable, with values as in loose refs. One that the table deletes has the value ""."""
    refs: dict[str, str] = {}
    with suppress(IndexError):
        refs.update(_reftable_records(table))
    return refs


def _reftable_records(table: bytes) -> Iterator[tuple[str, str]]:
    """Go through the blocks of refs, which come first. The layout is that of git's technical/reftable document."""
    hash_bytes = 32 if table[4] == 2 and table[24:28] == b"s256" else 20
    block = 0  # the first block includes the file's header
    at = 24 if table[4] == 1 else 28
    while table[at : at + 1] == b"r":
        end = block + int.from_bytes(table[at + 1 : at + 4])
        restarts = int.from_bytes(table[end - 2 : end])
        at += 4
        name = b""
        while at < end - 2 - 3 * restarts:
            shared, at = _varint(table, at)
            size_and_kind, at = _varint(table, at)
            size, kind = divmod(size_and_kind, 8)
            name = name[:shared] + table[at : at + size]
            _, at = _varint(table, at + size)
            if kind == _SYMBOLIC:
                size, at = _varint(table, at)
                value = "ref: " + os.fsdecode(table[at : at + size])
                at += size
            else:
                value = "" if kind == _DELETED else table[at : at + hash_bytes].hex()
                at += kind * hash_bytes  # an annotated tag has its commit too
            yield os.fsdecode(name), value
        block = end
        while table[block] == 0:  # padding
            block += 1
        at = block


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """A number in git's form of variable length, and the offset after it."""
    value = data[at] & 0x7F
    while data[at] & 0x80:
        at += 1
        value = (value + 1) << 7 | data[at] & 0x7F
    return value, at + 1
