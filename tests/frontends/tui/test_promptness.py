import subprocess
import sys

import pytest

from agent_tui._protocol.events import Replied, TextDelta
from agent_tui._protocol.messages import Text, Usage


@pytest.mark.slow
def test_the_first_paint_waits_for_neither_the_engine_nor_markdown():
    code = "import sys, agent_tui._cli.main, agent_tui._frontends.tui.launch; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    ours = ("_agent", "_features", "_ledger", "_providers", "_session", "_tools", "_frontends.shared.markdown")
    later = ("httpx", "markdown_it", "sqlite3", *(f"agent_tui.{name}" for name in ours))
    assert "agent_tui._frontends.tui.chat.screen" in loaded
    assert [name for name in loaded if name.startswith(later)] == []


async def test_a_replys_last_words_do_not_wait_for_the_next_frame(screen):
    async with screen() as user:
        user.chat.transcript.apply(TextDelta("The last words."))
        user.chat.transcript.apply(Replied((Text("The last words."),), "end", Usage(), None))
        assert "The last words." in user.text
