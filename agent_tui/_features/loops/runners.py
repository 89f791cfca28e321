"""The runners: what works on the scratch copy for one lap. Nothing that one says ends the loop."""

import json
import os
import secrets
import shlex
import shutil
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_tui._config.settings import Config
from agent_tui._features.loops import scratch
from agent_tui._features.loops.cassette import Cassette
from agent_tui._features.loops.manifest import Manifest, inside, words
from agent_tui._features.loops.programs import Finished, LapError, execute
from agent_tui._features.loops.reading import bad
from agent_tui._system.folder import real
from agent_tui._system.threads import finish, in_thread

_GLUE = str(Path(__file__).with_name("glue.py"))


@dataclass
class Work:
    """One lap. A runner fills in what it learns as it goes, so that a lap that is cut short still counts its tokens.

    `claim` is None where a runner has no way to claim success. `halt` names a bound of the runner's own.
    """

    lap: int
    prompt: str
    output: str = ""
    claim: bool | None = None
    tokens: int = 0
    cost: float | None = None
    turn_end: str = ""


@dataclass(frozen=True)
class Place:
    """`tokens` is what is left of the budget, and `spent` the cost of the laps before a resume.

    `files` are those of the loop's folder, as consented to. `tell` takes a line on what is going on within a lap.
    """

    root: Path
    variables: Mapping[str, str]
    files: scratch.Files
    tokens: int | None
    spent: float
    kept: bool
    tell: Callable[[str], None]


LapRunner = Callable[[Work], Awaitable[None]]


@dataclass(frozen=True)
class Runner:
    """`shown` is what it will do. `variables` are those that it needs beyond the allowlist."""

    shown: str
    open: Callable[[Place], AbstractAsyncContextManager[LapRunner]]
    command: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()


def _simple(lap: Callable[[Place, Work], Awaitable[None]]) -> Callable[[Place], AbstractAsyncContextManager[LapRunner]]:
    return lambda place: nullcontext(partial(lap, place))


def _program(command: tuple[str, ...], read: Callable[[Finished, Work], None], *variables: str) -> Runner:
    async def lap(place: Place, work: Work) -> None:
        done = await execute(command, place.root, place.variables, work.prompt, report=True)
        try:
            read(done, work)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise LapError(f"what {command[0]} printed cannot be read (status {done.code})\n{done.tail}") from error

    return Runner(shlex.join(command), _simple(lap), command, variables)


def _stub(manifest: Manifest, _: Config) -> Runner:
    name = manifest.fields.runner.cassette or "cassettes/default.json"
    cassette = Cassette.read(inside(manifest.file, "runner.cassette", name))

    async def lap(place: Place, work: Work) -> None:
        entry = cassette.play(work.lap, place.root, manifest.fields.forbid or ())
        work.output, work.claim, work.tokens = entry.agent_output, entry.agent_claimed_done, entry.tokens

    return Runner(f"replays {name}", _simple(lap))


def _command(manifest: Manifest) -> tuple[str, ...]:
    return words(manifest.file, "runner.agent_cmd", manifest.fields.runner.agent_cmd)


def _printed(done: Finished, work: Work) -> None:
    """The exit status is not the runner's to give."""
    work.output = done.report or done.log


def _shell(manifest: Manifest, _: Config) -> Runner:
    return _program(_command(manifest), _printed)


def _callable(manifest: Manifest, _: Config) -> Runner:
    fields, folder = manifest.fields.runner, manifest.folder
    if not (module := fields.module_path):
        raise bad(manifest.file, "runner.module_path", "is missing, and python_callable needs it")
    # A catalog names `loops.NAME.glue`, which is this folder's glue wherever the folder now lies.
    parts = module.removesuffix(".py").split(".")
    own = (parts[start:] for start in range(len(parts)) if Path(folder, "/".join(parts[start:]) + ".py").is_file())
    name = ".".join(next(own, parts))
    further = [os.path.abspath(each) for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]

    @asynccontextmanager
    async def opened(place: Place) -> AsyncIterator[LapRunner]:
        with TemporaryDirectory(prefix="agent-tui-") as side:
            copy, result = Path(side, "loop"), Path(side, "result.json")
            for each, state in place.files.items():
                scratch.put(copy / each, folder / each, state)
                if scratch.state_of(copy / each) != state:
                    raise LapError(f"{each} changed while it was being copied")
            command = [sys.executable, "-P", _GLUE, name, fields.function_name, str(result), str(copy), *further]

            async def lap(work: Work) -> None:
                result.unlink(missing_ok=True)
                done = await execute(command, place.root, place.variables, work.prompt)
                if done.code or not result.exists():
                    last = done.tail.rpartition("\n")[2] or f"status {done.code}"
                    raise LapError(f"{module}.{fields.function_name} failed: {last}\n{done.tail}")
                work.output, work.claim, work.tokens = json.loads(result.read_bytes())

            yield lap

    return Runner(f"calls {module}.{fields.function_name}, from {' or '.join(['its folder', *further])}", opened)


def _only_reads(manifest: Manifest) -> bool:
    return manifest.bounds.sandbox and manifest.fields.rung == "L1"


def _codex(manifest: Manifest, _: Config) -> Runner:
    def read(done: Finished, work: Work) -> None:
        for event in (json.loads(line) for line in done.report.split("\n") if line.startswith("{")):
            if event["type"] == "turn.failed":
                raise LapError(f"codex failed: {event['error']['message']}")
            if event["type"] == "turn.completed":
                work.tokens += int(event["usage"]["input_tokens"]) + int(event["usage"]["output_tokens"])
                work.claim = True
            elif event["type"] == "item.completed" and event["item"]["type"] == "agent_message":
                work.output = str(event["item"]["text"])
        if done.code or not work.claim:
            raise LapError(f"codex did not finish its turn (status {done.code})\n{done.tail}")

    mode = "read-only" if _only_reads(manifest) else "workspace-write"
    command = ("codex", "exec", "--json", "--sandbox", mode, "--skip-git-repo-check", "-")
    return _program(command, read, "CODEX_HOME", "CODEX_API_KEY", "OPENAI_API_KEY")


def _claude(manifest: Manifest, _: Config) -> Runner:
    def read(done: Finished, work: Work) -> None:
        result = json.loads(done.report)
        tiers = ("input", "output", "cache_creation_input", "cache_read_input")
        work.tokens = sum(int(result["usage"].get(f"{tier}_tokens") or 0) for tier in tiers)
        work.output, cost = str(result.get("result", "")), result.get("total_cost_usd")
        work.cost = None if cost is None else float(cost)
        if done.code or result.get("is_error"):
            raise LapError(f"claude failed: {work.output or result.get('subtype')}")
        work.claim = True

    # With nobody to ask, it would otherwise refuse every edit.
    edits = () if _only_reads(manifest) else ("--permission-mode", "acceptEdits")
    command = ("claude", "-p", "--output-format", "json", "--bare", *edits)
    return _program(command, read, "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "CLAUDE_CONFIG_DIR")


def _antigravity(manifest: Manifest, _: Config) -> Runner:
    def read(done: Finished, work: Work) -> None:
        if done.code or not done.report.strip():
            raise LapError(f"agy gave no answer (status {done.code})\n{done.tail}")
        work.output = done.report

    policy = manifest.fields.runner.approve_policy or {"L1": "none", "L2": "plan", "L3": "all"}[manifest.fields.rung]
    return _program(("agy", "-p", "--headless", "--approve", policy), read)


def _docker(manifest: Manifest, _: Config) -> Runner:
    fields, command = manifest.fields.runner, _command(manifest)
    if fields.image.startswith("-"):
        raise bad(manifest.file, "runner.image", "is not the name of an image")

    async def lap(place: Place, work: Work) -> None:
        name = f"agent-tui-{secrets.token_hex(6)}"
        line = ["docker", "run", "--rm", "-i", "--name", name, "-v", f"{place.root}:/workspace", "-w", "/workspace"]
        line += ["--user", f"{os.getuid()}:{os.getgid()}", *(f"--env={each}" for each in fields.env_passthrough or ())]
        try:
            done = await execute([*line, fields.image, *command], place.root, place.variables, work.prompt, report=True)
        except BaseException:  # ending the client does not end the container
            with suppress(LapError):
                await finish(execute(["docker", "rm", "--force", name], place.root, place.variables))
            raise
        if done.code in (125, 126, 127):
            raise LapError(f"docker could not run it (status {done.code})\n{done.tail}")
        _printed(done, work)

    shown = f"{shlex.join(command)}, in the image {fields.image}"
    return Runner(shown, _simple(lap), ("docker", "run", fields.image, *command), ("DOCKER_HOST", "DOCKER_CONTEXT"))


def _worktree(manifest: Manifest, _: Config) -> Runner:
    command = _command(manifest)

    def mirror(source: Path, target: Path) -> None:
        for path in (path for path in target.iterdir() if path.name != ".git"):
            scratch.remove(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        shutil.copytree(source, target, True, lambda at, _: [".git"] * (Path(at) == source), dirs_exist_ok=True)

    async def lap(place: Place, work: Work) -> None:
        with TemporaryDirectory(prefix="agent-tui-") as side:
            tree = real(side) / "worktree"
            await in_thread(partial(scratch.git, place.root, "worktree", "prune"))
            await in_thread(partial(scratch.git, place.root, "worktree", "add", "--detach", str(tree)))
            await in_thread(partial(mirror, place.root, tree))
            _printed(await execute(command, tree, place.variables, work.prompt, report=True), work)
            await in_thread(partial(mirror, tree, place.root))

    return Runner(f"{shlex.join(command)}, in a git worktree", _simple(lap), command)


def _agent(_: Manifest, config: Config) -> Runner:
    from agent_tui._features.loops.own import own_runner

    return own_runner(config)


RUNNERS: dict[str, Callable[[Manifest, Config], Runner]] = {
    "stub": _stub, "shell": _shell, "python_callable": _callable, "agent": _agent, "codex": _codex,
    "claude-code": _claude, "antigravity": _antigravity, "docker": _docker, "worktree": _worktree,
}  # fmt: skip
