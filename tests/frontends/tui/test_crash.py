from functools import partialmethod

import pytest

from agent_tui._config.error_log import error_log_path
from agent_tui._frontends.tui.app import AgentApp
from agent_tui._frontends.tui.chat.screen import Chat
from agent_tui._frontends.tui.launch import launch


@pytest.mark.parametrize("start", ["call_later", "run_worker"])
def test_a_crash_is_logged_and_prints_no_local_variables(agent, monkeypatch, capfd, start):
    async def fail():
        key = "sk-" + "secret"
        raise RuntimeError(f"a bug with {len(key)} letters")

    monkeypatch.setattr(AgentApp, "run_async", partialmethod(AgentApp.run_async, headless=True))
    monkeypatch.setattr(Chat, "connect", lambda chat: getattr(chat, start)(fail))
    config = agent.config()
    assert launch(config, "", demo=False, typed="", light=False, on_loaded=lambda: None) == 1
    log = error_log_path(config.home)
    out, err = capfd.readouterr()
    assert out + err == f"agent-tui: RuntimeError: a bug with 9 letters (the traceback is in {log})\n"
    assert "in fail" in log.read_text() and "sk-secret" not in log.read_text()
