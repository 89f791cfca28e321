"""A `[harnesses.NAME]` table of the settings."""

from typing import Annotated, Any

from msgspec import Meta, Struct


class Harness(Struct, frozen=True, forbid_unknown_fields=True):
    """How to start an outside harness, and what to configure it with."""

    command: Annotated[str, Meta(min_length=1)]
    args: tuple[str, ...] = ()
    configuration: dict[str, Any] = {}
    timeout: Annotated[float, Meta(gt=0)] = 60
    """How many seconds it may be silent while it is not waiting for us."""
