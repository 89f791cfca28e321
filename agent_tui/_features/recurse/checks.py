"""The deterministic check that a leaf's answer has to pass."""

import shlex

from agent_tui._agent.authorizer import Origin
from agent_tui._features.checks.judges import Judge, Judgement
from agent_tui._protocol.errors import AgentError, ToolError
from agent_tui._protocol.text import one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._store.secret_files import MARKER

_SECONDS = 600
_CRITIQUE_CHARACTERS = 4000
_NOT_RUN = ("126", "127")


def _arguments(line: str, answer: str) -> dict[str, object]:
    return {"command": f"{{ {line}\n}} <<< {shlex.quote(answer)}", "timeout": _SECONDS}


async def require_allowed(context: FeatureContext, line: str) -> None:
    """So that no worker is paid for an answer that could never be checked."""
    try:
        await context.check("shell", _arguments(line, ""))
    except ToolError as error:
        raise ToolError(f"The check could not be run, so nothing was started. {error}") from error


def by_command(context: FeatureContext, line: str, origin: Origin) -> Judge:
    """It gets the answer as its input. Only an exit status of its own is a verdict."""

    async def judge(_: str, answer: str) -> Judgement:
        given = context.redacted(answer).replace(MARKER, "(redacted)").replace("\0", "")
        result = await context.call("shell", _arguments(line, given), origin)
        if result.ok:
            return Judgement("satisfied")
        word, _, status = result.summary.replace(",", " ").partition(" ")
        unparsed = "bash: -c: line" in result.content
        if result.status != "failed" or word != "exit" or status.split()[0] in _NOT_RUN or unparsed:
            raise AgentError(one_line(result.content, 300))
        return Judgement("needs_revision", result.content[-_CRITIQUE_CHARACTERS:])

    return judge
