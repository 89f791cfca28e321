"""`agent-tui scan`, as installed."""

import json
from collections import Counter

import pytest

from agent_tui.testing import Reply
from tests.support.command import command, model
from tests.support.judging import QUESTION, right, shown, tickets

FAULTS = (
    Reply("I found no matches."), Reply('{"ids": ["t0"]}'), Reply('{"ids": ["t', stop="drop"), Reply(""),
    Reply("Overloaded", status=503, headers={"retry-after": "0"}), Reply("Filtered", status=400),
)  # fmt: skip


@pytest.mark.slow
def test_ten_thousand_records_with_faults_say_what_is_missing_and_then_come_out_exact(folder, server):
    expected = tickets(folder, 10_000)
    tries = Counter()

    def faulty(request):
        """Of 100 slices, six fail for good, five fail once, and one is cut until it is halved."""
        records = shown(request)
        at = int(records[0]["id"][1:]) // 100
        tries[at] += 1
        if at % 10 == 3 and at < 60:
            return FAULTS[at // 10]
        if at % 10 == 7 and at < 50 and tries[at] == 1:
            return FAULTS[at // 10]
        return Reply('{"ids": []}', stop="max_tokens") if at == 90 and len(records) > 50 else right(request)

    server.otherwise = faulty
    arguments = ["scan", QUESTION, "t.jsonl", "--json", "--slice", "100", *model(server)]
    done = command(folder, *arguments)
    result = json.loads(done.out)
    assert (done.returncode, result["incomplete"], result["count"]) == (1, True, None)
    assert [each["lines"] for each in result["missing"]] == [[at + 301, at + 400] for at in range(0, 6000, 1000)]
    missing = {name for each in result["missing"] for name in each["ids"]}
    assert len(missing) == 600 and result["ids"] == [each for each in expected if each not in missing]
    assert done.err.index("Estimate: 10,000 records in 100 requests") < done.err.index("of 10,000")

    server.otherwise = right
    server.requests.clear()
    done = command(folder, *arguments)
    result = json.loads(done.out)
    assert (done.returncode, result["incomplete"], result["count"], result["ids"]) == (0, False, 1428, expected)
    assert len(server.requests) == 6


@pytest.mark.slow
def test_a_spreadsheets_file_is_counted_as_text(folder, server):
    (folder / "t.csv").write_text("Tickets;\r\n;\r\nID;Text\r\n7;A refund, café\r\n\r\n8;Hi\r\n", encoding="utf-16")
    server.otherwise = right
    done = command(folder, "scan", QUESTION, "t.csv", *model(server))
    assert (done.returncode, done.out) == (0, "1 of 2 records matches.\n7\n") and "Line 3" in done.err


@pytest.mark.slow
def test_a_file_that_is_not_there_is_bad_usage(folder, server):
    done = command(folder, "scan", QUESTION, "t.csv", "--json", *model(server))
    assert (done.returncode, done.out) == (2, "") and "t.csv does not exist" in done.err


@pytest.mark.slow
def test_a_guess_at_the_encoding_is_named_as_one_and_can_be_corrected(folder, server):
    (folder / "t.csv").write_text("id,text\nŁódź,A refund\n", encoding="cp852")
    server.otherwise = right
    assert "only a guess" in command(folder, "scan", QUESTION, "t.csv", *model(server)).err
    done = command(folder, "scan", QUESTION, "t.csv", "--encoding", "cp852", *model(server))
    assert done.out.endswith("\nŁódź\n") and "guess" not in done.err
