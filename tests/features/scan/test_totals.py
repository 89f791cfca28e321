"""Groups and sums, over files and folders."""

import json

import pytest

from agent_tui._protocol.events import Done
from agent_tui._session.slash import run_slash
from tests.support.judging import scanned, shown
from tests.support.workers import Team, routed

MORE = '{"more_than_a_count": true}'


def table(folder, *rows, name="t.csv", header="id;kind;amount;text"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text("\n".join([header, *rows]))


async def test_only_the_matches_are_summed_and_no_digit_is_lost(agent, folder):
    (folder / "t.jsonl").write_text(
        '{"id": 1, "pay": {"Net Amount": 12345678901234567890123456789.01}, "text": "refund"}\n'
        '{"id": 2, "pay": {"Net Amount": 0.1}, "text": "refund"}\n'
        '{"id": 3, "pay": {"Net Amount": "unknown"}, "text": "hello"}\n'
        '{"id": 4, "text": "refund"}\n'
    )
    result = (await scanned(agent, sum="pay.net_amount")).as_json()
    assert (result["sum"], result["count"]) == ("12345678901234567890123456789.11", 3)
    assert "no amount to add: 1 record" in result["notes"][0]


async def test_the_field_that_names_the_records_can_be_grouped_by_with_no_request(agent, server, folder):
    table(folder, "c1;2", "c2;9", "c1;3", header="Customer ID;amount")
    result = await scanned(agent, "t.csv", all=True, group_by=("customer id",), sum="amount")
    assert result.group_lines() == ["c2: 9 (1 record)", "c1: 5 (2 records)"] and not server.requests


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ("2;a;1,234;refund", "could be 1234 or 1.234"),
        ("2;a;a lot;refund", '"a lot" is not an amount'),
        ("2;a;€3;refund", "in EUR, and cannot be added to those in USD"),
        ("2;a;1;200;refund", "do not line up"),
    ],
)
async def test_an_amount_in_doubt_gives_no_sum_and_names_its_line(agent, folder, row, said):
    table(folder, "1;a;$5;refund", row)
    result = await scanned(agent, "t.csv", sum="amount", group_by=("kind",))
    (missing,) = result.missing
    assert missing.lines == (3, 3) and said in missing.reason
    assert (result.as_json()["sum"], result.as_json()["groups"], result.group_lines()) == (None, None, [])


async def test_naming_the_decimal_mark_afterwards_judges_nothing_again(agent, server, folder):
    table(folder, "1;a;1,234;refund")
    assert (await scanned(agent, "t.csv", sum="amount")).incomplete
    assert (await scanned(agent, "t.csv", sum="amount", decimal=".")).whole.sum == 1234 and len(server.requests) == 1


@pytest.mark.parametrize("rows", [("1;EUR;5;x", "2;USD;7;x"), ("1;a;€5;x", "2;b;$7;x")])
async def test_groups_in_different_currencies_have_no_sum_overall(agent, folder, rows):
    table(folder, *rows)
    result = (await scanned(agent, "t.csv", all=True, sum="amount", group_by=("kind",))).as_json()
    assert result["sum"] is None and [each["sum"] for each in result["groups"]] == ["7", "5"]


@pytest.mark.parametrize(
    ("last", "said"),
    [("3;USD;1;x", "may mix currencies"), ("Summe;;12;", "Line 4 of t.csv looks like a row of totals")],
)
async def test_what_may_spoil_a_sum_is_pointed_out(agent, folder, last, said):
    table(folder, "1;EUR;5;x", "2;EUR;7;x", last)
    assert said in (await scanned(agent, "t.csv", all=True, sum="amount")).notes[-1]


async def test_a_folder_is_read_once_with_each_files_own_decimal_mark_and_under_the_rules(agent, server, folder, home):
    home.config.mkdir(exist_ok=True)
    home.settings.write_text('deny = ["read(d/closed.csv)"]')
    table(folder, "1;a;1.000;refund", "2;a;0,5;hello", name="d/de.csv")
    table(folder, "1;a;1.000;refund", "2;a;0.5;hello", name="d/us/a.csv")
    for name in ("closed.csv", "README.md", "node_modules/a.csv", ".old/a.csv"):
        table(folder, "1;a;7;unseen refund", name=f"d/{name}")
    (folder / "d/link.csv").symlink_to("closed.csv")
    result = await scanned(agent, "d", "d/de.csv", sum="amount", group_by=("file",))
    assert result.ids == ("d/de.csv:1", "d/us/a.csv:1") and "unseen" not in agent.sent
    assert result.group_lines() == ["d/de.csv: 1000 (1 record)", "d/us/a.csv: 1.000 (1 record)"]
    assert "denied by a rule" in result.notes[0] and "README.md" in result.notes[1]


async def test_a_header_that_looks_like_a_record_is_known_by_the_field_that_is_named(agent, folder):
    table(folder, "Ann;Ulm", "Bob;Ulm", header="Wer;Ort")
    assert (await scanned(agent, "t.csv", all=True, group_by=("ort",))).group_lines() == ["Ulm: 2"]


async def test_a_file_without_the_field_is_named_before_anything_is_paid(agent, server, folder):
    table(folder, "1;a;5;refund")
    table(folder, "1;5;refund", name="u.csv", header="id;total;text")
    assert await scanned(agent, "t.csv", "u.csv", sum="amount") is None and not server.requests
    assert 'no field "amount" in u.csv. There are: id, total, text' in agent.all(Done)[-1].detail


async def test_a_question_for_a_sum_gets_one_though_a_slice_had_been_counted(agent, server, folder):
    table(folder, "1;a;5;refund", "2;a;7;refund")

    def judge(request):
        [record] = shown(request)
        may_object = "more_than_a_count" in request["messages"][0]["content"]
        return MORE if may_object and record["id"] == "2" else json.dumps({"ids": [record["id"]]})

    Team(server, judge=[judge], router=routed("scan", sum="amount"))
    result = await scanned(agent, "t.csv", slice=1)
    assert result.headline == "Sum of amount: 12. 2 of 2 records match." and "taken to ask for" in result.notes[-1]


@pytest.mark.parametrize("router", [routed("refuse", reason="No median"), routed("figures"), ["Hm."]])
async def test_a_question_for_something_else_gets_no_count(agent, server, folder, router):
    table(folder, "1;a;5;refund")
    Team(server, judge=[MORE], router=router)
    assert await scanned(agent, "t.csv") is None and "question" in agent.all(Done)[-1].detail


@pytest.mark.parametrize(
    ("category", "amount", "complaint"),
    [("Late", "$1,250.50", ""), ("lost", "$1,250.50", "not in the list"), ("late", "250.50", "not written so")],
)
async def test_what_the_judge_reads_from_a_text_is_checked(agent, server, folder, category, amount, complaint):
    table(folder, "1;Late again, refund my $1,250.50.", "2;Hello", header="id;text")
    Team(server, judge=[json.dumps({"ids": ["1"], "categories": {"1": category}, "amounts": {"1": amount}})])
    result = await scanned(agent, "t.csv", categories=("late", "broken"), sum_quoted="the refund")
    if complaint:
        assert complaint in result.missing[0].reason
    else:
        assert result.group_lines() == ["late: 1250.50 USD (1 record)"]


async def test_the_app_takes_the_options_and_quotes_the_matches(agent, server, folder):
    table(folder, "1;a;5;My refund", "2;b;7;Hello")
    Team(server)
    await agent.open()
    agent.session.send(run_slash(agent.session, "/scan --sum amount Which want a refund? t.csv"))
    assert "`1: a | 5 | My refund`" in (await agent.finish()).text
    agent.session.send(run_slash(agent.session, "/scan --all --group-by kind t.csv"))
    assert "- `a: 1`\n- `b: 1`" in (await agent.finish()).text
