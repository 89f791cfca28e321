"""`serve acp`: the Agent Client Protocol, by which editors drive an agent."""

from functools import partial

from agent_tui._config.settings import Config
from agent_tui._frontends.serve.acp.server import converse
from agent_tui._frontends.serve.channel import over_stdio


def serve(config: Config) -> int:
    """Serve an editor over standard input and output, and return the exit status."""
    return over_stdio(partial(converse, config))
