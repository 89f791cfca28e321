"""A throwaway copy of the folder, with tools of its own on the session's route."""

import copy
import shutil
import stat
import tempfile
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import structs

from agent_tui._agent.tool_runner import ToolRunner
from agent_tui._policy.policy import Decision
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._protocol.messages import Call
from agent_tui._protocol.text import byte_size, one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._system.folder import Folder, real
from agent_tui._system.sandbox.sandbox import Sandbox
from agent_tui._system.threads import in_thread
from agent_tui._tools.jobs import Jobs
from agent_tui._tools.shell import Runner
from agent_tui._tools.table import built_in_tools

TOOLS = (
    "read_file", "list_files", "grep", "write_file", "edit_file", "delete", "move", "shell", "job", "retrieve",
)  # fmt: skip
MAX_BYTES = 2_000_000_000


class Scratch:
    """Its own files stay out of the ledger. What a command there does to the real folder, or for good, goes in."""

    def __init__(self, context: FeatureContext, name: str) -> None:
        self._context, self._name = context, name
        self._temp = tempfile.TemporaryDirectory(prefix="agent-tui-", ignore_cleanup_errors=True)
        self.folder = Folder(real(self._temp.name) / name, (), context.folder.private)
        self._seen: dict[str, str] = {}
        self._tool_context = replace(
            context.tool_context, folder=self.folder, hides=lambda path: self.tool_runner.policy.hides(path)
        )
        self.jobs = Jobs(self._tool_context)
        self._sandbox = Sandbox(self.folder, context.config.settings)
        self.stop = threading.Event()
        """Breaks off `fill`."""
        main = context.main.tool_runner
        runner = Runner(self._sandbox, context.environment, lambda: main.policy.mode == "undoable", previews=False)
        tools = built_in_tools(replace(self._tool_context, seen=self._seen), self.jobs, runner, main.ledger)
        self._tools = {tool.spec.name: self._marked(tool) for tool in tools if tool.spec.name in TOOLS}

    @property
    def tool_runner(self) -> ToolRunner:
        """Made afresh, so that it has the session's mode, rules and hooks of this moment."""
        main = self._context.main.tool_runner
        policy = copy.copy(main.policy)
        policy.folder = self.folder
        hooks = replace(main.hooks, before=[self._confine, *main.hooks.before])
        tools = {name: tool for name, tool in self._tools.items() if name in main.tools}
        return replace(main, tools=tools, policy=policy, hooks=hooks)

    async def _confine(self, call: Call, intent: Intent) -> Decision | None:
        if outside := next((path for path in intent.paths if not self.folder.holds(path)), None):
            return Decision("deny", f"{one_line(str(outside))} is outside the copy {self._name}; use relative paths")
        return Decision("deny", "a command in a copy cannot leave the sandbox") if intent.sandbox == "left" else None

    def _marked(self, tool: Tool) -> Tool:
        def prepare(arguments: dict[str, Any]) -> Action:
            action = tool.prepare(arguments)

            async def run(output: Output) -> ToolOutcome:
                outcome = await action.run(output)
                self._seen.update(outcome.seen)
                return replace(outcome, seen=())  # it says nothing of the real files of those names

            intent = action.intent
            what = "this command" if intent.shell else f"{intent.tool} on {intent.subject}"
            intent = structs.replace(
                intent,
                subject=f"{intent.subject} (in {self._name})",
                question=f"Run {what} in the copy {self._name}?",
                keeps_own_record=intent.shell is None,
                gaps="" if intent.effect == "read" else "the files of the copy",
            )
            return replace(action, intent=intent, run=run)

        return replace(tool, prepare=prepare)

    def fill(self) -> None:
        """Without what policy hides, pipes and sockets, and a `.git` that would lead back to the real repository."""
        source, size = self._context.folder, 0
        if source.holds_home:
            raise ToolError("A whole home folder is not copied.")

        def left_out(place: str, names: list[str]) -> list[str]:
            nonlocal size
            found = []
            for name in names:
                info = (path := Path(place, name)).lstat()
                is_folder = stat.S_ISDIR(info.st_mode)
                if (
                    not (is_folder or stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode))
                    or (name == ".git" and not is_folder)
                    or path == self.folder.root.parent
                    or self._context.tool_context.hides(path)
                ):
                    found.append(name)
                else:
                    size += info.st_size
            if size > MAX_BYTES:
                raise ToolError(f"The folder is larger than {byte_size(MAX_BYTES)}, so it is not copied.")
            return names if self.stop.is_set() else found

        try:
            shutil.copytree(source.root, self.folder.root, symlinks=True, ignore=left_out)
        except shutil.Error as error:
            raise ToolError(f"The folder could not be copied: {error.args[0][0][2]}") from error

    async def close(self) -> None:
        await self.jobs.close()
        self._sandbox.close()
        await in_thread(self._temp.cleanup)
