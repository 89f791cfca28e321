"""web_fetch; web_search where a service is configured; the browser where its extra is installed."""

from agent_tui._host.session import Session
from agent_tui._web.guard import Network
from agent_tui._web.tools import add_web_tools

NETWORK = Network()


async def attach(session: Session) -> None:
    add_web_tools(session.kit, NETWORK)
