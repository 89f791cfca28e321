"""The exception tree. Every message is written for the person, or the model, that has to act on it."""

from typing import Literal, Self

from agent_tui._protocol.effects import Intent

ProviderFault = Literal[
    "auth",
    "unreachable",
    "busy",
    "failing",
    "quota",
    "context",
    "rejected",
    "broken",
    "stalled",
    "no_tools",
    "slip",
    "thinking",
]
"""`busy` is an overload, which passes; `failing` is any other error of the server's own. `no_tools`: it takes no native
tools for this model. `slip`: it could not parse the model's call. `thinking`: it refuses earlier signed reasoning."""


class AgentError(Exception):
    """A failure that is shown as its message, without a traceback."""


class UsageError(AgentError):
    """Bad arguments or settings."""


class NoModelError(UsageError):
    """No model is set up, or the chosen one lacks its key."""


class StoreError(AgentError):
    """The journal, the saved copies or the evidence could not be read or written."""


class BudgetError(AgentError):
    """The cap on tokens or dollars is reached, so a request was not sent."""


class ToolError(AgentError):
    """A call cannot be carried out. The message becomes its result."""

    intent: Intent | None = None
    """What the call was after, where the message tells something of a file that policy may have closed."""
    remedy: tuple[str, str] | None = None
    """A tool that would help, and the sentence that says so. Only a model that has the tool is told."""

    def suggesting(self, tool: str, sentence: str) -> Self:
        self.remedy = tool, sentence
        return self


class ProviderError(AgentError):
    """A model request failed. `window` is the context window, where an overflow's message names it."""

    def __init__(
        self, message: str, fault: ProviderFault, retry_after: float | None = None, window: int | None = None
    ) -> None:
        super().__init__(message)
        self.fault = fault
        self.retry_after = retry_after
        self.window = window


def describe(error: BaseException) -> str:
    """One line that names the cause of any exception."""
    if isinstance(error, AgentError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return f"{type(error).__name__}: {error}"
