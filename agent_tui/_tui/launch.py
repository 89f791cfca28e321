"""Running the app, and cleaning up however it ends."""

import asyncio
import signal
import sys

from agent_tui._config.settings import Config
from agent_tui._protocol.text import sanitise
from agent_tui._tui.app import AgentApp
from agent_tui._tui.link import Link


def launch(config: Config, prompt: str, demo: bool) -> int:
    async def run() -> int:
        link = Link(config, demo)
        app = AgentApp(link, prompt)
        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, app.exit)
        try:
            problem = await app.run_async()
        finally:
            entry = link.session.archive.entry if link.session and not link.demo else None
            await link.close()
        if problem:
            print(f"agent-tui: {sanitise(problem)}", file=sys.stderr)
        elif entry and entry.path and entry.updated:
            print(f"To go on with this session: agent-tui --resume {entry.id}")
        return app.return_code or 0

    return asyncio.run(run())
