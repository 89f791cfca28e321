"""The features. Each module's `attach(session)` adds its tools, slash commands and hooks to a session.

It is called before the journal is read, so it can watch every record, and must not write one.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agent_tui._host.session import Session

_NAMES = (
    "until", "plans", "children", "scan", "memory", "schedule", "web", "mcp", "hooks", "harness", "extensions",
    "skills",
)  # fmt: skip
_MODULES = [f"{__name__}.{name}" for name in _NAMES]


def load() -> None:
    for module in _MODULES:
        import_module(module)


async def attach(session: "Session") -> None:
    for module in _MODULES:
        await import_module(module).attach(session)
