from pathlib import Path

import pytest

from agent_tui._agent.context.instruction_text import imports_in
from agent_tui._protocol.events import Notice
from tests.support.files import put


async def test_every_kind_of_instruction_file_is_read_once_from_the_outside_in(agent, folder):
    put(Path.home(), {".claude/CLAUDE.md": "MINE @~/notes.md", "notes.md": "NOTES", ".claude/rules/a.md": "HABIT"})
    put(folder.parent, {"CLAUDE.md": "ABOVE", "AGENTS.md": "STRAY"})
    put(
        folder,
        {
            ".git/HEAD": "",
            "AGENTS.md": "SHARED",
            "CLAUDE.md": "@AGENTS.md\n<!-- PRIVATE -->\nSee @docs/style.md.",
            "docs/style.md": "STYLE @more.md",
            "docs/more.md": "DEEPER @style.md",
            ".claude/CLAUDE.md": "TUCKED",
            "CLAUDE.local.md": "LOCAL",
            ".claude/rules/team/all.md": "---\ndescription: PRIVATE\n---\nALWAYS",
        },
    )
    await agent.turn("Hi.")
    words = "MINE NOTES HABIT ABOVE SHARED STYLE DEEPER TUCKED LOCAL ALWAYS".split()
    assert [agent.sent.count(word) for word in words] == [1] * len(words)
    assert sorted(words, key=agent.sent.index) == words
    assert "PRIVATE" not in agent.sent and "STRAY" not in agent.sent and not agent.session.notices


@pytest.mark.parametrize(
    "paths",
    [
        '\n  - "src/**/*.{ts,tsx}"\n  - lib/**',
        " lib/**, src/**/*.{ts,tsx}",
        "\n  - **/*.tsx",
        " **/*.tsx",
        ' "src/**/*.tsx", "lib/**"',
        " [lib/**, **/*.tsx]",
        " “src/**/*.tsx”",
        " src\\**\\*.tsx",
        " lib/** src/**/*.tsx",
    ],
)
async def test_a_rule_with_paths_comes_with_the_first_such_file(agent, folder, paths):
    put(folder, {".claude/rules/ts.md": f"---\npaths:{paths}\n---\nTYPED", "src/a/b.tsx": "", "src/c.py": ""})
    await agent.do("read_file", path="src/c.py")
    assert "TYPED" not in agent.sent
    await agent.do("read_file", path="src/a/b.tsx")
    await agent.do("read_file", path="src/a/b.tsx")
    assert agent.sent.count("TYPED") == 1


async def test_a_rule_with_an_invalid_pattern_is_named(agent, folder):
    put(folder, {".claude/rules/ts.md": "---\npaths: src/[z-a].ts\n---\nTYPED"})
    await agent.turn("Hi.")
    assert "'src/[z-a].ts' is no pattern" in str(agent.session.notices)


def test_code_comments_and_addresses_are_no_imports():
    text = "(@a.md), @my\\ b.md#top `x @c.md` me@d.md <!-- @e.md -->\n```\n@f.md\n```\n- @~/g.md."
    assert imports_in(text) == ["a.md", "my b.md", "~/g.md"]


async def test_an_import_from_outside_asks_and_a_yes_is_kept(agent, folder, outside):
    put(folder, {"CLAUDE.md": "@link.md"})
    (folder / "link.md").symlink_to(outside / "private.txt")
    await agent.open(attended=False, approve="all")
    await agent.turn("Hi.")
    assert "outside the project" in agent.all(Notice)[-1].text and "not for the model" not in agent.sent
    await agent.open()
    await agent.turn("Hi.")
    await agent.turn("Hi.")
    assert len(agent.cards) == 1 and str(outside) in agent.cards[0].detail and "not for the model" not in agent.sent
    agent.answers = ["approve"]
    for _ in range(2):
        await agent.open()
        await agent.turn("Hi.")
        await agent.turn("Hi.")
        assert len(agent.cards) == 2 and agent.sent.count("not for the model") == 1


async def test_a_denied_file_is_not_imported(agent, folder):
    put(folder, {"CLAUDE.md": "@vault/plan.md", "vault/plan.md": "THE PLAN"})
    await agent.open(deny=["read(vault/**)"])
    await agent.turn("Hi.")
    assert "THE PLAN" not in agent.sent and "closed to the model" in agent.session.notices[0].text
