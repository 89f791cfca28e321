"""The runners that a loop can name, and how each is made from the loop's folder."""

import json
import os
import secrets
import shlex
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from agent_tui._config.settings import Config
from agent_tui._features.loops import scratch
from agent_tui._features.loops.cassette import Cassette
from agent_tui._features.loops.manifest import Manifest, path_inside, split_words
from agent_tui._features.loops.programs import Finished, LapError
from agent_tui._features.loops.reading import field_error
from agent_tui._features.loops.runner import Attempt, LapRunner, OpenRunner, Runner, Workspace
from agent_tui._system.folder import real
from agent_tui._system.threads import finish, in_thread

_GLUE = str(Path(__file__).with_name("glue.py"))
_DOCKER_FAILURES = (125, 126, 127)
_APPROVE_BY_RUNG = {"L1": "none", "L2": "plan", "L3": "all"}
_CLAUDE_TOKEN_KINDS = ("input", "output", "cache_creation_input", "cache_read_input")


def _stateless(lap: Callable[[Workspace, Attempt], Awaitable[None]]) -> OpenRunner:
    """Open a runner that has nothing to set up or to close."""
    return lambda workspace: nullcontext(partial(lap, workspace))


def _program(
    command: tuple[str, ...],
    read: Callable[[Finished, Attempt], None],
    *,
    variables: tuple[str, ...] = (),
    confined: bool = False,
) -> Runner:
    """Make a runner of a program that gets the prompt as its input. `read` fills in the attempt from its output."""

    async def lap(workspace: Workspace, attempt: Attempt) -> None:
        done = await workspace.site.run(command, text=attempt.prompt, report=True, confined=confined)
        try:
            read(done, attempt)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise LapError(f"what {command[0]} printed cannot be read (status {done.code})\n{done.tail}") from error

    return Runner(shlex.join(command), _stateless(lap), command, variables, is_confined=confined)


def _stub(manifest: Manifest, _: Config) -> Runner:
    name = manifest.fields.runner.cassette or "cassettes/default.json"
    cassette = Cassette.read(path_inside(manifest.file, "runner.cassette", name))

    async def lap(workspace: Workspace, attempt: Attempt) -> None:
        entry = cassette.play(attempt.lap, workspace.site.root, manifest.fields.forbid or ())
        attempt.output = entry.agent_output
        attempt.claim = entry.agent_claimed_done
        attempt.tokens = entry.tokens

    return Runner(f"replays {name}", _stateless(lap))


def _agent_command(manifest: Manifest) -> tuple[str, ...]:
    return split_words(manifest.file, "runner.agent_cmd", manifest.fields.runner.agent_cmd)


def _read_printed(done: Finished, attempt: Attempt) -> None:
    # The exit status is ignored, since only the gate says how the work went.
    attempt.output = done.report or done.log


def _shell(manifest: Manifest, _: Config) -> Runner:
    return _program(_agent_command(manifest), _read_printed, confined=True)


def _python_callable(manifest: Manifest, _: Config) -> Runner:
    module = manifest.fields.runner.module_path
    function = manifest.fields.runner.function_name
    if not module:
        raise field_error(manifest.file, "runner.module_path", "is missing, and python_callable needs it")
    name = _module_name(manifest.folder, module)
    python_path = [os.path.abspath(each) for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]

    @asynccontextmanager
    async def opened(workspace: Workspace) -> AsyncIterator[LapRunner]:
        site = workspace.site
        with site.temporary() as temporary:
            copy = Path(temporary, "loop")
            result = Path(temporary, "result.json")
            _copy_consented(workspace.files, manifest.folder, copy)
            command = [site.tools.python, _GLUE, name, function, str(result), str(copy), *python_path]

            async def lap(attempt: Attempt) -> None:
                result.unlink(missing_ok=True)
                done = await site.run(command, text=attempt.prompt, further=site.for_function)
                if done.code or not result.exists():
                    last_line = done.tail.rpartition("\n")[2] or f"status {done.code}"
                    raise LapError(f"{module}.{function} failed: {last_line}\n{done.tail}")
                attempt.output, attempt.claim, attempt.tokens = json.loads(result.read_bytes())

            yield lap

    return Runner(f"calls {module}.{function}, from {' or '.join(['its folder', *python_path])}", opened)


def _module_name(folder: Path, module: str) -> str:
    """Shorten a catalog's `loops.NAME.glue` to `glue`, so that it is found wherever the folder now lies."""
    parts = module.removesuffix(".py").split(".")
    for start in range(len(parts)):
        if Path(folder, "/".join(parts[start:]) + ".py").is_file():
            return ".".join(parts[start:])
    return ".".join(parts)


def _copy_consented(files: scratch.Files, source: Path, target: Path) -> None:
    """Copy the files and read them back, so that only the bytes that the user consented to are run."""
    for name, state in files.items():
        scratch.put(target / name, source / name, state)
        if scratch.state_of(target / name) != state:
            raise LapError(f"{name} changed while it was being copied")


def _only_reads(manifest: Manifest) -> bool:
    return manifest.bounds.sandbox and manifest.fields.rung == "L1"


def _codex(manifest: Manifest, _: Config) -> Runner:
    mode = "read-only" if _only_reads(manifest) else "workspace-write"
    command = ("codex", "exec", "--json", "--sandbox", mode, "--skip-git-repo-check", "-")
    return _program(command, _read_codex, variables=("CODEX_HOME", "CODEX_API_KEY", "OPENAI_API_KEY"))


def _read_codex(done: Finished, attempt: Attempt) -> None:
    for line in done.report.split("\n"):
        if not line.startswith("{"):
            continue
        event = json.loads(line)
        if event["type"] == "turn.failed":
            raise LapError(f"codex failed: {event['error']['message']}")
        if event["type"] == "turn.completed":
            attempt.tokens += int(event["usage"]["input_tokens"]) + int(event["usage"]["output_tokens"])
            attempt.claim = True
        elif event["type"] == "item.completed" and event["item"]["type"] == "agent_message":
            attempt.output = str(event["item"]["text"])
    if done.code or not attempt.claim:
        raise LapError(f"codex did not finish its turn (status {done.code})\n{done.tail}")


def _claude_code(manifest: Manifest, _: Config) -> Runner:
    # With nobody to ask, it would otherwise refuse every edit.
    edits = () if _only_reads(manifest) else ("--permission-mode", "acceptEdits")
    command = ("claude", "-p", "--output-format", "json", "--bare", *edits)
    variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "CLAUDE_CONFIG_DIR")
    return _program(command, _read_claude_code, variables=variables)


def _read_claude_code(done: Finished, attempt: Attempt) -> None:
    result = json.loads(done.report)
    attempt.tokens = sum(int(result["usage"].get(f"{kind}_tokens") or 0) for kind in _CLAUDE_TOKEN_KINDS)
    attempt.output = str(result.get("result", ""))
    cost = result.get("total_cost_usd")
    if cost is not None:
        attempt.cost = float(cost)
    if done.code or result.get("is_error"):
        raise LapError(f"claude failed: {attempt.output or result.get('subtype')}")
    attempt.claim = True


def _antigravity(manifest: Manifest, _: Config) -> Runner:
    policy = manifest.fields.runner.approve_policy or _APPROVE_BY_RUNG[manifest.fields.rung]
    return _program(("agy", "-p", "--headless", "--approve", policy), _read_antigravity)


def _read_antigravity(done: Finished, attempt: Attempt) -> None:
    if done.code or not done.report.strip():
        raise LapError(f"agy gave no answer (status {done.code})\n{done.tail}")
    attempt.output = done.report


def _docker(manifest: Manifest, _: Config) -> Runner:
    fields = manifest.fields.runner
    command = _agent_command(manifest)
    if fields.image.startswith("-"):
        raise field_error(manifest.file, "runner.image", "is not the name of an image")

    async def lap(workspace: Workspace, attempt: Attempt) -> None:
        site = workspace.site
        name = f"agent-tui-{secrets.token_hex(6)}"
        line = ["docker", "run", "--rm", "-i", "--name", name]
        line += ["-v", f"{site.root}:/workspace", "-w", "/workspace"]
        line += ["--user", f"{os.getuid()}:{os.getgid()}"]
        line += [f"--env={variable}" for variable in fields.env_passthrough or ()]
        line += [fields.image, *command]
        try:
            done = await site.run(line, text=attempt.prompt, report=True, confined=False)
        except BaseException:  # ending the client does not end the container
            with suppress(LapError):
                await finish(site.run(["docker", "rm", "--force", name], confined=False))
            raise
        if done.code in _DOCKER_FAILURES:
            raise LapError(f"docker could not run it (status {done.code})\n{done.tail}")
        _read_printed(done, attempt)

    return Runner(
        f"{shlex.join(command)}, in the image {fields.image}",
        _stateless(lap),
        command=("docker", "run", fields.image, *command),
        variables=("DOCKER_HOST", "DOCKER_CONTEXT"),
        is_confined=False,
    )


def _worktree(manifest: Manifest, _: Config) -> Runner:
    command = _agent_command(manifest)

    async def lap(workspace: Workspace, attempt: Attempt) -> None:
        site = workspace.site
        with site.temporary() as temporary:
            tree = real(temporary) / "worktree"
            await in_thread(partial(scratch.git, site.root, "worktree", "prune"))
            await in_thread(partial(scratch.git, site.root, "worktree", "add", "--detach", str(tree)))
            await in_thread(partial(_replace_contents, site.root, tree))
            done = await replace(site, folder=tree).run(command, text=attempt.prompt, report=True)
            _read_printed(done, attempt)
            await in_thread(partial(_replace_contents, tree, site.root))

    return Runner(f"{shlex.join(command)}, in a git worktree", _stateless(lap), command)


def _replace_contents(source: Path, target: Path) -> None:
    """Make `target` hold what `source` does. Each keeps its own .git."""
    for path in target.iterdir():
        if path.name == ".git":
            continue
        if path.is_dir() and not path.is_symlink():
            scratch.remove(path)
        else:
            path.unlink()

    def ignored(folder: str, _: list[str]) -> list[str]:
        return [".git"] if Path(folder) == source else []

    shutil.copytree(source, target, symlinks=True, ignore=ignored, dirs_exist_ok=True)


def _agent(_: Manifest, config: Config) -> Runner:
    from agent_tui._features.loops.agent_runner import agent_runner

    return agent_runner(config)


RUNNERS: dict[str, Callable[[Manifest, Config], Runner]] = {
    "stub": _stub,
    "shell": _shell,
    "python_callable": _python_callable,
    "agent": _agent,
    "codex": _codex,
    "claude-code": _claude_code,
    "antigravity": _antigravity,
    "docker": _docker,
    "worktree": _worktree,
}
