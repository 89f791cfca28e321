"""Replaying an exported session in a test."""

import asyncio
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agent_tui._session.replay import Replayed


def replay(path: str | os.PathLike[str], **settings: Any) -> "Replayed":
    """Run a file from `agent-tui export` through a fresh engine, with no model and no effects.

    The result has `turns` and `recorded`, lists with each turn's `stop`, `calls` and `detectors`; `differences`, in
    words; and `skipped`, the numbers of damaged lines. `settings` replace the recorded `detectors`, `max_steps`,
    `context_window` and `max_output_tokens`.
    """
    from agent_tui._session.replay import replay

    return asyncio.run(replay(Path(path), **settings))
