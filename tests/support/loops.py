"""Making and running loop folders."""

import json
import os
from pathlib import Path

import yaml

from agent_tui._config.home import Home
from agent_tui._config.settings import load_config
from agent_tui._features.loops.plan import Overrides, make_plan
from agent_tui._features.loops.run import run_loop
from agent_tui._features.registry import open_session
from tests.support.files import put

CATALOG = Path(__file__).parents[2] / "loops"
FIX = {"seed/answer.txt": "right\n"}
CHECK = "grep -q right seed/answer.txt || { echo 'the answer is not right'; exit 1; }\n"


def lap(writes=None, **fields):
    actions = [{"type": "write_file", "path": path, "content": text} for path, text in (writes or {}).items()]
    return {"agent_output": "Worked.", "actions": actions, "agent_claimed_done": False, "changed": True, **fields}


def busy(number, **fields):
    return [lap({"seed/answer.txt": f"guess {each}\n"}, **fields) for each in range(number)]


def make(folder, *laps, script=None, files=None, bounds=None, **fields):
    """A loop whose gate passes once seed/answer.txt is right. With a `script`, its runner is that shell script."""
    runner = {"default": "shell", "agent_cmd": "sh seed/agent.sh"} if script else {"default": "stub"}
    manifest = {
        "name": folder.name, "description": "Give the right answer.", "pattern": "agents", "role": ["test"],
        "rung": "L1", "runner": runner, "gate": {"kind": "command", "run": "sh seed/check.sh"},
        "forbid": ["seed/check.sh"], **fields,
    }  # fmt: skip
    cassette = {"version": 1, "interactions": [{"lap": n, **each} for n, each in enumerate(laps or [lap(FIX)], 1)]}
    put(folder, {
        "loop.yaml": yaml.safe_dump(manifest), "bounds.yaml": yaml.safe_dump({"max_iterations": 5, **(bounds or {})}),
        "PROMPT.md": "Fix seed/answer.txt.\n", "README.md": "Loop\n", "cassettes/default.json": json.dumps(cassette),
        "seed/answer.txt": "wrong\n", "seed/check.sh": CHECK, **({"seed/agent.sh": script} if script else {}),
        **(files or {}),
    })  # fmt: skip
    return folder


def plan(folder, options=None, **overrides):
    return make_plan(folder, load_config(Home.locate(), folder, options), Overrides(**overrides))


async def run(folder, options=None, keep=False, resume=None, **overrides):
    return await run_loop(plan(folder, options, **overrides), open_session=open_session, keep=keep, resume=resume)


def ending(run):
    return run.status, len(run.laps)


def result(run, name):
    return run.stored(run.changes[name]).read_text()


def stand_in(name, script):
    """A program of that name, first on PATH."""
    put(place := Path(os.environ["HOME"], "bin"), {name: f"#!/bin/sh\n{script}\n"})
    (place / name).chmod(0o755)
    os.environ["PATH"] = f"{place}{os.pathsep}{os.environ['PATH']}"
