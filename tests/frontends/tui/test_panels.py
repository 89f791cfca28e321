import re
import tracemalloc
from functools import partial

import pytest

from agent_tui._config.settings import Start
from agent_tui._frontends.tui.presenter import present
from agent_tui._frontends.tui.views import open_link
from agent_tui.testing import Reply
from tests.support.agent import call, until
from tests.support.files import put


@pytest.mark.slow
async def test_the_ledger_shows_diffs_and_undoes_one_change_a_turn_or_all(screen, folder):
    writes = [call("write_file", path=name, content=f"text of {name}\n") for name in "abc"]
    async with screen(writes[0], "One.", *writes[1:], "Two.", prompt="Go") as ui:
        await ui.send("More")
        await ui.sees("Two.")
        await ui.idle()
        await ui.send("/ledger")
        await ui.sees("c  created", "+ text of c")
        for key, said, left in (
            ("u", "Undid c3.", "ab"),
            ("r", "Redid c3.", "abc"),
            ("t", "Undid c3, c2.", "a"),
            ("A", "Undid c1.", ""),
        ):
            await ui.press(key)
            await ui.sees(said)
            await ui.idle()
            assert sorted(path.name for path in folder.iterdir()) == list(left)


async def test_a_conflict_in_the_ledger_leads_to_its_question(screen, folder):
    async with screen(call("write_file", path="a", content="agent"), "Done.", prompt="Go") as ui:
        await ui.sees("Done.")
        await ui.idle()
        put(folder, {"a": "user"})
        await ui.send("/ledger")
        await ui.sees("a  created")
        await ui.press("u")
        await ui.sees("Undo 1 file anyway?", "left a")
        await ui.answer("n")
        assert (folder / "a").read_text() == "user"


@pytest.mark.slow
async def test_100_mb_of_output_is_paged_and_searched_without_being_loaded(agent, screen):
    await agent.open(approve="all")
    half = "yes 'a line of a very long build log, padded to fifty.' | head -c 50000000"
    assert (await agent.run(f"{half}; echo NEEDLE one; {half}; echo NEEDLE two; echo the end")).size > 100_000_000
    await agent.close()
    async with screen(start=Start(latest=True)) as ui:
        tracemalloc.start()
        try:
            await ui.send("/evidence e1")
            await ui.sees("line 1 of 2,000,003 · 100 MB")
            await ui.press("slash", *"needle", "enter")
            await ui.sees("1000001 NEEDLE one")
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert peak < 40_000_000
        await ui.press("n")
        await ui.sees("NEEDLE two", "the end")
        await ui.press("N")
        await ui.sees("NEEDLE one")
        await ui.press("colon", "7", "7", "enter")
        await ui.sees("     77 a line")
        await ui.press("tab", "slash", *"Cut", "enter")
        await ui.sees("[Cut: ")


@pytest.mark.slow
async def test_one_endless_line_can_be_paged_to_its_end(screen, folder):
    put(folder, {"f": "start " + "漢x" * 200_000 + " finish"})
    async with screen(call("shell", command="cat f"), "Done.", prompt="Go", size=(80, 30)) as ui:
        await ui.sees("Done.")
        await ui.send("/evidence e1")
        await ui.sees("1 start")
        await ui.press("G")
        await ui.sees("ish")
        end = ui.app.focused.top
        await ui.press("pageup", "pagedown", "down")
        await until(lambda: ui.app.focused.top == end)


@pytest.mark.slow
@pytest.mark.parametrize("query", [r"(\w+ ?)+timeout|word", "x{99999999999}|word"])
async def test_no_search_freezes_or_ends_the_app(screen, folder, query):
    (folder / "a.txt").write_text("word " * 12 + "!\n")
    async with screen(call("read_file", path="a.txt"), "Read.", prompt="Go", size=(60, 12)) as ui:
        await ui.sees("Read.")
        await ui.send("/evidence e1")
        await ui.sees("word word")
        await ui.press("slash", *query, "enter")
        await until(lambda: re.search("Found|not found|too slow", ui.text))


@pytest.mark.slow
async def test_a_result_that_is_cut_to_fit_a_small_window_is_shown_as_that(screen, folder):
    put(folder, {"f": "a line of the log, number 1234567\n" * 2000})
    cat = Reply(calls=[("shell", {"command": "cat f"})], usage=None)
    async with screen(cat, "Done.", prompt="Go", context_window=8192) as ui:
        await ui.sees("the latest results were cut to 8,000 characters", "Done.")
        await ui.send("/evidence e1")
        await ui.sees("It was cut further to make room: the model has 8")


async def test_the_ledger_has_prompts_whole_names_and_counts(screen):
    name = "packages/storefront/src/components/checkout/ShippingAddressForm.tsx"
    async with screen(
        call("write_file", path=name, content="a\nb\n"), "Done.", prompt="Add the form", size=(140, 24)
    ) as ui:
        await ui.sees("Done.")
        await ui.send("/ledger")
        await ui.sees("t1 Add the form", f"write {name}", "+2")


@pytest.mark.slow
async def test_text_is_found_in_all_results_and_a_hit_opens_at_its_line(screen):
    commands = ("seq 300; echo 'got [rate] 7'", "echo rare", "seq 9; echo '[RATE] limit'")
    async with screen(*(call("shell", command=each) for each in commands), "Done.", prompt="Go", approve="all") as ui:
        await ui.sees("Done.")
        await ui.send("/evidence [rate]")
        await ui.sees("2 lines with [rate], in 2 results", "e3:10", "e1:301", "10 [RATE] limit")
        await ui.press("n")
        await ui.sees("301 got [rate] 7")
        assert "What the model saw" not in ui.text
        await ui.press("slash", *"absent", "enter")
        await ui.sees("No result holds absent.")


@pytest.mark.slow
async def test_links_open_a_child_a_result_a_change_and_a_file_or_say_that_there_is_none(screen, folder):
    put(folder, {"notes.txt": "".join(f"note {n}\n" for n in range(1, 200)), ".env": "API_TOKEN=hunter2hunter2\n"})
    child = (call("read_file", path="notes.txt"), "The notes are numbered.")
    replies = (call("delegate", tasks=["Read the notes"]), *child, call("write_file", path="a", content="A\n"), "Done.")
    async with screen(*replies, prompt="Go") as ui:
        await ui.sees("Done.")
        for target, *shown in (
            ("a1", "Child agent a1", "Read the notes", "Read notes.txt", "The notes are numbered."),
            ("e2:150", "150│note 150"),
            ("c1", "Ledger", "+ A"),
            ("a:1", "Review", "+ A"),
            ("notes.txt:120", "120 note 120"),
            (".env:1", "API_TOKEN=[REDACTED]"),
        ):
            present(ui.chat, partial(open_link, ui.chat, target))
            await ui.sees(*shown)
            await ui.press("escape")
        for target, said in (("e9", "no evidence"), ("c9", "no c9"), ("a9", "no child"), ("b.py:3", "no file b.py")):
            present(ui.chat, partial(open_link, ui.chat, target))
            await ui.sees(said)


@pytest.mark.slow
async def test_a_check_opens_at_its_verdict_and_an_undo_outdates_it(screen, folder):
    put(folder, {"check.sh": "seq 500; echo all $((250 * 2)) passed"})
    writes = [call("write_file", path=name, content="x") for name in "ab"]
    async with screen(*writes, call("shell", command="sh check.sh"), "Done.", prompt="Go", approve="all") as ui:
        await ui.sees("no file changed after it")
        await ui.idle()
        await ui.send("/evidence e3")
        await ui.sees("of 501", "all 500 passed")
        await ui.press("escape")
        await ui.send("/undo c1")
        await ui.sees("passed (e3) · before the undo")
        await ui.press("ctrl+o")
        await ui.press("pageup")
        await ui.sees("earlier lines are in its evidence")


async def test_a_childs_id_opens_its_whole_transcript(screen):
    replies = [call("delegate", tasks=["Look around"]), call("list_files"), "Nothing here.", "Done."]
    async with screen(*replies, prompt="Go") as ui:
        await ui.sees("1 of 1 agent done", "Done.")
        await ui.idle()
        await ui.click("a1 Look around")
        await ui.sees("Listed", "Nothing here.", "esc close")
