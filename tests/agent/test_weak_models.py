import asyncio
import json

import pytest

from agent_tui._protocol.commands import Steer
from agent_tui._protocol.events import Decided, Nudged, TextDelta, ToolResult
from agent_tui._session.replay import export
from agent_tui.testing import Reply, replay
from tests.support.agent import call
from tests.support.command import command, model
from tests.support.files import put

CALL = '{"name": "write_file", "arguments": {"path": "made", "content": "a </tool_call> b"}}'
XML = (
    "<function=write_file>\n<parameter=path>\nmade\n</parameter>\n<parameter=content>a </tool_call> "
    "b</parameter>\n</function>"
)
CODE = "```python\n" + "x = 1\n" * 9 + "```"
READ = call("read_file", path="a.py")
WRITE = call("write_file", path="a.py", content="x")
LIST = call("show", kind="checklist", items=["one"])


@pytest.fixture(autouse=True)
def files(folder):
    put(folder, {"a.py": "one\n" * 9, **{f"other{n}": "" for n in range(12)}})


@pytest.mark.parametrize(
    "text",
    [
        f"<tool_call>{CALL}</tool_call>", f"Writing it.\n<tool_call>\n{CALL}", CALL, f"[TOOL_CALLS][{CALL}]", XML,
        f"<tool_call>\n{XML}\n</tool_call>", f"<tool_call>{CALL}</tool_call>\n<tool_response>ok</tool_response>",
        '<write_file>{"path": "made", "content": "a </tool_call> b"}</write_file>',
    ],
)  # fmt: skip
async def test_a_call_written_as_text_takes_the_usual_route(agent, folder, text):
    await agent.open(ask_writes=True)
    agent.answers.append("approve")
    await agent.turn(text, "Done.")
    assert (len(agent.cards), (folder / "made").read_text()) == (1, "a </tool_call> b")
    assert (await agent.undo()).complete


@pytest.mark.parametrize(
    "text",
    [
        f"```\n<tool_call>{CALL}</tool_call>\n```", f"Write `<tool_call>{CALL}</tool_call>`",
        f"> <tool_call>{CALL}</tool_call>",
        f"For example:\n<tool_call>{CALL}</tool_call>", f"<tool_call>{CALL}</tool_call>\nis how one is written.",
        f"```json\n{CALL}\n```", f"<tool_call>{CALL.replace('write_file', 'launch')}</tool_call>",
        '{"name": "write_file"}',
    ],
)  # fmt: skip
async def test_a_mere_example_is_shown_and_never_runs(agent, text):
    done = await agent.turn(text, text="Explain the format.")
    assert (done.text, agent.all(ToolResult), "".join(each.delta for each in agent.all(TextDelta))) == (text, [], text)


async def test_a_malformed_written_call_gets_an_error_and_a_limited_number_of_tries(agent):
    assert (await agent.turn(*[f"<tool_call>{CALL[:-9]}"] * 3)).stop == "stuck"
    assert "not a complete JSON" in agent.all(ToolResult)[0].content


@pytest.mark.parametrize(
    ("detector", "replies"),
    [
        ("empty_reply", [Reply(reasoning="Hm.")]),
        ("announced_action", ["Sure. Let me read a.py first:"]),
        ("false_claim", [READ, "I've updated `a.py` with the fix."]),
        ("false_claim", [call("write_file", path="b", content=""), "a.py has been fixed."]),
        ("unfounded_claim", ["Done! The typo is fixed."]),
        ("unfounded_claim", ["I ran the tests and they pass."]),
        ("unfounded_claim", ["I've corrected the off-by-one error."]),
        ("invented_result", ["<tool_response>\nall good\n</tool_response>\nIt works."]),
        ("unrun_call", [f"```json\n{CALL}\n```"]),
        ("tool_denial", ["I don't have access to your files."]),
        ("pasted_code", [f"Here it is:\n{CODE}"]),
        ("runaway", ["I am checking it now. " * 400]),
        ("cycle", [READ, call("list_files")] * 3),
        ("todo_churn", [LIST] * 3),
        ("drift", [call("read_file", path=f"other{n}") for n in range(12)]),
    ],
)
async def test_a_detector_fires_once_a_turn_and_the_model_hears_of_it(agent, detector, replies):
    done = await agent.turn(*replies, "Sorry: that is beyond me.", text="Fix the bug in a.py")
    assert [each.detector for each in agent.all(Nudged)] == [detector]
    assert (done.stop, "Automatic note" in agent.sent, len(agent.sent) < 9000) == ("end", True, True)
    await agent.turn(*replies, *replies[-1:], "Enough.", text="Fix the bug in a.py")
    assert [each.detector for each in agent.all(Nudged)].count(detector) == 2


@pytest.mark.parametrize(
    ("goal", "replies"),
    [
        (
            "Fix a.py",
            [READ, WRITE, "I've updated a.py. It is called from b.py and c.py. Let me know if you want tests."],
        ),
        ("Fix a.py", [READ, "a.py is already right, so I changed nothing."]),
        ("Fix a.py", ["Which behaviour do you want? Once you say, I'll edit it."]),
        ("Show me how to fix a.py", [CODE]),
        ("Write a commit message for the change to a.py", ["```\nFix the bug\n\nI ran the tests.\n```"]),
        ("Write a short PR description for these files", [CODE]),
        ("Fix the typo in: teh cat", ["Done! It should read: the cat"]),
        ("Fix a.py", [WRITE, call("shell", command="true"), "Done! I ran the tests and they pass."]),
        ("Fix a.py", ["Once the typo is fixed, run the tests. Which typo do you mean?"]),
        ("Write a function that sorts", [f"I've written it:\n{CODE}"]),
        ("Delete a.py", [call("delete", path="a.py"), "I can't modify files without your approval, so it stays."]),
        (
            "What is in a.py?",
            [*(call("read_file", path="a.py", offset=n, limit=1) for n in range(1, 9)), "Nine lines."],
        ),
        ("Make it faster", [*(call("read_file", path=f"other{n}") for n in range(12)), "It is as fast as it gets."]),
        ("Wait for the job", [*[call("job", action="list")] * 4, "There is none."]),
        (
            "Print a table",
            ["| n | same words here |\n|--|--|\n" + "".join(f"| {n} | same words here |\n" for n in range(400))],
        ),
        ("Print test data", ["```\n" + "the same line again\n" * 400 + "```"]),
        ("Browse the web", ["I can't access the internet."]),
    ],
)
async def test_no_detector_fires_on_good_work(agent, goal, replies):
    assert (await agent.turn(*replies, text=goal)).stop == "end"
    assert agent.all(Nudged) == []


async def test_the_last_step_is_asked_to_sum_up_and_the_stop_is_still_the_cap(agent):
    await agent.open(max_steps=3)
    done = await agent.turn(READ, call("list_files"), "Read, not fixed.")
    assert (done.stop, done.text, "last step" in agent.sent) == ("max_steps", "Read, not fixed.", True)


async def test_a_batch_near_the_output_budget_runs_one_call_at_a_time(agent):
    await agent.open(max_output_tokens=100)
    await agent.turn(Reply(calls=[("grep", {"pattern": letter * 500}) for letter in "ab"]), "Done.")
    assert [type(each) for each in agent.events if isinstance(each, Decided | ToolResult)] == [Decided, ToolResult] * 2


@pytest.mark.slow
def test_a_session_is_exported_scrubbed_and_replayed_without_model_or_effects(folder, server, tmp_path):
    put(folder, {".env": "API_KEY=hunter2-9x8y7z\n"})
    server.add(Reply(reasoning="Hm."), call("write_file", path="b.py", content="x"), "I've created b.py.")
    command(folder, "run", f"Create b.py in {folder}, with hunter2-9x8y7z", *model(server, "anthropic/scripted"))
    exported = command(folder, "export").out
    assert not [each for each in ("hunter2", str(folder), "signed-") if each in exported]
    (folder / "b.py").unlink()
    file = tmp_path / "report.jsonl"
    file.write_text(exported.replace("\n", "\r\n"), encoding="utf-8-sig")
    assert command(folder, "replay", str(file)).out == "1 turn went as recorded.\n"
    assert (replay(file).turns[0].calls, (folder / "b.py").exists(), len(server.requests)) == (["write_file"], False, 3)
    assert "Turn 1: detectors was ['empty_reply'], and is now []." in replay(file, detectors=False).differences
    file.write_text(exported + json.dumps({"type": "turn"})[:-3])
    assert "damaged" in command(folder, "replay", str(file)).err
    assert command(folder, "replay", "a.py").returncode == 2


WRITTEN = '\n<tool_call>{"name": "write_file", "arguments": {"path": "new", "content": "x"}}</tool_call>'


@pytest.mark.parametrize(
    ("goal", "lead", "runs"),
    [
        ("Go.", "I need to note what a.py contains.", True),
        ("Go.", "That would break b.py, so I will write a new file.", True),
        ("Go.", "Here is how a call is written. I am not running it:", False),
        ("Go.", "The file says:", False),
        ("Show me an example of a tool call.", "Sure.", False),
    ],
)
async def test_the_words_before_a_written_call_decide_whether_it_runs(agent, folder, goal, lead, runs):
    await agent.turn(lead + WRITTEN, "Done.", text=goal)
    assert (folder / "new").exists() == runs


@pytest.mark.parametrize(
    ("goal", "said", "fires"),
    [
        ("Remove console.log from app.js", "I removed console.log from app.js.", False),
        ("Replace os.path in app.js", "I replaced os.path with pathlib.", False),
        ("Fix /some/where/app.js", "I updated /some/where/app.js.", False),
        ("Fix app.js and lib.js", "I updated app.js. I updated lib.js.", True),
    ],
)
async def test_a_claim_is_only_false_if_it_names_a_file_that_did_not_change(agent, goal, said, fires):
    await agent.turn(call("write_file", path="app.js", content="x"), said, "Fine.", text=goal)
    assert [each.detector for each in agent.all(Nudged)] == (["false_claim"] if fires else [])


async def test_a_steered_session_replays(agent, folder, tmp_path):
    def steered(_):
        agent.session.send(Steer("Also list the files."))
        return Reply("Hello.")

    await agent.turn(steered, call("list_files"), "Done.")
    file = tmp_path / "report.jsonl"
    file.write_text("\n".join(export(agent.session.store)))
    replayed = await asyncio.to_thread(replay, file)
    assert (replayed.turns[0].calls, replayed.differences) == (["list_files"], [])
