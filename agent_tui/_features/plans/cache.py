"""The latest plans, kept by folder and goal for `--cached`. A cache that cannot be read or written is passed over."""

import hashlib
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from agent_tui._config.home import read_json, updating_json
from agent_tui._config.settings import Config
from agent_tui._features.plans.graph import PlanStep, checked
from agent_tui._protocol.errors import StoreError, UsageError

_MOST_PLANS = 50
_KEPT_SECONDS = 7 * 24 * 3600


def cached_plan(config: Config, goal: str) -> tuple[PlanStep, ...] | None:
    """Return the plan that was made for this goal in this folder within the last week."""
    with suppress(StoreError, LookupError, TypeError, ValueError, UsageError):
        entry = read_json(_file(config))[_key(config, goal)]
        if time.time() - entry["time"] < _KEPT_SECONDS:
            return checked(msgspec.convert(entry["steps"], list[PlanStep]))
    return None


def cache_plan(config: Config, goal: str, steps: tuple[PlanStep, ...]) -> None:
    """Keep a plan, unless the session is to leave nothing behind."""
    if config.start.ephemeral:
        return
    key = _key(config, goal)
    with suppress(StoreError), updating_json(_file(config)) as entries:
        entries.pop(key, None)  # so that it moves to the end, as the newest
        entries[key] = {"time": time.time(), "steps": msgspec.to_builtins(steps)}
        for old in list(entries)[:-_MOST_PLANS]:
            del entries[old]


def _file(config: Config) -> Path:
    return config.home.data / "plans.json"


def _key(config: Config, goal: str) -> str:
    return hashlib.sha256(ascii((config.folder, goal.split())).encode()).hexdigest()
