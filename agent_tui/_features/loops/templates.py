"""New loop folders, from templates.toml. Each has a seed that fails and a recorded fix."""

import json
import tomllib
from pathlib import Path
from typing import Any

import yaml

from agent_tui._features.loops import catalog
from agent_tui._features.loops.scratch import survey
from agent_tui._protocol.errors import UsageError, describe


def templates() -> dict[str, Any]:
    """Return the templates by name."""
    return tomllib.loads(Path(__file__).with_name("templates.toml").read_text(encoding="utf-8"))


def create(template: str, folder: Path) -> None:
    """Make a loop in `folder`, which has to be missing or empty. A loop of the catalog can be the template."""
    known = templates()
    if template in known:
        files = _files(known[template], folder.resolve().name)
    elif template in catalog.names():
        source = catalog.folder() / template
        files = {name: (source / name).read_bytes().decode() for name in survey(source, quarantine=False).files}
    else:
        listed = ", ".join(known)
        raise UsageError(f"There is no template {template!r}. The templates are {listed}, and the catalog's loops.")
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise UsageError(f"{folder} exists and is not an empty folder, so nothing was written.")
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot create {folder}: {describe(error)}") from error


def _files(template: dict[str, Any], name: str) -> dict[str, str]:
    """Return the text of each file of a new loop, by its path."""
    manifest = {
        "name": name,
        "description": template["goal"],
        "pattern": "evaluator-optimizer",
        "role": ["engineering"],
        "rung": "L2",
        "runner": {"default": "stub"},
        "gate": template["gate"],
        "forbid": template["forbid"],
    }
    bounds = {
        "max_iterations": 5,
        "no_progress_window": 3,
        "max_tokens": 200_000,
        "max_wallclock_s": 600,
        "require_approval": False,
        **template.get("bounds", {}),
    }
    actions = [{"type": "write_file", "path": path, "content": text} for path, text in template["fix"].items()]
    lap = {"lap": 1, "agent_output": "Done.", "actions": actions, "agent_claimed_done": True, "changed": True}
    readme = (
        f"# {name}\n\nPut your files in `seed/`, the task in `PROMPT.md` and the gate in `loop.yaml`.\n"
        "`agent-tui loop run .` replays the cassette, and `--runner agent` lets a model do the work.\n"
    )
    return {
        "loop.yaml": yaml.safe_dump(manifest, sort_keys=False, allow_unicode=True),
        "bounds.yaml": yaml.safe_dump(bounds, sort_keys=False),
        "PROMPT.md": f"{template['goal']} Do not change the checks.\n",
        "README.md": readme,
        "cassettes/default.json": json.dumps({"version": 1, "interactions": [lap]}, indent=2) + "\n",
        **template["files"],
    }
