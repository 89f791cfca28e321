"""A `[harnesses.NAME]` table of the settings."""

from msgspec import Struct


class Harness(Struct, frozen=True, forbid_unknown_fields=True):
    pass
