"""The `[mcp]` table of the settings."""

from msgspec import Struct


class Mcp(Struct, frozen=True, forbid_unknown_fields=True):
    pass
