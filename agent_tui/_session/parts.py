"""What an open session is made of."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from agent_tui._agent.agent import Agent
from agent_tui._agent.approvals import Approvals
from agent_tui._agent.limits import Limits
from agent_tui._agent.subagents import Subagents
from agent_tui._config.settings import Config
from agent_tui._policy.policy import Policy
from agent_tui._protocol.events import Notice
from agent_tui._session.models import ModelPool
from agent_tui._session.responses import Slash
from agent_tui._session.store import SessionStore
from agent_tui._system.sandbox.sandbox import Sandbox
from agent_tui._tools.define import ToolContext
from agent_tui._tools.jobs import Jobs

if TYPE_CHECKING:
    import asyncio

    from agent_tui._session.opening import SessionOpener


@dataclass
class SessionParts:
    """The insides of a session. Front ends see them through `Session`, and features through `FeatureContext`."""

    store: SessionStore
    policy: Policy
    limits: Limits
    approvals: Approvals
    main: Agent
    subagents: Subagents
    models: ModelPool
    tool_context: ToolContext
    jobs: Jobs
    environment: dict[str, str]
    resources: AsyncExitStack
    protection: "asyncio.Task[str]"
    sandbox: Sandbox
    open_session: "SessionOpener"
    slashes: dict[str, Slash]
    notices: list[Notice] = field(default_factory=list)
    prompt: list[str] = field(default_factory=list)
    on_start: list[Callable[[], None]] = field(default_factory=list)
    before_turn: list[Callable[[], Awaitable[None]]] = field(default_factory=list)

    @property
    def config(self) -> Config:
        """It changes with the model."""
        return self.models.config
