"""Running the app, and cleaning up however it ends."""

import asyncio
import signal
import sys

from agent_tui._config.settings import Config
from agent_tui._frontends.shared.controller import SessionController
from agent_tui._frontends.tui.app import AgentApp
from agent_tui._protocol.text import sanitise


def launch(config: Config, prompt: str, demo: bool, typed: str, light: bool) -> int:
    async def run() -> int:
        controller = SessionController(config, demo)
        app = AgentApp(controller, prompt, typed, light)
        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, app.exit)
        try:
            problem = await app.run_async(mouse=config.settings.mouse)
        finally:
            farewell = controller.farewell()
            await controller.close()
        if problem:
            print(f"agent-tui: {sanitise(problem)}", file=sys.stderr)
        elif farewell:
            print(farewell)
        return app.return_code or 0

    sys.setswitchinterval(0.001)  # a thread that loads or copies must not hold up a key's echo
    return asyncio.run(run())
