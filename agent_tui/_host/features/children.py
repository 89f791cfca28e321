"""The delegate tool, /delegate and /agents."""

from msgspec import Struct, structs

from agent_tui._engine.bounds import Halt
from agent_tui._host.responses import Perform, Slash, leading_options
from agent_tui._host.session import Session
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Notice
from agent_tui._protocol.text import one_line
from agent_tui._workflows.delegate import delegate_tool
from agent_tui._workflows.roles import read_role, role_files


class Delegation(Struct, frozen=True):
    role: str = ""
    model: str = ""
    read_only: bool = False


def delegate(session: Session, tasks: list[str], how: Delegation) -> Perform:
    if not tasks:
        raise UsageError("Write a task after /delegate, or several, one to a line.")

    if not session.config.settings.children.depth:
        raise UsageError("Child agents are turned off (the setting children.depth).")

    async def work() -> Halt:
        result = await session.kit.call("delegate", {"tasks": tasks, **structs.asdict(how)}, "user")
        if not (children := [child for child in session.family.children if child.agent.depth == 1]):
            return Halt("denied" if result.status in ("denied", "declined") else "error", result.content.strip())
        session.kit.report(result.content)
        if result.ok and all(child.state == "done" for child in children):
            return Halt("end")
        spent = session.kit.main.loop.bounds.overspent()  # with no top-up, which would start every task again
        return Halt("budget", spent.detail) if spent else Halt("error", "Not every child finished.")

    return Perform("\n".join(["/delegate", *tasks]), work)


def _delegate(session: Session, argument: str) -> Perform:
    how, tasks = leading_options(argument, Delegation)
    return delegate(session, [line.strip() for line in tasks.splitlines() if line.strip()], how)


def _agents(session: Session, _: str) -> Notice:
    lines = []
    for name in role_files(session.kit):
        try:
            lines.append(f"{name}: {one_line(read_role(session.kit, name).description) or 'no description'}")
        except UsageError as error:
            lines.append(f"{name}: {error}")
    return Notice("\n".join(lines) or "There are no roles. Each is a Markdown file in .agent-tui/agents/.")


async def attach(session: Session) -> None:
    if session.config.settings.children.depth:
        session.kit.add(delegate_tool(session.kit, session.family))
    session.offer(
        Slash("delegate", "[--role NAME] TASK", "Hand tasks to child agents, one to a line", _delegate),
        Slash("agents", "", "List the roles for child agents", _agents),
    )
