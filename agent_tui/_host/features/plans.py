"""plans."""

from agent_tui._host.session import Session


async def attach(session: Session) -> None:
    pass
