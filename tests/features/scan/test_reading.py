"""Files as people save them."""

import csv
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_tui._features.scan.reading import records_of
from agent_tui._protocol.errors import ToolError

CSV = 'id,text\na,"Café, please"\nb,Zwölf\nc,No\n'
RECORDS = [{"id": "a", "text": "Café, please"}, {"id": "b", "text": "Zwölf"}, {"id": "c", "text": "No"}]
JSONL = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in RECORDS)


def read(tmp_path, content, name="t.csv", header=None):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    notes = []
    return list(records_of(path, header, notes)), " ".join(notes)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *(("t.csv", CSV.encode(each)) for each in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")),
        *(("t.csv", CSV.replace("\n", each)) for each in ("\r\n", "\r", "\n\n", "\n,\n", ",,\n")),
        *(("t.csv", f"id{s}text\na{s}Café, please\nb{s}Zwölf\nc{s}No") for s in (";", "\t", "|", " ; ")),
        *(
            ("t.csv", title + CSV)
            for title in ("Tickets\n", "Tickets,\n,\n", "Report ID,March\n\n", "sep=,\n", "# x\n")
        ),
        ("t.csv", CSV.replace("id,text", "Ticket ID, Text")),
        ("t.csv", CSV.replace("b,", "id,text\nb,")),
        ("t.txt", CSV.replace("id,", "id\t").replace("a,", "a\t").replace("b,", "b\t").replace("c,", "c\t")),
        *(("t.jsonl", JSONL.encode(each)) for each in ("utf-8", "utf-8-sig", "utf-16")),
        *(("t.jsonl", JSONL.replace("\n", each)) for each in ("\r\n", "\n\n", ",\n", "", "\n\ufeff", "\n# x\n")),
        ("t.jsonl", "Tickets of March\n\n" + JSONL),
        ("t", JSONL),
        ("t.jsonl", f"```json\n{JSONL}```\n"),
        ("t.csv", f"```csv\n{CSV}```\n"),
        ("t.csv", CSV + "Total,3\n"),
        ("t.json", json.dumps(RECORDS)),
        ("t.json", json.dumps({"total": 3, "tickets": RECORDS})),
        ("t.json", json.dumps({"id": "export", "tags": ["x"], "data": {"tickets": RECORDS}})),
        ("t.json", json.dumps({each["id"]: {"text": each["text"]} for each in RECORDS})),
        ("t.json", f"{json.dumps(RECORDS[:1])}\n{json.dumps(RECORDS[1:])}"),
        ("t.jsonl", "\n".join(json.dumps(each, indent=1) for each in RECORDS)),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_the_same_records_come_out(tmp_path, name, content):
    records, _ = read(tmp_path, content, name)
    assert [(each.id, *each.fields.values()) for each in records] == [tuple(each.values()) for each in RECORDS]


@settings(max_examples=60)
@given(st.lists(st.text(",;|\t\"' \nab\u2028é", min_size=1), min_size=1, max_size=6), st.sampled_from(",;\t|"))
def test_whatever_a_spreadsheet_writes_is_read_back(tmp_path, texts, separator):
    path = tmp_path / "t.csv"
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("id", "text"), *enumerate(texts)])
    read_back = [(each.id, each.fields["text"]) for each in records_of(path, None, [])]
    assert read_back == [(str(at), text.strip()) for at, text in enumerate(texts)]


@pytest.mark.parametrize("above", ["// exported {today}\n", "# March\n\n", "Tickets of March\n"])
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("value", [RECORDS, {"tickets": RECORDS}])
def test_a_title_or_comment_above_a_json_document_is_left_out(tmp_path, above, indent, value):
    records, notes = read(tmp_path, above + json.dumps(value, indent=indent), "t.json")
    assert [{"id": each.id, **each.fields} for each in records] == RECORDS
    assert "title or comment: 1 line." in notes


def test_a_fault_below_a_comment_is_named_by_its_line_in_the_file(tmp_path):
    with pytest.raises(ToolError, match="line 4 "):
        read(tmp_path, '// March\n[\n{"id": 1},\noops]', "t.json")


def test_an_encoding_is_known_from_an_accent_far_down(tmp_path):
    records, _ = read(tmp_path, ("id,text\n" + f"1,{'x' * 1000}\n" * 300 + "2,Café\n").encode("cp1252"))
    assert records[-1].fields == {"text": "Café"}


@pytest.mark.parametrize("content", ["1,Refund please\n2,Hello\n", "t1,Refund\nt2,Hello\n", "Refund\nHello there\n"])
def test_a_first_row_that_is_no_header_is_a_record(tmp_path, content):
    records, notes = read(tmp_path, content)
    assert len(records) == 2 and "first row is a record" in notes


def test_a_header_in_another_language_is_found_and_said_and_can_be_overruled(tmp_path):
    content = "Kundenliste;;\n\nNummer;Anliegen;Ort\n1;Geld zurück;Ulm\n2;Danke;Bonn\n"
    records, notes = read(tmp_path, content)
    assert [each.fields["Anliegen"] for each in records] == ["Geld zurück", "Danke"] and "Line 3" in notes
    assert len(read(tmp_path, content, header=0)[0]) == 4
    with pytest.raises(ToolError, match="No row starts on line 2"):
        read(tmp_path, content, header=2)


def test_stray_commas_and_quotes_within_a_line_lose_nothing(tmp_path):
    records, _ = read(tmp_path, 'id,text\n1,Hello, a refund\n2,"Soon" they said\n3,a 5" screen\n4\n')
    assert [list(each.fields.values()) for each in records] == [
        ["Hello", "a refund"], ["Soon they said"], ['a 5" screen'], [],
    ]  # fmt: skip


def test_rows_that_an_open_quote_swallows_are_named(tmp_path):
    records, _ = read(tmp_path, 'id,text\n1,"open\n2,lost\n3,"quoted"\n4,fine\n')
    assert [(each.line, each.last, bool(each.fault)) for each in records] == [(2, 4, True), (5, 5, False)]


def test_a_line_that_is_no_record_is_a_fault_wherever_it_stands(tmp_path):
    records, _ = read(tmp_path, 'd": 0}\n{"id": 1}\nnonsense\n7\n{"id": 2}\n{"id": 3, "te', "t.jsonl")
    assert [each.line for each in records if each.fault] == [1, 3, 4, 6]


def test_each_line_of_a_log_is_a_record(tmp_path):
    records, _ = read(tmp_path, "[info] up, at last\n\n[error] down\n", "a.log")
    assert [(each.id, each.fields["text"]) for each in records] == [(1, "[info] up, at last"), (3, "[error] down")]


@pytest.mark.parametrize("line", ["Wrong phone number, please call", "Great product, review", "I said no; twice"])
@pytest.mark.parametrize("place", [0, 2, 3])
def test_a_sentence_that_looks_like_a_header_does_not_make_a_table_of_a_text(tmp_path, line, place):
    lines = ["It came broken", "I want a refund, today", "Where is my order?"]
    lines.insert(place, line)
    records, _ = read(tmp_path, "\n".join(lines), "t.txt")
    assert [each.fields for each in records] == [{"text": each} for each in lines]


@pytest.mark.parametrize(("rows", "ids"), [("1\tHello\n", ["1"]), ("", [])])
def test_a_text_that_is_taken_for_a_table_says_so(tmp_path, rows, ids):
    records, notes = read(tmp_path, f"id\ttext\n{rows}", "t.txt")
    assert [each.id for each in records] == ids and "t.txt is read as a table" in notes


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        ('id,text\n1,"open\n2,lost\n3,a screen of 5"\n4,fine\n', "lines 2 to 4"),
        ('Name;Text;Day\nAnn;fine;1\nBob;"open;2\nCy;shut";3\n', "lines 3 to 4"),
        ('id,text\n1,"Hello,\n\nit broke, sadly.\nThanks, Ann"\n2,fine\n', None),
    ],
)
def test_rows_between_two_stray_quotes_are_pointed_out_and_a_letter_is_not(tmp_path, content, lines):
    _, notes = read(tmp_path, content)
    assert lines in notes if lines else not notes


def test_a_first_row_that_may_be_a_record_is_never_left_out_unsaid(tmp_path):
    assert "Line 1 is taken for the header" in read(tmp_path, "Ann,Review\nBob,Bug\n")[1]


def test_json_with_several_lists_is_refused_by_their_names(tmp_path):
    with pytest.raises(ToolError, match=r"several lists \(open, old.closed\)"):
        read(tmp_path, json.dumps({"open": RECORDS, "old": {"closed": RECORDS}}), "t.json")
