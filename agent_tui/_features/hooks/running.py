"""Which calls a hook is for, and running its command."""

import json
import re
import tempfile
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec

from agent_tui._config.settings import Hook
from agent_tui._config.tool_names import our_tool_name
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import AgentError, UsageError
from agent_tui._protocol.messages import Call
from agent_tui._protocol.text import one_line, sanitise
from agent_tui._session.feature_context import FeatureContext
from agent_tui._system.process import Collected, Process
from agent_tui._system.sandbox.backend import Launch

_OUTPUT_BYTES = 1_000_000


class ShellHook:
    """One `[[hooks]]` table of the settings, in a session. Raises `UsageError` for a pattern that is not valid."""

    def __init__(self, context: FeatureContext, settings: Hook) -> None:
        self.context = context
        self.settings = settings
        self.label = f"`{one_line(settings.run, 60)}`"
        self._tools = [our_tool_name(name.strip()) for names in settings.tools for name in names.split("|")]
        try:
            self._spec = GitIgnoreSpec.from_lines(settings.paths) if settings.paths else None
        except (ValueError, re.error) as error:
            raise UsageError(f"The `paths` of the hook {self.label} are not valid: {error}.") from error

    def matching(self, paths: Iterable[Path]) -> list[Path]:
        """Return those of the paths that it is for."""
        name = self.context.folder.name
        return [path for path in dict.fromkeys(paths) if self._spec is None or self._spec.match_file(name(path))]

    def runs_for(self, call: Call, intent: Intent) -> list[list[Path]]:
        """Return the paths of each run that a call brings about. A patch counts as an edit of each of its files."""
        is_patch = intent.tool == "apply_patch"
        tools = [call.name, *(tool for tool, _ in intent.also)]
        if is_patch:
            tools += ["apply_patch", "edit_file", "write_file"]
        if not any(fnmatchcase(tool, pattern) for tool in tools for pattern in self._tools):
            return []
        paths = self.matching(intent.writes or intent.paths)
        if is_patch:
            return [[path] for path in paths]
        return [paths] if paths or self._spec is None else []

    async def run_for(self, call: Call, intent: Intent, paths: list[Path], **more: Any) -> tuple[int, str]:
        """Run it outside the sandbox, with the facts of the call as JSON on its input."""
        named = [str(path) for path in paths]
        facts = {"tool": call.name, "arguments": call.arguments, "effect": intent.effect, "paths": named}
        variables = {"AGENT_TUI_TOOL": call.name, "AGENT_TUI_PATH": named[0] if named else ""}
        given = json.dumps({"on": self.settings.on, "agent": self.context.agent_id, **facts, **more})
        return await self.run(Launch(["bash", "-c", self.settings.run]), variables, given)

    async def run(self, launch: Launch, variables: Mapping[str, str], given: str = "") -> tuple[int, str]:
        """Return a command's exit status and its last output. Raises `AgentError` if it takes too long."""
        output = Collected(_OUTPUT_BYTES)
        with tempfile.TemporaryFile("w+") as file:
            file.write(given)
            file.seek(0)
            environment = {**self.context.environment, **variables}
            root = self.context.folder.root
            process = Process(launch.command, root, environment, output, file, confinement=launch.confinement)
            status = await process.status_within(self.settings.timeout)
        if status is None:
            raise AgentError(f"{self.label} took over {self.settings.timeout:g} s")
        return status, self.cleaned(output.tail.decode(errors="replace"))

    def cleaned(self, printed: str) -> str:
        return self.context.redactor.output(sanitise(printed)).strip("\n")
