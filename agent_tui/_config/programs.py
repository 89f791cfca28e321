"""A `[programs.NAME]` table of the settings."""

from msgspec import Struct


class Program(Struct, frozen=True, forbid_unknown_fields=True):
    pass
