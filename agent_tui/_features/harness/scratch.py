"""A throwaway copy of the folder. It has tools of its own, whose calls are checked and recorded like any other."""

import shutil
import stat
import tempfile
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import structs

from agent_tui._agent.agent import Agent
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

TOOLS = "read_file list_files grep write_file edit_file apply_patch delete move shell job retrieve".split()
"""Those that work in a copy."""
MAX_BYTES = 2_000_000_000


class Scratch:
    """One copy. Its files stay out of the ledger; what a command there does to the real folder or for good goes in."""

    def __init__(self, context: FeatureContext, agent: Agent, name: str) -> None:
        self._context = context
        self._agent = agent
        self._name = name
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
        main = agent.tool_runner
        runner = Runner(
            sandbox=self._sandbox,
            environment=context.environment,
            unattended=lambda: main.policy.mode == "undoable",
            previews=False,
            deny=lambda: main.policy.deny,
        )
        tools = built_in_tools(replace(self._tool_context, seen=self._seen), self.jobs, runner, main.ledger)
        self._tools = {tool.spec.name: self._marked(tool) for tool in tools if tool.spec.name in TOOLS}

    @property
    def tool_runner(self) -> ToolRunner:
        """What runs calls here. It is made afresh, so that it has the session's present mode, rules and hooks."""
        main = self._agent.tool_runner
        policy = main.policy.restricted(folder=self.folder)
        hooks = replace(main.hooks, before=[self._confine, *main.hooks.before])
        tools = {name: tool for name, tool in self._tools.items() if name in main.tools}
        return replace(main, tools=tools, policy=policy, hooks=hooks)

    async def _confine(self, call: Call, intent: Intent) -> Decision | None:
        for path in intent.paths:
            if not self.folder.holds(path):
                return Decision("deny", f"{one_line(str(path))} is outside the copy {self._name}; use relative paths")
        if intent.sandbox == "left":
            return Decision("deny", "a command in a copy cannot leave the sandbox")
        return None

    def _marked(self, tool: Tool) -> Tool:
        """Wrap a tool, so that cards and the ledger say that its calls are in the copy."""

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
        """Copy the folder. This blocks, and raises `ToolError` if the folder is too large or cannot be read."""
        source = self._context.folder
        size = 0
        if source.holds_home:
            raise ToolError("A whole home folder is not copied.")

        def left_out(place: str, names: list[str]) -> list[str]:
            nonlocal size
            found = []
            for name in names:
                path = Path(place, name)
                info = path.lstat()
                if self._is_copied(path, info.st_mode):
                    size += info.st_size
                else:
                    found.append(name)
            if size > MAX_BYTES:
                raise ToolError(f"The folder is larger than {byte_size(MAX_BYTES)}, so it is not copied.")
            return names if self.stop.is_set() else found

        try:
            shutil.copytree(source.root, self.folder.root, symlinks=True, ignore=left_out)
        except shutil.Error as error:
            raise ToolError(f"The folder could not be copied: {error.args[0][0][2]}") from error

    def _is_copied(self, path: Path, mode: int) -> bool:
        is_folder = stat.S_ISDIR(mode)
        if not (is_folder or stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
            return False  # a pipe, a socket or a device
        if path.name == ".git" and not is_folder:
            return False  # it would lead back to the real repository
        if path == self.folder.root.parent:
            return False  # the copy itself, where the folder holds the temporary files
        return not self._context.tool_context.hides(path)

    async def close(self) -> None:
        await self.jobs.close()
        self._sandbox.close()
        await in_thread(self._temp.cleanup)
