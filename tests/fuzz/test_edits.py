"""Seeded trials: a tolerant edit or a patch changes the place meant, or nothing."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_tui._protocol.errors import ToolError
from agent_tui._system.document import Document
from agent_tui._tools.editing.chunks import PatchedFile
from agent_tui._tools.editing.draft import Draft
from agent_tui._tools.editing.patch_format import parse_patch
from agent_tui._tools.patch import patch_tool
from agent_tui._tools.write import edit_tool

STATEMENTS = ['say("{}");', "x{} = y + 1;", "t = “it’s {}”;", "cafe\u0301({});", "if a{}:"]


def made_up_file(pick):
    """Lines as (depth, text). Few numbers are used, so that many stand twice."""
    lines = []
    depth = 0
    for _ in range(pick.randrange(3, 25)):
        text = pick.choice(STATEMENTS).format(pick.randrange(1, 5))
        lines.append((depth, text))
        depth = depth + 1 if text.endswith(":") else pick.randint(max(0, depth - 1), depth)
    return lines


def misremembered(pick):
    """A way to write a line as a model might: with other indentation, quotes, spaces and Unicode form."""
    unit = pick.choice(["\t", "  ", "    "])
    swaps = pick.sample([("“", '"'), ("’", "'"), ('"', "'"), ("e\u0301", "é"), (" = ", "="), (";", "; ")], 2)

    def write(depth, text):
        for own, theirs in swaps:
            text = text.replace(own, theirs)
        return unit * depth + text

    return write


class Discarded:
    def write(self, data):
        pass


@pytest.mark.slow
async def test_a_tolerant_edit_or_a_patch_changes_only_the_place_meant_or_nothing(agent, folder, rounds):
    await agent.open()
    context = agent.session.context.tool_context
    edit, patch = edit_tool(context), patch_tool(context)
    landed = 0
    for seed in range(200 * rounds):
        pick = random.Random(seed)
        lines = made_up_file(pick)
        unit, ending = pick.choice(["\t", "  ", "    "]), pick.choice(["\n", "\r\n"])
        saved = [unit * depth + text + ending for depth, text in lines]
        start = pick.randrange(len(lines))
        meant = lines[start : start + pick.randint(1, 4)]
        target = pick.randrange(len(meant))
        write = misremembered(pick)
        dedent = pick.choice([0, min(depth for depth, _ in meant)])
        old = [write(depth - dedent, text) for depth, text in meant]
        new = write(meant[target][0] - dedent, "changed")
        if seed % 2:
            body = [f"-{line}\n+{new}" if at == target else f" {line}" for at, line in enumerate(old)]
            tool, arguments = (
                patch,
                {"input": "\n".join(["*** Begin Patch\n*** Update File: f", *body, "*** End Patch"])},
            )
        else:
            replaced = "\n".join([*old[:target], new, *old[target + 1 :]])
            tool, arguments = edit, {"path": "f", "old_string": "\n".join(old), "new_string": replaced}
        (folder / "f").write_bytes("".join(saved).encode())
        alike = sum(
            [text for _, text in lines[at : at + len(meant)]] == [text for _, text in meant] for at in range(len(lines))
        )
        if alike > 1 and "\n".join(old) in "".join(saved).replace("\r", ""):
            continue  # it names another place exactly, or this one
        try:
            await tool.prepare(arguments).run(Discarded())
        except ToolError:
            assert alike > 1, seed
        else:
            assert alike == 1, seed
            saved[start + target] = unit * meant[target][0] + "changed" + ending
            landed += 1
        assert (folder / "f").read_bytes().decode().replace(" " + ending, ending) == "".join(saved), seed
    assert landed > 100 * rounds


PIECES = st.sampled_from(
    "*** Begin Patch|*** End Patch|*** Update File: f|*** Add File: g|*** Delete File:|*** Move to: h|*** End of File"
    "|@@|@@ a|@@ \u200b|@@ -1 +1 @@||+|-| |+c|-a| a|-b| b|- a |\\ No newline|<<'EOF'|EOF|```".split("|")
)


@given(
    st.lists(PIECES | st.text(max_size=5), max_size=8),
    st.sampled_from(
        ["{}", "*** Begin Patch\n{}\n*** End Patch", "*** Begin Patch\n*** Update File: f\n{}\n*** End Patch"]
    ),
    st.text("ab \r\n", max_size=8),
)
def test_any_patch_is_applied_or_refused_in_words_and_loses_no_line_that_it_does_not_name(lines, frame, text):
    try:
        for section in parse_patch(frame.replace("{}", "\n".join(lines))):
            draft = Draft(Document(text), str)
            PatchedFile(draft, "f", may_be_quoted=True).apply(section.chunks)
            removed = "".join(line for chunk in section.chunks for sign, line in chunk.lines if sign == "-")
            assert all(draft.text.count(letter) >= text.count(letter) - removed.count(letter) for letter in "ab")
    except ToolError as error:
        assert "nothing was changed" in str(error)
