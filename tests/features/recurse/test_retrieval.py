"""Tasks about records."""

import json

import pytest

from agent_tui._agent.limits import TurnEnd
from agent_tui._features.recurse.job import RecurseJob
from agent_tui._features.recurse.retrieval import way_for
from agent_tui._features.recurse.tool import Recursing
from agent_tui._features.scan.asking import Asked
from agent_tui._features.scan.tool import Scanning
from agent_tui._protocol.events import Done
from agent_tui._session.responses import Perform
from agent_tui.testing import Reply
from tests.support.agent import call
from tests.support.judging import QUESTION, failing_on, shown, tickets
from tests.support.workers import Team, gaps, recursed, routed


@pytest.mark.parametrize(
    ("asked", "options", "way"),
    [
        ("scan", {}, "scan"),
        ("scan", {"retrieval": "search"}, "scan"),
        ("scan", {"mode": "partition"}, "scan"),
        ("scan", {"retrieval": "exact"}, "exact"),
        ("figures", {}, "worker"),
        ("figures", {"retrieval": "search"}, "worker"),
        ("search", {}, "search"),
        ("exact", {}, "exact"),
        ("survey", {}, "partition"),
        ("other", {}, "worker"),
    ],
)
def test_the_way_goes_by_what_is_asked_and_not_by_its_words(asked, options, way):
    assert way_for(RecurseJob("How many?", **options), Asked(asked)) == way


DISPUTES = 'id,category,amount,text\n1,card,"$1,200.10",refund\n2,card,$5,thanks\n3,bank,$0.20,refund\n'


@pytest.mark.parametrize(
    ("task", "keys", "answer"),
    [
        ("How many per category?", {"group_by": ["category"], "all": True}, "- `card: 2`\n- `bank: 1`"),
        ("How many dollars were disputed?", {"sum": "amount"}, "**Sum of amount: 1200.30 USD."),
        ("返金の合計は?", {"sum": "amount", "group_by": "category"}, "`bank: 0.20 USD (1 record)`"),
    ],
)
async def test_groups_and_sums_are_not_answered_with_a_count(agent, server, folder, task, keys, answer):
    (folder / "t.csv").write_text(DISPUTES)
    Team(server, router=routed("scan", **keys))
    result = await recursed(agent, task, source="t.csv")
    assert answer in result.answer and "is taken to ask for" in result.answer and not result.agents


@pytest.mark.parametrize(
    ("router", "options", "said"),
    [
        (routed("refuse", reason="No median can be made."), {}, "not answered: No median can be made."),
        (routed("scan", sum="weight"), {}, 'no field "weight"'),
        (routed("survey"), {"retrieval": "scan"}, "only counts, groups and sums"),
    ],
)
async def test_a_question_that_cannot_be_answered_is_refused(agent, server, folder, router, options, said):
    (folder / "t.csv").write_text(DISPUTES)
    Team(server, router=router, judge=['{"more_than_a_count": true}'])
    assert await recursed(agent, "How many?", source="t.csv", **options) is None
    assert said in agent.all(Done)[-1].detail


async def test_a_task_that_the_model_cannot_place_is_not_taken_for_a_count(agent, server, folder):
    (folder / "t.csv").write_text(DISPUTES)
    asks = call("scan_records", question="Refunds?", sum="amount")
    Team(server, {"How many dollars?": [asks, "See the scan."]}, router=["Hm."])
    assert "Sum of amount: 1200.30" in (await recursed(agent, "How many dollars?", source="t.csv")).report()


async def test_a_failed_routing_is_incomplete_and_a_rerun_keeps_its_route(agent, server, folder):
    tickets(folder, 30)
    Team(server, router=[Reply("No", status=400)])
    assert gaps(await recursed(agent, QUESTION, source="t.jsonl")) == {"The task": "worker"}
    Team(server, router=routed("scan"), judge=[failing_on("t28", Reply("Hm."))])
    assert (await recursed(agent, QUESTION, source="t.jsonl")).incomplete
    team = Team(server)
    assert "4 of 30" in (await recursed(agent, QUESTION, source="t.jsonl")).answer and len(team.seen) == 1


async def test_a_count_is_made_in_code_with_no_agent_and_no_persona(agent, server, folder):
    expected = tickets(folder, 30)
    team = Team(server, router=routed("scan"))
    result = await recursed(agent, QUESTION, source="t.jsonl", persona="Be grumpy.")
    assert list(result.scans[QUESTION].ids) == expected and "4 of 30 records match" in result.answer
    assert team.names == ["judge", "router"] and "grumpy" not in team.of("judge")[0]


@pytest.mark.parametrize(
    ("way", "asks", "gets"),
    [
        ("search", call("search_records", query='wanting "refunds" (', limit=2), "It is no count"),
        ("exact", call("match_records", terms=["REFUND", "want"]), "4 of 30 records"),
    ],
)
async def test_a_worker_has_only_the_way_that_was_chosen(agent, server, folder, way, asks, gets):
    tickets(folder, 30)
    team = Team(server, {"Paint it": [asks, "Found."]})
    assert (await recursed(agent, source="t.jsonl", retrieval=way)).answer == "Found."
    first, second = team.of("Paint it")
    assert "scan_records" not in first and gets in second and "t14" in second and "Where is it" not in second


@pytest.mark.parametrize(
    "asks", [call("scan_records", question=QUESTION), call("scan", question=QUESTION, path="t.jsonl")]
)
async def test_a_workers_incomplete_scan_is_never_passed_off_as_the_count(agent, server, folder, asks):
    tickets(folder, 30)
    parts = {"Paint it": [asks, "There are 3."]}
    Team(server, parts, judge=[failing_on("t28", Reply("Hm."))])
    result = await recursed(agent, source="t.jsonl")
    assert result.answer is None and "lines 26 to 30" in result.gaps[0].reason
    team = Team(server, parts)
    await recursed(agent, source="t.jsonl")
    assert "4 of 30 records match" in agent.all(Done)[-1].text and len(team.of("judge")) == 1


@pytest.mark.parametrize(("records", "count", "workers"), [(5, None, 1), (5, 4, 4), (2, 4, 2), (700, 2, 3)])
async def test_a_partition_is_as_wide_as_its_data_and_gives_out_each_record_once(
    agent, server, folder, records, count, workers
):
    tickets(folder, records)
    team = Team(server)
    await agent.open(context_window=8000)
    result = await recursed(agent, source="t.jsonl", mode="partition", count=count)
    given = [each["id"] for request in team.of("Paint it") for each in shown(json.loads(request))]
    assert sorted(given) == sorted(f"t{at + 1}" for at in range(records))
    assert (result.agents, result.incomplete) == (workers, False)


async def test_a_number_that_no_scan_made_is_said_to_be_the_models(agent, server, folder):
    tickets(folder, 5)
    Team(server, router=routed("figures"))
    assert "a model's word" in (await recursed(agent, "How many are late, and why?", source="t.jsonl")).report()


async def test_both_run_from_code_on_records_in_hand(agent, server):
    Team(server, router=routed("survey"))
    await agent.open()
    context = agent.session.context
    records = ["a refund", "thanks"]

    async def work():
        assert (await Scanning(context, QUESTION, records).run()).count == 1
        job = RecurseJob("Summarise them", source=records, count=2)
        assert (await Recursing(context, context.subagents, job).run()).answer == "Merged."
        return TurnEnd("end")

    agent.session.send(Perform("Go.", work))
    assert (await agent.finish()).stop == "end"


async def test_a_partition_names_the_share_and_the_line_that_are_missing(agent, server, folder):
    tickets(folder, 30)
    with (folder / "t.jsonl").open("a") as file:
        file.write('{"id": "cut')
    Team(server, {"Paint it": [failing_on("t15", Reply("No", status=400))]})
    result = await recursed(agent, source="t.jsonl", mode="partition", count=3)
    assert gaps(result) == {"Records t11 to t20": "worker", "Line 31 of t.jsonl": "data"}


@pytest.mark.parametrize(
    ("options", "said"), [({"mode": "partition"}, "need a file"), ({"source": "closed.csv"}, "Denied by policy")]
)
async def test_a_job_that_cannot_start_says_why(agent, server, home, options, said):
    home.config.mkdir(exist_ok=True)
    home.settings.write_text('deny = ["read(closed.csv)"]')
    assert await recursed(agent, **options) is None
    assert said in agent.all(Done)[-1].detail and not server.requests
