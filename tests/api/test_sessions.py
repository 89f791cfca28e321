import asyncio
import json
import sys
from dataclasses import dataclass, replace
from typing import Literal

import pytest

from agent_tui import api
from agent_tui._features.plugins import plugins
from agent_tui.api import Extension, UsageError, open_session, tool
from agent_tui.testing import Reply
from tests.support.agent import call, until
from tests.support.judging import right


def using(**parts):
    return open_session(extensions=[Extension(**parts)])


async def test_a_turn_can_be_awaited_and_a_session_resumed(server, folder):
    (folder / "a").touch()
    server.add(call("delete", path="a"), "It was declined.", "Again.")
    async with open_session(attended=True) as session:
        result = await session.send("Remove a.")
        assert (result.stop, result.text, result.totals) == ("end", "It was declined.", api.Totals(240, None))
        assert (folder / "a").exists() and "declined" in session.evidence("e1")
    with pytest.raises(UsageError, match="closed"):
        await session.send("More.")
    async with open_session(resume=session.id) as session:
        assert (await session.send("More.")).totals.tokens == 120 and session.totals().tokens == 360


async def test_cancelling_the_waiting_task_stops_the_turn(server):
    server.add(Reply("Hm", stop="hang"), "Fine.")
    async with open_session() as session:
        waiting = asyncio.ensure_future(session.send("Go."))
        await until(lambda: server.requests)
        with pytest.raises(UsageError, match="still running"):
            await session.send("And this.")
        waiting.cancel()
        await asyncio.wait([waiting])
        assert (await session.send("Now?")).text == "Fine."


@pytest.mark.parametrize(
    ("settings", "cause"), [({"max_stepz": 1}, "max_stepz"), ({"deny": ["shel"]}, "names no tool")]
)
async def test_a_bad_setting_is_named(settings, cause):
    with pytest.raises(UsageError, match=cause):
        async with open_session(**settings):
            pass


async def test_rules_can_be_given_as_arguments():
    async with open_session(deny=["write"]) as session:
        assert (await session.call("write_file", {"path": "a", "content": ""})).stop == "denied"


@dataclass
class Place:
    city: str
    title: str = ""


async def test_a_functions_types_are_its_schema_and_are_enforced(server):
    @tool("read")
    async def weather(place: Place, unit: Literal["C", "F"] = "C") -> dict:
        """Tell the weather."""
        return {"in": place.city, "degrees": 1 / len(place.city), "unit": unit}

    given = [{"place": {"city": "Oslo"}}, {"place": {"city": "Oslo"}, "unit": "K"}, {"place": {"city": ""}}]
    server.add(Reply(calls=[("weather", each) for each in given]), "Done.")
    async with using(tools=[weather]) as session:
        await session.send("Weather?")
        good, invalid, raised = (session.evidence(f"e{number}") for number in (1, 2, 3))
    (spec,) = (each["function"] for each in server.requests[0]["tools"] if each["function"]["name"] == "weather")
    assert spec["description"] == "Tell the weather." and "$ref" not in json.dumps(spec)
    assert set(spec["parameters"]["properties"]["place"]["properties"]) == {"city", "title"}
    assert json.loads(good)["degrees"] == 0.25 and "Invalid arguments" in invalid and "ZeroDivisionError" in raised


async def test_a_bare_function_asks_and_is_permanent():
    def launch(count: int) -> str:
        return "launched"

    async with using(tools=[launch]) as session:
        assert (await session.call("launch", {"count": 1})).stop == "denied"
    async with open_session(extensions=[Extension(tools=[launch])], approve="all") as session:
        assert (await session.call("launch", {"count": 1})).text == "launched"
        assert session.ledger()[0]["status"] == "permanent" and not (await session.undo()).complete


async def test_an_inverse_gets_the_latest_result_after_a_redo_and_a_resume():
    made, numbers = set(), iter(range(9))

    @tool("write", inverse=lambda number, name: made.remove(number))
    def make(name: str) -> int:
        made.add(number := next(numbers))
        return number

    async with using(tools=[make]) as session:
        await session.call("make", {"name": "x"})
        assert (await session.undo()).complete and (await session.redo()).complete and made == {1}
    async with open_session(extensions=[Extension(tools=[make])], resume=session.id) as session:
        assert (await session.undo()).complete and not made


async def test_a_secret_in_a_result_reaches_the_inverse_and_not_the_journal(home):
    secret, revoked = "ghp_" + "Zq81LmN0pQrStUv23WxYzAbCdEf45GhIjKl6", []

    @tool("write", inverse=revoked.append)
    def issue() -> str:
        return secret

    async with using(tools=[issue]) as session:
        assert secret not in (await session.call("issue", {})).text
        assert (await session.undo()).complete and (await session.redo()).complete and revoked == [secret]
    assert not any(secret.encode() in path.read_bytes() for path in home.data.rglob("*") if path.is_file())
    async with open_session(extensions=[Extension(tools=[issue])], resume=session.id) as session:
        assert "held a secret" in (await session.undo()).text and revoked == [secret]


async def test_bad_terms_are_named():
    async with open_session() as session:
        for name, value in (("protect", "data/*"), ("laps", 0)):
            with pytest.raises(UsageError, match=name):
                session.until("true", **{name: value})


async def test_estimated_tokens_are_in_a_turns_totals():
    extensions = [Extension(providers={"mine": lambda _: api.Reply("Hello.")})]
    async with open_session(model="mine/x", extensions=extensions) as session:
        assert (await session.send("Hi.")).totals.tokens == session.totals().tokens > 0


def shell(command: str) -> str: ...


def untyped(value): ...


@pytest.mark.parametrize(("function", "cause"), [(shell, "already"), (untyped, "needs a type"), (lambda: 1, "name")])
async def test_a_function_that_cannot_be_a_tool_is_named(function, cause):
    with pytest.raises(UsageError, match=cause):
        async with using(tools=[function]):
            pass


@pytest.mark.parametrize("policy", [lambda _: None, lambda _: 1 / 0, lambda _: 1, lambda _: "ask"])
async def test_only_true_lets_a_call_through(policy):
    async with using(policy=policy) as session:
        assert (await session.call("list_files", {})).stop == "denied"


async def test_the_caller_reaches_policy_audit_and_totals_through_children(server):
    attempts = []
    server.add(call("list_files"), "Empty.", "Hello.")
    async with using(policy=lambda attempt: attempts.append(attempt) or True) as session:
        await session.send("/delegate Look around.", caller="ada")
        await session.send("Hi.", caller="bo")
        assert [(each.tool, each.caller, each.agent) for each in attempts] == [
            ("delegate", "ada", ""),
            ("list_files", "ada", "a1"),
        ]
        assert (session.totals("ada").tokens, session.totals("bo").tokens) == (240, 120)
        assert [each["caller"] for each in session.audit() if each["type"] == "replied"] == ["ada", "ada", "bo"]


async def test_trim_drops_whole_steps_for_good_and_assemble_changes_only_the_request(server):
    def assemble(request):
        return replace(request, messages=(api.Message("user", "Be kind."), *request.messages))

    server.add(call("list_files"), call("grep", pattern="x"), "Done.")
    async with using(trim=lambda messages: messages[-1:], assemble=assemble) as session:
        assert (await session.send("Look.")).stop == "end"
    sent = json.dumps(server.requests[-1]["messages"][1:])
    assert sent.count("Be kind.") == 1 and "Look." in sent and "grep" in sent and "list_files" not in sent


async def test_a_context_hook_that_breaks_is_passed_over_with_a_warning(server):
    server.add("Fine.")
    async with using(trim=lambda _: 1 / 0, assemble=lambda _: None) as session:
        events = [event async for event in session.send("Hi.")]
    assert sum(each["type"] == "notice" for each in events) == 2 and events[-1]["stop"] == "end"


async def test_an_own_provider_streams_is_priced_and_may_fail():
    async def provider(request):
        if request.messages[-1].text == "Break.":
            raise OSError("no power")
        yield "Hel"
        yield "lo."
        yield api.Reply(input_tokens=1000, output_tokens=1000)

    extensions, prices = [Extension(providers={"mine": provider})], {"mine/x": {"input": 1, "output": 2}}
    async with open_session(model="mine/x", extensions=extensions, prices=prices) as session:
        events = [event async for event in session.send("Hi.")]
        assert [each["delta"] for each in events if each["type"] == "text"] == ["Hel", "lo."]
        assert events[-1]["cost_usd"] == pytest.approx(0.003)
        assert "no power" in (await session.send("Break.")).detail


async def test_plans_and_judges_work_from_python(server):
    server.add("Done.", "no", "yes")
    async with open_session() as session:
        assert "1 of 1 step done" in (await session.send("/plan run\n1. Look.")).text
        assert (await session.refine("Agree.", lambda answer: answer == "yes" or "Say yes.")).text == "yes"
        assert "judge is broken" in (await session.until(lambda: None)).detail


async def test_a_plug_in_is_loaded_only_where_it_is_named(tmp_path, monkeypatch):
    (info := tmp_path / "site" / "dice-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: dice\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[agent_tui.plugins]\ndice = dice_plugin:extension\n")
    source = (
        "from agent_tui.api import *\n@tool('read')\ndef roll() -> int: return 4\nextension = Extension(tools=[roll])"
    )
    (info.parent / "dice_plugin.py").write_text(source)
    monkeypatch.syspath_prepend(info.parent)
    async with open_session() as session:
        assert (await session.call("roll", {})).stop == "error" and "dice_plugin" not in sys.modules
    async with open_session(plugins=["dice"]) as session:
        assert (await session.call("roll", {})).text == "4"
    with pytest.raises(UsageError, match="These are: dice"):
        plugins._plugin("dise")


async def test_scans_jobs_and_memory_work_from_python(server, folder):
    server.otherwise = right
    dear = {"compatible/scripted": {"input": 1e4, "output": 1e4}}  # so that the scan counts as large
    async with open_session(attended=True, prices=dear) as session:
        scanned = await session.scan("Which want a refund?", [{"id": 7, "text": "refund"}, {"id": 8, "text": "hello"}])
        assert (scanned["count"], scanned["ids"], scanned["incomplete"]) == (1, [7], False)
        with pytest.raises(UsageError, match=r"none\.csv"):
            await session.scan("Which?", "none.csv")
        await session.call("remember", {"text": "The tests run with make."})
        assert "make" in (await session.call("recall", {"query": "tests"})).text
        job = await session.schedule("now", "Write a.")
    server.add(call("write_file", path="a", content="x"), "Written.")
    assert [(each["id"], each["state"]) for each in await api.tick()] == [(job, "done")] and (folder / "a").exists()
