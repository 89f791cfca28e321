import json
import stat

import pytest

from agent_tui._config.settings import load_config
from agent_tui._features.loops.receipts import Run, _line, list_runs
from agent_tui._features.loops.result import apply
from agent_tui._features.loops.wording import next_step
from agent_tui._features.registry import open_session
from agent_tui._features.undo_handlers import open_saved
from agent_tui._protocol.commands import Revert
from agent_tui._protocol.errors import AgentError, StoreError, UsageError
from agent_tui._session.store import list_sessions
from tests.support.files import put, tree
from tests.support.loops import FIX, busy, ending, lap, make, run


@pytest.fixture
async def done(folder):
    return await run(make(folder, *busy(2, tokens=5), lap(FIX)))


def problem_with(done, lines):
    done.file.write_bytes(b"".join(lines))
    return Run(done.path).verify()


async def test_a_changed_missing_or_moved_line_is_noticed_wherever_it_is(done):
    lines = done.file.read_bytes().splitlines(keepends=True)
    assert len(lines) == 5
    for at, line in enumerate(lines):
        before = lines[:at]
        after = lines[at + 1 :]
        assert problem_with(done, [*before, line.replace(b'"time": "2', b'"time": "1'), *after]) == (
            f"line {at + 1} was changed"
        )
        fields = {key: value for key, value in json.loads(line).items() if key != "hash"}
        rehashed = _line(fields | {"time": "2001-01-01"})
        for damaged in (before, before + after, [*before, rehashed, *after], [*lines, line], [*before, line[:40]]):
            assert problem_with(done, damaged)
    assert problem_with(done, [lines[0], lines[2], lines[1], *lines[3:]])
    assert problem_with(done, [*lines, b"more"])
    assert problem_with(done, lines[1:]) and Run(done.path).start.folder == done.start.folder
    assert problem_with(done, lines) == ""


async def test_a_changed_copy_a_lost_head_and_another_head_are_noticed(done, home):
    assert "not 123" in done.verify("123") and done.verify(done.head) == ""
    done.stored(done.changes["seed/answer.txt"]).write_text("forged")
    with pytest.raises(StoreError, match=r"the copy of seed/answer\.txt from lap 3"):
        await apply(done, load_config(home, home.config), open_session=open_session)
    (done.path / "head.json").unlink()
    assert list_runs(home)[0].status == "DAMAGED"


async def test_stored_runs_are_private_and_a_newer_format_is_left_untouched(done, folder):
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (done.path, *done.path.rglob("*")))
    (done.path / "head.json").write_text('{"format": 2}')
    before = tree(done.path)
    with pytest.raises(StoreError, match="format 2"):
        await run(folder, resume=Run(done.path))
    assert tree(done.path) == before


async def test_a_resumed_run_goes_on_from_its_files_and_its_spending(folder):
    make(
        folder,
        lap({"seed/a": "1"}, tokens=7),
        lap(FIX, tokens=1),
        files={"seed/check.sh": "cat seed/a && grep -q right seed/answer.txt"},
    )
    halted = await run(folder, max_iterations=1)
    assert ending(await run(folder, resume=halted, max_tokens=7)) == ("HALT", 1)
    resumed = await run(folder, resume=halted)
    assert (*ending(resumed), resumed.tokens, Run(resumed.path).verify()) == ("DONE", 2, 8, "")


async def test_a_run_that_crashed_in_mid_line_can_be_resumed(folder):
    halted = await run(make(folder, *busy(1), lap(FIX)), max_iterations=1)
    *lines, last = halted.file.read_bytes().splitlines(keepends=True)
    halted.file.write_bytes(b"".join(lines) + last[:30])
    (halted.path / "head.json").write_text(json.dumps({"format": 1, "head": json.loads(lines[-1])["hash"]}))
    assert Run(halted.path).status == "INTERRUPTED"
    await run(folder, resume=Run(halted.path))
    assert ending(Run(halted.path)) == ("DONE", 2)


@pytest.mark.parametrize("script", ["echo exit > seed/check.sh", "ln -s answer.txt seed/link"])
async def test_a_run_that_overstepped_is_not_resumed(folder, script):
    failed = await run(make(folder, script=script))
    assert "cannot be resumed" in next_step(failed)
    with pytest.raises(UsageError, match="cannot go on"):
        await run(folder, resume=failed)


async def test_a_run_is_not_resumed_on_another_seed(folder):
    failed = await run(make(folder, *busy(1)))
    put(folder, {"seed/answer.txt": "mine"})
    with pytest.raises(UsageError, match=r"seed/answer\.txt has changed since"):
        await run(folder, resume=failed)


@pytest.mark.parametrize("inside", [True, False])
async def test_applying_is_one_effect_which_undo_takes_back(folder, outside, home, inside):
    script = """cd seed; echo right > answer.txt; rm -r old was-a-file was-a-folder; mkdir -p new/deep was-a-file
    echo 1 | tee new/deep/a was-a-file/b was-a-folder ../output.json ../loop.yaml; chmod +x new/deep/a tool"""
    files = dict.fromkeys(["seed/old", "seed/was-a-file", "seed/was-a-folder/c/d", "seed/tool", "seed/.env"], "x")
    loop = make(folder / "loop" if inside else outside, script=script, files=files)
    before = tree(loop)
    done = await run(loop)
    session, _ = await apply(done, load_config(home, folder), open_session=open_session)
    after = tree(loop)
    assert after["seed/new/deep/a"] == ("-rwxr-xr-x", b"1\n") and after["seed/tool"][0] == "-rwxr-xr-x"
    assert {after[name][1] for name in ("seed/was-a-file/b", "seed/was-a-folder", "output.json")} == {b"1\n"}
    assert "seed/old" not in after and all(after[name] == before[name] for name in ("loop.yaml", "seed/.env"))
    assert await apply(done, load_config(home, folder), open_session=open_session) == ("", [])

    store = await open_saved(home, folder, None)
    assert (store.entry.id, [effect.tool for effect in store.effects]) == (session, ["apply_loop"])
    assert (await store.ledger.revert(Revert("undo"))).complete
    store.close()
    assert tree(loop) == before


async def test_applying_never_overwrites_later_work_or_follows_a_link(folder, outside, home):
    done = await run(make(folder, lap({"seed/a/new": "1", **FIX})))
    put(folder, {"seed/answer.txt": "mine"})
    with pytest.raises(AgentError, match=r"answer\.txt is not as the run found it"):
        await apply(done, load_config(home, folder), open_session=open_session)
    put(folder, {"seed/answer.txt": "wrong\n"})
    (folder / "seed/a").symlink_to(outside)
    with pytest.raises(AgentError, match="new is not as the run found it"):
        await apply(done, load_config(home, folder), open_session=open_session)
    assert not (outside / "new").exists() and not list_sessions(home)


async def test_only_a_result_that_is_done_and_that_policy_allows_is_applied(folder, home):
    with pytest.raises(UsageError, match="loop approve"):
        await apply(await run(make(folder, rung="L2")), load_config(home, folder), open_session=open_session)
    put(home.config, {"settings.toml": 'deny = ["write(seed/**)"]'})
    with pytest.raises(AgentError, match="Denied by policy"):
        await apply(await run(make(folder)), load_config(home, folder), open_session=open_session)
    assert (folder / "seed/answer.txt").read_text() == "wrong\n"


async def test_only_a_run_that_ran_out_of_a_bound_is_told_to_raise_it(folder):
    make(folder, lap(), bounds={"no_progress_window": 1})
    assert "bounds allow" not in next_step(await run(folder))
    make(folder, *busy(1), bounds={"max_iterations": 1})
    assert "once its bounds allow it" in next_step(await run(folder))
