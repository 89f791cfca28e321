"""A shell command as the check.

It may run what the agent wrote, so it goes through the shell tool: policy, sandbox and ledger all apply.
"""

import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass

from agent_tui._agent.authorizer import Origin
from agent_tui._features.checks.driver import Ruling
from agent_tui._features.checks.judges import Judge, Judgement
from agent_tui._protocol.effects import CommandEnd
from agent_tui._protocol.errors import AgentError, ToolError
from agent_tui._protocol.events import ToolResult
from agent_tui._protocol.text import one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._store.secret_files import MARKER
from agent_tui._system.threads import in_thread
from agent_tui._tools.shell_arguments import timeout_argument

DEFAULT_SECONDS = 600
_CRITIQUE_CHARACTERS = 4000
_NOT_EXECUTABLE = 126
_NOT_FOUND = 127
# Bash has no exit status that tells these two from a failure of the command, so its own words are read.
_MISSING_PROGRAM = re.compile(r"([^\s:/]+): command not found")
_SYNTAX_ERROR = "bash: -c: line"
_FIRST_PROGRAM = re.compile(r"(?:cd [\w./-]+ *&& *)?([\w.+-]+)(?: +[^ (]| *$)")
"""A program that is looked for on the PATH. A script that is named by its path may be for the agent to write."""


@dataclass(frozen=True)
class CommandCheck:
    """A shell line that passes by exiting with 0.

    A gate runs the agent's code, so a time-out, a crash or a missing script is a failure that another lap can fix.
    A check `of_answer` runs none, so there the same ends show that the check itself is broken.
    """

    context: FeatureContext
    line: str
    origin: Origin = "user"
    timeout: float = DEFAULT_SECONDS
    unsandboxed: bool = False
    of_answer: bool = False

    async def run(self, answer: str = "") -> Ruling:
        """Run the command, with `answer` as its input if it checks one. Raises `AgentError` if it gave no verdict."""
        arguments: dict[str, object] = {"command": self._line_for(answer), "timeout": timeout_argument(self.timeout)}
        if self.unsandboxed:
            arguments["outside_sandbox"] = True
        result = await self.context.call("shell", arguments, self.origin)
        end = result.command
        if end is None or result.status not in ("ok", "failed") or self._is_broken(end, result.content):
            raise AgentError(self._complaint(result))
        return Ruling(result.ok, self._describe(end), result.content, evidence=result.evidence)

    async def require_allowed(self) -> None:
        """Raise `ToolError` if policy would deny the command, so that no work is paid for that cannot be checked."""
        await self.context.check("shell", {"command": self._line_for("")})

    async def require_installed(self) -> None:
        """Raise `AgentError` if the command's first program is mistyped."""
        match = _FIRST_PROGRAM.match(self.line)
        if match is None or "||" in self.line:
            return
        program = match[1]
        # Bash is asked, since it knows its built-ins and keywords too.
        lookup = ["bash", "-c", 'command -v -- "$0"', program]
        found = await in_thread(lambda: subprocess.run(lookup, env=self.context.environment, capture_output=True))
        if not found.stdout:
            raise AgentError(f"The gate could not run: {program}: command not found.")

    def _line_for(self, answer: str) -> str:
        if not self.of_answer:
            return self.line
        # The shell tool refuses a line that holds the redaction marker or a NUL.
        given = self.context.redacted(answer).replace(MARKER, "(redacted)").replace("\0", "")
        return f"{{ {self.line}\n}} <<< {shlex.quote(given)}"

    def _is_broken(self, end: CommandEnd, output: str) -> bool:
        if end.status == 0:
            return False
        if self.of_answer:
            exited = end.status is not None and end.status > 0
            return not exited or end.status in (_NOT_EXECUTABLE, _NOT_FOUND) or _SYNTAX_ERROR in output
        missing = _MISSING_PROGRAM.search(output)
        if missing is None or end.status != _NOT_FOUND:
            return False
        return missing[1] in self.line.split() and not shutil.which(missing[1])

    def _complaint(self, result: ToolResult) -> str:
        if self.of_answer:
            return one_line(result.content, 300)
        missing = _MISSING_PROGRAM.search(result.content)
        return f"The gate could not run: {one_line(missing[0] if missing else result.summary)}."

    def _describe(self, end: CommandEnd) -> str:
        if end.status is None:
            return f"timed out after {self.timeout:g} s"
        text = f"exit {end.status}" if end.status >= 0 else f"killed by signal {-end.status}"
        return f"{text}, left job {end.job}" if end.job else text


def by_command(context: FeatureContext, line: str, origin: Origin) -> Judge:
    """Make a judge of a command that gets the answer as its input."""
    check = CommandCheck(context, line, origin=origin, of_answer=True)

    async def judge(_: str, answer: str) -> Judgement:
        ruling = await check.run(answer)
        if ruling.passed:
            return Judgement("satisfied")
        return Judgement("needs_revision", ruling.output[-_CRITIQUE_CHARACTERS:])

    return judge


async def require_allowed(context: FeatureContext, line: str) -> None:
    """Raise `ToolError` if policy would deny the judge that `by_command` makes of this line."""
    try:
        await CommandCheck(context, line, of_answer=True).require_allowed()
    except ToolError as error:
        raise ToolError(f"The check could not be run, so nothing was started. {error}") from error
