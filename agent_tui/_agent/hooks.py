"""Where the user's own code has a say in a call or a request."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace

from agent_tui._agent.context.units import Unit
from agent_tui._config.error_log import traced
from agent_tui._policy.policy import Decision
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.events import Compacted
from agent_tui._protocol.interfaces import ToolOutcome
from agent_tui._protocol.messages import Call, Request

_STRICTNESS = ("allow", "ask", "deny")


@dataclass
class Hooks:
    """The callbacks that run before and after each call, and before each request to the model."""

    before: list[Callable[[Call, Intent], Awaitable[Decision | None]]] = field(default_factory=list)
    answering: list[Callable[[Call, Intent, Decision], Awaitable[Decision | None]]] = field(default_factory=list)
    """Where policy asks and no `before` hook does, they may answer in the user's place."""
    after: list[Callable[[Call, Intent, ToolOutcome], Awaitable[str]]] = field(default_factory=list)
    """What they return is added to the result. They run inside the call's effect, so what they change is its own."""
    later: list[Callable[[Call, Intent, ToolOutcome], Awaitable[str]]] = field(default_factory=list)
    """Like `after`, but they run once the call's effect is recorded, and may record one of their own."""
    trim: list[Callable[[Sequence[Unit]], Awaitable[Compacted | None]]] = field(default_factory=list)
    """They may shorten the history before a step."""
    assemble: list[Callable[[Request], Awaitable[Request]]] = field(default_factory=list)
    """They may rewrite a request before it is sent."""

    async def review(self, call: Call, intent: Intent, decision: Decision) -> Decision:
        """Run the `before` hooks, which can only tighten the decision, and deny if they fail. Then the `answering`."""
        has_objection = False
        for hook in self.before:
            if decision.action == "deny":
                break
            try:
                said = await hook(call, intent)
            except Exception as error:
                said = Decision("deny", f"a policy hook failed ({traced(error)})")
            has_objection |= said is not None and said.action != "allow"
            if said and _STRICTNESS.index(said.action) > _STRICTNESS.index(decision.action):
                decision = said
            elif said and said.action == decision.action == "ask" and said.reason not in decision.reason:
                decision = replace(decision, reason=f"{decision.reason}, and {said.reason}")
        for answer in self.answering:
            if decision.action == "ask" and not has_objection:
                decision = await answer(call, intent, decision) or decision
        return decision
