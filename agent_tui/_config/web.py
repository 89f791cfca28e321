"""The `[web]` table of the settings."""

from msgspec import Struct


class Web(Struct, frozen=True, forbid_unknown_fields=True):
    pass
