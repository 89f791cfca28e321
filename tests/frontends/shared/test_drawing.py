import os
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.color import Color

from agent_tui._frontends.plain.narrator import Narrator
from agent_tui._frontends.shared import blocks, markdown
from agent_tui._frontends.shared.blocks import Prose
from agent_tui._frontends.shared.cards import draw_body, draw_consequence
from agent_tui._frontends.shared.finding import search
from agent_tui._frontends.shared.layout import text_of, width_of
from agent_tui._frontends.shared.progress import ProgressBlock
from agent_tui._frontends.shared.scroll import Scroll
from agent_tui._frontends.shared.theme import load_palette, theme_files
from agent_tui._frontends.shared.transcript_model import TranscriptModel
from agent_tui._protocol import events
from agent_tui._protocol.effects import Verdict
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.messages import Usage
from agent_tui._protocol.text import reveal, sanitise
from benchmarks.answers import answers
from tests.support.drawing import is_safe, looks
from tests.support.files import put

PIECES = [
    "# ", "- ", "1. ", "> ", "```", "```py\n", "\n", "\n\n", "    ", "|a|b|\n", "|-|-|\n", "|", "**", "*", "`",
    "[x](y)",
    "[/b]", "[x", "word ", "word " * 70, "漢字", "漢" * 2100, "\x1b[2J", "\x1b]52;c;", "\a", "\x1b", "&#27;",
    "&#10;", "\t", "---",
    "===", "\x9b", "x" * 40, "\r", '"""', "a = 1\n" * 4, "\u202e", "\ud83d", "![a](b)", "<x:y>", "\\", " ",
    "~~~", "\x85",
]  # fmt: skip
TEXTS = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


def shown(home, text, width=40):
    return [text_of(line).rstrip()[2:] for line in Prose(text).draw(load_palette(home, "dark"), width)]


@pytest.mark.slow
@settings(max_examples=100 * int(os.environ.get("FUZZ", "1")))
@given(TEXTS, st.lists(st.integers(1, 30), min_size=1, max_size=5))
def test_an_answer_fits_is_safe_and_looks_the_same_however_it_was_split(home, text, steps):
    palette = load_palette(home, "dark")
    streamed = Prose()
    end = 0
    for step in steps * 12:
        start = end
        end += step * (1 + len(text) // 300)
        streamed.add(text[start:end])
        streamed.draw(palette, 30)
    streamed.add(text[end:])
    lines = streamed.draw(palette, 30)
    assert looks(lines) == looks(Prose(text).draw(palette, 30))
    assert all(is_safe(text_of(line)) and width_of(line) <= 30 for line in lines)


@pytest.mark.slow
@given(TEXTS | st.text(), st.sampled_from(["shell", "edit_file", "show", None]), st.booleans(), st.integers(10, 90))
def test_no_text_from_a_model_a_tool_or_a_file_breaks_drawing_or_reaches_the_terminal(home, text, tool, opened, width):
    palette = load_palette(home, "dark")
    transcript_model = TranscriptModel()
    exhibits = [
        {"kind": "table", "title": text, "rows": [[text, text]] * 2}, {"kind": "diff", "diff": text},
        {"kind": "bars", "rows": [[text, "1"]]}, {"kind": "pairs", "rows": [[text, text]]},
        {"kind": "checklist", "items": [text]},
    ]  # fmt: skip
    transcript_model.apply(events.TurnStarted(1, text))
    transcript_model.apply(events.ReasoningDelta(text))
    for number, arguments in enumerate(exhibits if tool == "show" else [{text: text}] * 2):
        name = str(number)
        transcript_model.apply(events.ToolCalled(name, tool or text, arguments))
        transcript_model.apply(events.Decided(name, "write", text, "allow", text))
        transcript_model.apply(events.Progress(name, text))
        if number:
            transcript_model.apply(
                events.ToolResult(name, "ok", "e1", text, text, verdict=Verdict("failed", text), diff=text)
            )
    for event in (
        events.Notice(text),
        events.RevertReported("Undid", ((True, text),), True),
        events.Done("error", "", Usage(), None, 1, text),
    ):
        transcript_model.apply(event)
    scroll = Scroll(transcript_model)
    if opened:
        scroll.toggle_all()
    scroll.fit(palette, width, 10_000)
    preview = events.Preview("partial", text, ((True, text),) * 3, caveat=text)
    card = events.Card("c", text, text, command=text, diff=text, detail=text, options=(text,), preview=preview)
    for line in [
        *(line for _, line in scroll.rows()),
        *draw_body(card, palette, width, 3),
        *draw_consequence(card, palette, width, 3),
    ]:
        assert is_safe(text_of(line))
    assert is_safe(transcript_model.markdown().replace("\n", "").replace("\t", ""))


@given(st.text())
def test_no_control_character_survives_either_way_of_showing_text(text):
    for each in (sanitise(text), reveal(text)):
        assert is_safe(each.replace("\n", "").replace("\t", ""))


def test_markdown_is_drawn_as_it_was_meant(home):
    text = (
        "Title\n===\nSome **bold** and [a link](to).\n"
        "1. one\n   - inner\n\n   ```sh\n   ls\n   ```\n2. two\n\n> said\n\n"
        "a | b\n--|--:\nx\\|y | 10\n\n```\n# kept *as* it is\n```\nlist[int] a[/b]"
    )
    assert shown(home, text) == [
        "Title", "", "Some bold and a link (to).", "", "1. one", "   • inner", "    ls", "2. two", "", "│ said", "",
        "a     b", "───  ──", "x|y  10", "", " # kept *as* it is", "", "list[int] a[/b]",
    ]  # fmt: skip


def test_chinese_wraps_by_cells_and_no_line_starts_with_a_comma(home):
    assert shown(home, "终端里的代理，可以撤销每一个更改。", 14) == ["终端里的代", "理，可以撤销", "每一个更改。"]


def test_a_long_paragraph_and_a_long_string_are_not_broken_by_being_cut(home):
    assert " ".join(shown(home, "some **bold words here** and " * 200)) == ("some bold words here and " * 200).strip()
    palette = load_palette(home, "dark")
    lines = Prose('```python\n"""\n' + "def not_code\n" * 30 + '"""\n```').draw(palette, 40)
    assert {each.style.color for line in lines for each in line if each.text.strip()} == {
        palette.syntax["string"].color
    }


@pytest.mark.parametrize("shape", ["long", "fence", "table", "paragraph"])
def test_what_has_settled_is_not_parsed_or_highlighted_again(home, monkeypatch, shape):
    text = answers()[shape][:20_000]
    worked = []
    highlight = markdown.highlight
    spans = markdown.Markdown._spans
    monkeypatch.setattr(markdown, "highlight", lambda code, *rest: worked.append(code) or highlight(code, *rest))
    monkeypatch.setattr(
        markdown.Markdown, "_spans", lambda self, source, style: worked.append(source) or spans(self, source, style)
    )
    palette = load_palette(home, "dark")
    prose = Prose()
    for end in range(0, len(text), 200):
        prose.add(text[end : end + 200])
        prose.draw(palette, 100)
    assert len("".join(worked)) < 4 * len(text)


def test_only_the_blocks_in_view_are_drawn(home, monkeypatch):
    transcript_model = TranscriptModel()
    drawn = []
    for number in range(5000):
        transcript_model.add(Prose(f"Answer {number}"))
    draw = Prose.draw
    monkeypatch.setattr(Prose, "draw", lambda self, *look: drawn.append(self) or draw(self, *look))
    scroll = Scroll(transcript_model)
    scroll.fit(load_palette(home, "dark"), 80, 20)
    assert text_of(scroll.rows()[-1][1]) == "  Answer 4999"
    assert scroll.show_hit(search(transcript_model, "answer 77")[0], "answer 77")[0] == 779
    assert len(drawn) < 30


def contrast(first, second):
    def luminance(colour):
        parts = [part / 255 for part in Color.parse(colour).get_truecolor()]
        linear = [part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in parts]
        return sum(weight * part for weight, part in zip((0.2126, 0.7152, 0.0722), linear, strict=True)) + 0.05

    return max(luminance(first), luminance(second)) / min(luminance(first), luminance(second))


@pytest.mark.parametrize(
    ("name", "least"), [("dark", 4.5), ("light", 4.5), ("colour-blind", 4.5), ("high-contrast", 7)]
)
def test_every_ink_can_be_read_on_every_ground(home, name, least):
    palette = load_palette(home, name)
    colours = palette.colours
    inks = [getattr(colours, each) for each in ("text", "muted", "accent", "success", "warning", "error")]
    inks += [style.color.name for style in palette.syntax.values()]
    grounds = (colours.background, colours.surface, colours.added, colours.removed)
    assert [pair for pair in product(inks, grounds) if contrast(*pair) < least] == []
    assert contrast(colours.text, colours.selection) >= least


def test_under_no_color_nothing_has_a_colour_and_a_diff_still_has_its_signs(home, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    lines = draw_body(events.Card("c", "", "", diff="@@ -1,1 +1,1 @@\n-a\n+b"), load_palette(home, "dark"), 20)
    assert not [each for line in lines for each in line if each.style and (each.style.color or each.style.bgcolor)]
    assert [text_of(line).split() for line in lines] == [["1", "-", "a"], ["1", "+", "b"]]


def test_the_users_own_theme_is_found_and_a_broken_one_names_its_field(home):
    dark = theme_files(home)["dark"].read_text()
    put(
        home.config,
        {"themes/mine.toml": dark.replace("#7cb7ff", "cyan"), "themes/bad.toml": dark.replace("#7cb7ff", "sky")},
    )
    assert load_palette(home, "mine").colours.accent == "cyan"
    with pytest.raises(UsageError, match=r"bad.toml.*colors.accent` is 'sky'.*#rrggbb"):
        load_palette(home, "bad")


def test_a_finished_lap_keeps_the_agents_claim_in_80_columns(agent):
    text = "Lap 1: failed (exit 1) · the agent said “I fixed the off-by-one in `tail`. All tests pass.”"
    row = events.Row("failed", text, "1 file · 20,787 tokens · 10.3 s")
    view = ProgressBlock(events.ProgressView("b", "Until pytest", (row,), "HALT", finished=True))
    _, first, second, _ = lines = view.draw(load_palette(agent.config().home, "dark"), 78)
    assert text_of(first).endswith("10.3 s") and text_of(second).endswith(
        "fixed the off-by-one in `tail`. All tests pass.”"
    )
    assert max(map(width_of, lines)) == 78


def test_in_plain_mode_a_previews_caveat_has_a_line_of_its_own(capsys):
    narrator = Narrator()
    narrator.card(events.Card("1", "Run?", ""))
    narrator.apply(events.Previewed("1", events.Preview("partial", "deletes 1 file", caveat="It may do more.")))
    assert capsys.readouterr().out == "Run?\nPartial preview: deletes 1 file\nIt may do more.\n"


def test_a_plan_on_its_card_breaks_between_words(agent):
    card = events.Card("plan", "Run this plan?", "", detail="1. Write the changelog", options=("Run it",))
    lines = draw_body(card, load_palette(agent.config().home, "dark"), 20)
    assert [text_of(line).strip() for line in lines[:2]] == ["1. Write the", "changelog"]


def test_old_calls_open_close_and_get_their_results_like_new_ones(home):
    transcript_model = TranscriptModel()
    for number in range(60):
        transcript_model.apply(
            events.ToolCalled(f"call{number}", "shell", {"command": f"make {number}", "timeout": 700 + number})
        )
    transcript_model.apply(events.ToolResult("call0", "ok", "e1", "built\n[Exit status 0.]"))
    scroll = Scroll(transcript_model)
    scroll.fit(load_palette(home, "dark"), 80, 10)

    def opened():
        return [at for at in range(60) if any(str(700 + at) in text_of(line) for line in scroll.lines(at))]

    scroll.toggle(1)
    assert opened() == [1]
    scroll.toggle_all()
    scroll.toggle(2)
    assert opened() == [at for at in range(60) if at != 2]
    scroll.toggle_all()
    assert opened() == [] and transcript_model.blocks[0].result.evidence == "e1"


@pytest.mark.parametrize("shape", ["long", "fence", "table", "paragraph"])
def test_a_huge_answer_is_kept_whole_and_only_its_end_is_drawn(home, monkeypatch, shape):
    monkeypatch.setattr(blocks, "_FIRST_PART_CHARACTERS", 10_000)
    text = answers()[shape]
    transcript_model = TranscriptModel()
    for start in range(0, len(text), 700):
        transcript_model.apply(events.TextDelta(text[start : start + 700]))
    assert transcript_model.last_answer() == transcript_model.markdown().strip() == text.strip()
    drawn = []
    draw = markdown.Markdown.draw
    monkeypatch.setattr(markdown.Markdown, "draw", lambda self, source: drawn.append(source) or draw(self, source))
    scroll = Scroll(transcript_model)
    scroll.fit(load_palette(home, "dark"), 80, 20)
    assert "Finis" in text_of(scroll.rows()[-1][1])
    assert len("".join(drawn)) < 20_000
    assert drawn[0].startswith({"fence": "```python\n", "table": "| N | Name"}.get(shape, ""))
