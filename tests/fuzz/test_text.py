"""Our parsers of text, on random runs of the pieces that matter to them."""

import random

import msgspec
import pytest

from agent_tui._features.plans.text import as_text, read_plan
from agent_tui._frontends.shared.blocks import Prose
from agent_tui._frontends.shared.layout import text_of, width_of
from agent_tui._frontends.shared.theme import load_palette
from agent_tui._policy.shell import parse_line
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.messages import ToolSpec
from agent_tui._protocol.text import reveal, sanitise
from agent_tui._providers.written_calls import OPENINGS, written_calls
from tests.support.drawing import is_safe, looks

ODD = ["\ud83d", "\0", "\x1b", "\r", "\u2028", "é", "漢", "\t", " ", "\n", "\n\n", "\\", '"', "'"]


def texts(pieces, number, longest=14):
    for seed in range(number):
        chance = random.Random(seed)
        yield "".join(chance.choices([*pieces, *pieces, *ODD], k=chance.randint(1, longest)))


def test_text_gives_only_calls_of_known_tools_that_can_be_stored(rounds):
    tools = {"shell": ToolSpec("shell", "", {"properties": {"n": {"type": "integer"}, "any": True}})}
    pieces = [
        *OPENINGS, "</tool_call>", "</function>", "<function=shell>", '"shell">', "</invoke>", "<parameter=n>",
        "<parameter=any>", "</parameter>", '{"name": "shell"', ', "arguments": ', '{"n": 1e999}', "{", "}", "[", "]",
        "NaN", "9" * 5000, '"\\ud83d"', "```", "<shell>", "</shell>", '<tool_call>{"name": "shell", "arguments": ',
        "<function=shell><parameter=any>1</parameter>",
    ]  # fmt: skip
    for text in texts(pieces, 5000 * rounds, 6):
        before, calls = written_calls(text, tools)
        assert text.startswith(before) and {call.name for call in calls} <= {"shell"}
        for call in calls:
            assert msgspec.json.decode(msgspec.json.encode(call.arguments)) == call.arguments, text


@pytest.mark.slow
def test_a_line_that_holds_a_bare_rm_is_never_plain_reading(rounds, folder):
    pieces = [
        "ls", "cat a", "echo", "grep x", ";", "&&", "|", "&", "(", ")", "{ ", " }", "$(", "`", "<(", ">", "<", "<<E\n",
        "\nE\n", "$x", "${x:-", "}", "x=", "if ", "; then ", "; fi", "for x in a; do ", "; done", "#", "*", "~", "$((",
    ]  # fmt: skip
    for text in texts(pieces, 1500 * rounds, 8):
        text = sanitise(text)
        parse_line(text, folder)
        assert not parse_line(f"rm a; {text}", folder).only_reads, text


def test_nothing_that_a_terminal_acts_on_survives_and_a_second_pass_changes_nothing(rounds):
    pieces = [
        "\x1b[",
        "\x1b]",
        "\x9b",
        "\x9d",
        "\x07",
        "\x1b\\",
        "\x9c",
        "0;",
        "31",
        "m",
        "52;c;",
        "\u202e",
        "\x1bP",
        "a",
    ]
    for text in texts(pieces, 5000 * rounds):
        clean = sanitise(text)
        assert sanitise(clean) == clean and is_safe((clean + reveal(text)).replace("\n", "").replace("\t", ""))


def test_markdown_looks_the_same_streamed_as_whole(rounds, home):
    pieces = [
        "```", "~~~", "py\n", "# ", "- ", "1. ", "> ", "|", "|-|-|\n", "---", "===", "*", "**", "`", "[a]", "(b)",

        ": c", "<div>", "    ", "word ", "\n", "\n", "![", "&amp;", "- [ ] ",
    ]  # fmt: skip
    palette = load_palette(home, "dark")
    for text in texts(pieces, 200 * rounds, 24):
        streamed = Prose()
        for start in range(0, len(text), 3):
            streamed.add(text[start : start + 3])
            lines = streamed.draw(palette, 20)
        assert looks(lines) == looks(Prose(text).draw(palette, 20)), text
        assert all(is_safe(text_of(line)) and width_of(line) <= 20 for line in lines), text


def test_a_plan_is_refused_or_reads_back_the_same(rounds):
    for text in texts(
        ["1. ", "2) ", "\n1. a", "\n2. b", " (after 1)", "(after ", "2", ")", "and", "- "], 3000 * rounds, 8
    ):
        try:
            steps = read_plan(text).steps
        except UsageError:
            continue
        assert [step.id for step in read_plan(as_text(steps)).steps] == [step.id for step in steps], text
