"""Running the app, and cleaning up however it ends."""

import asyncio
import signal
import sys
from collections.abc import Callable

from agent_tui._config.error_log import logging_errors, traced
from agent_tui._config.home import Home
from agent_tui._config.settings import Config
from agent_tui._frontends.shared.controller import SessionController
from agent_tui._frontends.shared.receipt import Receipt
from agent_tui._frontends.shared.transcript_model import TranscriptModel
from agent_tui._frontends.tui.app import AgentApp
from agent_tui._protocol.text import sanitise


def launch(config: Config, prompt: str, *, demo: bool, typed: str, light: bool, on_loaded: Callable[[], None]) -> int:
    """Run the app, and return the exit status. `on_loaded` is called after each attempt to open a session."""

    async def run() -> int:
        controller = SessionController(config, demo)
        app = AgentApp(controller, prompt, typed=typed, light=light, on_loaded=on_loaded)
        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, app.exit)
        try:
            problem = await app.run_async(mouse=config.settings.mouse)
            if app.crash:  # while the session is open, so that its secrets are taken out too
                problem = _logged(app.crash, config.home)
        finally:
            summary = _summary(app.chat.transcript.transcript_model, controller)
            farewell = controller.farewell()
            await controller.close()
        if summary and not problem:
            print(summary, end="\n\n" if farewell else "\n")
        if problem:
            print(f"agent-tui: {sanitise(problem)}", file=sys.stderr)
        if farewell and (app.crash or not problem):
            print(farewell)
        return app.return_code or 0

    return asyncio.run(run())


def _summary(transcript_model: TranscriptModel, controller: SessionController) -> str:
    """The last answer and its receipt, which stay in the terminal when the app's screen has gone."""
    blocks = transcript_model.last_turn() if controller.session else []
    for block in blocks:
        if isinstance(block, Receipt):
            block.count_lines(controller.opened.store.file_diff)
    return "\n\n".join(filter(None, (block.plain() for block in blocks)))


def _logged(crash: BaseException, home: Home) -> str:
    """Log a crash, even one from before any session was open, and return what to tell the user."""
    from agent_tui._session.user_change import own_redactor

    with logging_errors(home, own_redactor(home).text):
        return traced(crash)
