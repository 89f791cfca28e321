"""A `[harnesses.NAME]` table of the settings."""

from typing import Annotated, Any

from msgspec import Meta, Struct


class Harness(Struct, frozen=True, forbid_unknown_fields=True):
    """`timeout` is how many seconds it may be silent while it waits for nothing."""

    command: Annotated[str, Meta(min_length=1)]
    args: tuple[str, ...] = ()
    configuration: dict[str, Any] = {}
    timeout: Annotated[float, Meta(gt=0)] = 60
