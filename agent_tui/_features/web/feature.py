"""web_fetch; web_search where a service is configured; the browser where its extra is installed."""

from agent_tui._features.web.guard import Network
from agent_tui._features.web.tools import add_web_tools
from agent_tui._session.feature_context import FeatureContext

NETWORK = Network()


async def attach(context: FeatureContext) -> None:
    add_web_tools(context, NETWORK)
