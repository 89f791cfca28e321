"""Running Claude Code's hooks: the JSON that they get, and what their exit status and output mean."""

import asyncio
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from agent_tui._config.claude_hooks import ClaudeHook
from agent_tui._protocol.errors import describe
from agent_tui._protocol.events import Notice
from agent_tui._protocol.messages import AssistantMessage, Message, ResultMessage, calls_of, text_of
from agent_tui._protocol.text import one_line, sanitise
from agent_tui._session.feature_context import FeatureContext
from agent_tui._system.process import Collected, Process

_BLOCKING_STATUS = 2
_OUTPUT_BYTES = 1_000_000
_KEPT_CHARACTERS = 10_000
_PRINTS_CONTEXT = ("SessionStart", "UserPromptSubmit")
_MODES = {"ask": "default", "undoable": "acceptEdits", "all": "bypassPermissions", "read-only": "plan"}

Verdict = Literal["", "allow", "ask", "block"]
_VERDICTS: dict[str, Verdict] = {"allow": "allow", "approve": "allow", "ask": "ask", "deny": "block", "block": "block"}


@dataclass(frozen=True)
class Said:
    """What one hook answered. `context` is for the model, and with `stops` the whole turn is to end."""

    verdict: Verdict = ""
    reason: str = ""
    context: str = ""
    stops: bool = False


class Runner:
    """Runs hooks for one session. A hook that fails stops nothing, and the user is told."""

    def __init__(self, context: FeatureContext) -> None:
        self._context = context
        self._named: set[str] = set()

    async def run(self, hooks: Sequence[ClaudeHook], facts: Mapping[str, Any]) -> list[Said]:
        """Run hooks at the same time, outside the sandbox. The same command runs once."""
        distinct = {(hook.command, hook.args): hook for hook in hooks}
        if not distinct:
            return []
        context = self._context
        with tempfile.TemporaryDirectory(prefix="agent-tui-hook-") as scratch:
            transcript = Path(scratch, "transcript.jsonl")
            transcript.write_text("".join(_transcript(context.history.messages)))
            common = {
                "session_id": context.session_id,
                "transcript_path": str(transcript),
                "cwd": str(context.folder.root),
                "permission_mode": _MODES[context.policy.shown_mode],
                "hook_event_name": hooks[0].event,
            }
            if context.agent_id:
                common["agent_id"] = context.agent_id
            given = Path(scratch, "input.json")
            given.write_text(json.dumps({**common, **facts}) + "\n")
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(self._answer(hook, given)) for hook in distinct.values()]
        return [task.result() for task in tasks]

    def tell_model(self, answers: Iterable[Said]) -> None:
        """Give the acting agent the context that hooks have added."""
        for said in answers:
            if said.context:
                self._context.note(f"[A hook adds:]\n{said.context}")

    async def _answer(self, hook: ClaudeHook, given: Path) -> Said:
        try:
            status, output, errors = await self._execute(hook, given)
        except OSError as error:
            self._warn(hook, f"failed: {describe(error)}")
            return Said()
        if status == _BLOCKING_STATUS:
            return Said("block", self._cleaned(errors) or "it gave no reason")
        if status != 0:
            self._warn(hook, f"failed with exit {status}, which blocks nothing: {one_line(self._cleaned(errors), 300)}")
            return Said()
        try:
            answer = json.loads(output)
        except (ValueError, RecursionError):
            answer = None
        if isinstance(answer, dict):
            return self._understood(hook, answer)
        return Said(context=self._cleaned(output) if hook.event in _PRINTS_CONTEXT else "")

    async def _execute(self, hook: ClaudeHook, given: Path) -> tuple[int, str, str]:
        """Return a hook's exit status, its output and its errors."""
        context = self._context
        variables = {"CLAUDE_PROJECT_DIR": str(hook.project)}
        exports = given.with_name("exports")
        if hook.event == "SessionStart":
            variables["CLAUDE_ENV_FILE"] = str(exports)
        errors = Collected(_OUTPUT_BYTES)
        with given.open("rb") as stdin, tempfile.TemporaryFile() as stdout:
            process = Process(
                _command(hook), context.folder.root, context.environment | variables, errors, stdin=stdin, stdout=stdout
            )
            if await process.status_within(hook.timeout) is None:
                raise OSError(f"it took over {hook.timeout:g} s")
            stdout.seek(0)
            output = stdout.read(_OUTPUT_BYTES)
        if hook.event == "SessionStart" and os.path.exists(exports):
            self._not_honoured("CLAUDE_ENV_FILE")
        return process.exited.result(), output.decode(errors="replace"), errors.tail.decode(errors="replace")

    def _understood(self, hook: ClaudeHook, answer: dict[str, Any]) -> Said:
        """Read a hook's JSON output."""
        specific = _table(answer.get("hookSpecificOutput"))
        request = _table(specific.get("decision"))
        if message := answer.get("systemMessage"):
            self._context.emit(Notice(self._cleaned(message), "warning"))
        if answer.get("continue") is False:
            return Said("block", self._cleaned(answer.get("stopReason") or "it gave no reason"), stops=True)

        decision = specific.get("permissionDecision") or request.get("behavior") or answer.get("decision")
        verdict = _VERDICTS.get(str(decision), "")
        reason = specific.get("permissionDecisionReason") or request.get("message") or answer.get("reason")
        fields = {*specific, *request}
        for field in sorted(fields & {"updatedToolOutput", "updatedMCPToolOutput", "updatedPermissions"}):
            self._not_honoured(field)
        if verdict != "block" and "updatedInput" in fields:  # the hook approved another call than this one
            self._not_honoured("updatedInput")
            verdict = "ask"
            reason = "it would rewrite the call, which hooks cannot do here"
        elif decision == "defer":
            verdict = "ask"
        added = self._cleaned(specific.get("additionalContext") or "")
        return Said(verdict, self._cleaned(reason or "it gave no reason"), added, bool(request.get("interrupt")))

    def _cleaned(self, printed: object) -> str:
        return self._context.redactor.output(sanitise(str(printed))).strip()[:_KEPT_CHARACTERS]

    def _warn(self, hook: ClaudeHook, what: str) -> None:
        label = one_line(self._cleaned(hook.command), 60)
        self._context.emit(Notice(f"The {hook.event} hook `{label}` {what}".rstrip(": "), "warning"))

    def _not_honoured(self, what: str) -> None:
        if what not in self._named:
            self._named.add(what)
            self._context.emit(Notice(f"A hook used {what}, which has no effect here.", "warning"))


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _command(hook: ClaudeHook) -> list[str]:
    if hook.args is None:
        return ["bash", "-c", hook.command]
    return [word.replace("${CLAUDE_PROJECT_DIR}", str(hook.project)) for word in (hook.command, *hook.args)]


def _transcript(messages: Sequence[Message]) -> Iterator[str]:
    """The conversation, in the lines of Claude Code's own record. Hooks search it as text, so it has no spaces."""
    content: str | list[dict[str, Any]]
    for message in messages:
        role = "user"
        if isinstance(message, AssistantMessage):
            role = "assistant"
            content = [{"type": "text", "text": text_of(message.parts)}]
            for call in calls_of(message.parts):
                content.append({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments})
        elif isinstance(message, ResultMessage):
            content = [{"type": "tool_result", "tool_use_id": message.id, "content": message.content}]
        else:
            content = message.text
        yield json.dumps({"type": role, "message": {"role": role, "content": content}}, separators=(",", ":")) + "\n"
