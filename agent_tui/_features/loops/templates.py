"""New loop folders, from templates.toml. Each has a seed that fails and a recorded fix."""

import json
import tomllib
from pathlib import Path
from typing import Any

import yaml

from agent_tui._protocol.errors import UsageError, describe


def templates() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("templates.toml").read_text(encoding="utf-8"))


def create(template: str, folder: Path) -> None:
    if (chosen := templates().get(template)) is None:
        raise UsageError(f"There is no template {template!r}. The templates are {', '.join(templates())}.")
    name = folder.resolve().name
    manifest = {
        "name": name, "description": chosen["goal"], "pattern": "evaluator-optimizer", "role": ["engineering"],
        "rung": "L2", "runner": {"default": "stub"}, "gate": chosen["gate"], "forbid": chosen["forbid"],
    }  # fmt: skip
    bounds = {"max_iterations": 5, "no_progress_window": 3, "max_tokens": 200_000, "max_wallclock_s": 600}
    actions = [{"type": "write_file", "path": path, "content": text} for path, text in chosen["fix"].items()]
    lap = {"lap": 1, "agent_output": "Done.", "actions": actions, "agent_claimed_done": True, "changed": True}
    files = {
        "loop.yaml": yaml.safe_dump(manifest, sort_keys=False, allow_unicode=True),
        "bounds.yaml": yaml.safe_dump(bounds | {"require_approval": False} | chosen.get("bounds", {}), sort_keys=False),
        "PROMPT.md": f"{chosen['goal']} Do not change the checks.\n",
        "README.md": f"# {name}\n\nPut your files in `seed/`, the task in `PROMPT.md` and the gate in `loop.yaml`.\n"
        "`agent-tui loop run .` replays the cassette, and `--runner agent` lets a model do the work.\n",
        "cassettes/default.json": json.dumps({"version": 1, "interactions": [lap]}, indent=2) + "\n",
    }
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise UsageError(f"{folder} exists and is not an empty folder, so nothing was written.")
        for path, text in (files | chosen["files"]).items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot create {folder}: {describe(error)}") from error
