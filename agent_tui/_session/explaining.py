"""Judging shell lines as a session would, without opening one."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from agent_tui._agent.deleting import weighed
from agent_tui._config.settings import Config
from agent_tui._policy.policy import Decision, Policy
from agent_tui._policy.shell import parse_line
from agent_tui._protocol.text import scrub
from agent_tui._session.opening import folder_of
from agent_tui._system.sandbox.sandbox import Sandbox
from agent_tui._tools.shell import intent_of


@contextmanager
def explainer(config: Config) -> Iterator[Callable[[str], Decision]]:
    """Yield a function that judges a line. It runs no hook, and takes every file to have a copy."""
    folder = folder_of(config)
    policy = Policy(config, folder)

    def explain(command: str) -> Decision:
        if refusal := policy.refusal("shell", "read"):
            return Decision("deny", refusal)
        if "\0" in command:
            return Decision("deny", "a command cannot hold a NUL character")
        line = parse_line(scrub(command), folder.root)
        decision = policy.judge(intent_of(line, sandbox, strict=policy.mode == "undoable"))
        return weighed(decision, folder.root, None, attended=True) if decision.deletes else decision

    with closing(Sandbox(folder, config.settings)) as sandbox:
        yield explain
