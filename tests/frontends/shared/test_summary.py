"""Receipts and links."""

import pytest
from msgspec.structs import replace

from agent_tui._frontends.shared.blocks import Prose
from agent_tui._frontends.shared.layout import text_of
from agent_tui._frontends.shared.links import Links, spans
from agent_tui._frontends.shared.receipt import Receipt
from agent_tui._frontends.shared.theme import load_palette
from agent_tui._frontends.shared.transcript_model import TranscriptModel
from agent_tui._protocol import events
from agent_tui._protocol.effects import ABSENT, Change, CommandEnd, RevertStep, State
from agent_tui._protocol.messages import Usage
from tests.support.files import put

FILE = State("file", "one")
OTHER = State("file", "two")


def ran(command, *changes, ok=True, permanent=None):
    return [
        events.ToolCalled("x", "shell", {"command": command}),
        events.EffectIntended("c1", "x", 1, "shell", command, (), permanent),
        events.EffectRecorded("c1", changes),
        events.ToolResult("x", "ok" if ok else "failed", "e1", "", command=CommandEnd(0 if ok else 1)),
    ]


def as_effect(name, records):
    return [replace(each, effect=name) if hasattr(each, "effect") else each for each in records]


def turn(number, *records, resumed=False):
    return [events.TurnStarted(number, "Go", resumed), *records, events.Done("end", "", Usage(), 0.5, 0)]


def transcript(*records):
    transcript_model = TranscriptModel()
    for record in records:
        transcript_model.apply(record)
    return transcript_model


def receipt(*records):
    return transcript(*turn(1, *records)).blocks[-1].plain()


def test_a_receipt_counts_source_and_names_what_is_deleted_generated_and_permanent():
    venv = [Change(f".venv/lib/{number}.py", ABSENT, FILE) for number in range(30)]
    records = [
        *ran("setup", *venv, Change("scratch", ABSENT, FILE), Change("a.py", FILE, OTHER)),
        *ran("tidy", Change("scratch", FILE, ABSENT), Change("notes.md", FILE, ABSENT)),
        *ran("git push", permanent="it reaches a remote"),
    ]
    assert receipt(*records).split("\n")[:4] == [
        "2 files changed, $0.50",
        "Deleted: notes.md",
        "Generated files: .venv/ (30 files)",
        "Permanent: git push (it reaches a remote)",
    ]


def test_a_receipt_says_when_files_changed_after_the_last_check_even_by_a_child():
    edit = [events.Delegated("a1", each) for each in ran("edit", Change("a.py", FILE, OTHER))]
    assert "Last check: pytest passed (e1), 1 file changed after it" in receipt(*ran("pytest"), *edit)
    assert "pytest failed (e1), no file changed after it" in receipt(*edit, *ran("pytest", ok=False))
    assert "No test, lint or build" in receipt(*edit)


@pytest.mark.parametrize(
    ("command", "outcome"),
    [
        ("cd app && CI=1 npm run test:unit 2>&1", "passed"),
        (".venv/bin/python -m pytest -q", "passed"),
        ("cargo clippy && cargo test", "passed"),
        ("./gradlew check", "passed"),
        ("python3 test_cart.py", "passed"),
        ("make", "passed"),
        ("prove -l t/cart.t", "passed"),
        ("ruby -Ilib test/cart_test.rb", "passed"),
        ("bazel test //...", "passed"),
        ("cd ../.. && pnpm vitest run core", "passed"),
        ("yarn jest", "passed"),
        ("go test -run 'Strip|Slash' && git commit -m \"Fix; tidy\"", "passed"),
        ("pytest -k 'a or b' | grep 'x'", "exit status hidden"),
        ("pytest | tail -5", "exit status hidden"),
        ("go test ./... || true", "exit status hidden"),
        ("pytest & sleep 1", "exit status hidden"),
        ("pytest <&-", "passed"),
        ("set -o pipefail; pytest |& tail -5", "passed"),
        ("set -o pipefail; pytest || true", "exit status hidden"),
        ("set -o pipefail; pytest; echo done", "exit status hidden"),
        ("pytest -k pipefail | tail -5", "exit status hidden"),
        ("bash -c 'cd app && pytest'", "passed"),
        ("bash -c 'cd app && pytest | tail'", "exit status hidden"),
        ('"$VENV/bin/pytest" \\\n  -q', "passed"),
        ("cd app && \\\n  pytest", "passed"),
        ("git commit -m 'Round prices; pytest passes'", None),
        ('git commit -m "Round prices\n\nmake test passes"', None),
        ("pip install pytest", None),
        ("cat tests/test_cart.py", None),
        ("npm ci", None),
        ("make clean", None),
    ],
)
def test_only_a_check_whose_own_status_is_known_has_passed(command, outcome):
    said = receipt(*ran(command))
    assert outcome in said if outcome else "Last check" not in said


def test_a_receipt_counts_a_generated_file_once_and_says_if_all_are_gone():
    built = [Change("dist/a.js", ABSENT, FILE), Change(".venv/b.py", ABSENT, FILE)]
    cleaned = [Change("dist/a.js", FILE, ABSENT), Change(".venv/b.py", FILE, OTHER)]
    said = receipt(*ran("build", *built), *ran("clean", *cleaned))
    assert "Generated files: dist/ (1 file deleted), .venv/ (1 file)" in said


def test_a_receipt_gives_a_reason_once():
    first = ran("npm ci", permanent="it reached a host")
    second = as_effect("c2", first)
    assert "Permanent: npm ci and 1 more (it reached a host)" in receipt(*first, *second)


def test_a_scratch_file_is_no_change_to_the_project():
    scratch = ran("edit", Change("/tmp/agent-tui-tmp-a1_b/try.py", ABSENT, FILE))
    assert receipt(*ran("pytest"), *scratch) == "$0.50\nLast check: pytest passed (e1)"


def test_a_receipt_names_a_commit():
    records = ran("git commit -m Fix")
    records = [replace(each, refs=("main 1a → 2b",)) if hasattr(each, "refs") else each for each in records]
    assert "Git: main 1a → 2b" in receipt(*records)


def test_of_a_long_line_the_receipt_names_the_check():
    assert "Last check: pytest -q passed" in receipt(*ran(f"cd {'deep/' * 20} && pytest -q"))


def test_a_gate_is_a_check_whatever_it_runs():
    assert "./verify-it passed" in receipt(*ran("./verify-it"), events.ProgressView("v", "Until ./verify-it"))


def test_an_undo_counts_on_the_receipt_that_listed_the_change_across_a_top_up():
    first = ran("edit", Change("a.py", FILE, OTHER))
    second = as_effect("c2", ran("edit", Change("b.py", FILE, OTHER)))
    step = RevertStep("c1", "a.py", "restored", Change("a.py", OTHER, FILE))
    transcript_model = transcript(
        *turn(1, *first),
        *turn(1, *second, resumed=True),
        events.Reverted("undo", 1, (step,)),
    )
    assert [block.undoing.state for block in transcript_model.blocks if isinstance(block, Receipt)] == ["undone", ""]


def test_after_a_rewind_the_last_changes_are_those_of_an_earlier_turn():
    first = ran("edit", Change("a.py", FILE, OTHER))
    transcript_model = transcript(*turn(1, *first), *turn(2), events.Rewound(2, "Go"))
    assert transcript_model.last_changes is not None
    assert transcript_model.blocks[transcript_model.last_changes].turn == 1


def test_after_a_rewind_the_to_do_list_is_that_of_an_earlier_turn():
    def listed(title):
        arguments = {"kind": "checklist", "title": title, "items": ["[x] One"]}
        return [events.ToolCalled("x", "show", arguments), events.ToolResult("x", "ok", "e1", "")]

    records = [*turn(1, *listed("First")), *turn(2, *listed("Second"))]
    assert transcript(*records).checklist.title == "Second"
    assert transcript(*records, events.Rewound(2, "Go")).checklist.title == "First"
    assert transcript(*records, events.Rewound(1, "Go")).checklist is None


@pytest.mark.parametrize(
    ("text", "targets", "dead"),
    [
        ("It passed (e2), see [e1:40].", ["e2", "e1:40"], []),
        ("As e9 and [c4] show.", [], ["e9", "c4"]),
        ("In `src/cart.py:2`, **cart.py:1-2** and Makefile:1.", ["src/cart.py:2", "src/cart.py:1", "Makefile:1"], []),
        ("src/cart.py:3 and gone.py:1", [], ["src/cart.py:3", "gone.py:1"]),
        ("e2e, -std=c99, a1, `e1 + 1`, 10:30, localhost:80, example.com:80, http://x.py:80, 127.0.0.1:80", [], []),
        ("```\ne9 gone.py:1\n```", [], []),
    ],
)
def test_citations_are_links_and_those_that_point_to_nothing_are_marked(home, folder, text, targets, dead):
    put(folder, {"src/cart.py": "a\nb\n", "Makefile": "all:\n"})
    links = Links(folder)
    links.apply(events.ToolResult("x", "ok", "e2", "", seen=(("src/cart.py", ""),)))
    lines = Prose(text).draw(load_palette(home, "dark"), 200, links)
    assert [span.target for line in lines for span in spans(line)] == targets
    shown = " ".join(map(text_of, lines))
    assert shown.count("(not found)") == len(dead)
    assert all(f"{name} (not found)" in shown for name in dead)
