import pytest

from agent_tui._config.settings import Start
from agent_tui._store.paged import _File
from tests.support.agent import call


@pytest.mark.parametrize("ephemeral", [True, False])
async def test_only_a_saved_sessions_transcript_is_paged_to_disk(agent, screen, monkeypatch, ephemeral):
    pages = []
    write = _File.write
    monkeypatch.setattr(_File, "write", lambda file, items: pages.append(repr(items)) or write(file, items))
    replies = [call("write_file", path=str(number), content="") for number in range(8)]
    async with screen(*replies, "All written.", start=Start(ephemeral=ephemeral)) as ui:
        await ui.send("Something private.")
        await ui.sees("All written.")
    assert any("Something private." in page for page in pages) != ephemeral
