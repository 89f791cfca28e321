import re
import subprocess
from pathlib import Path

import click
import pytest
from click.shell_completion import ShellComplete

from agent_tui._cli.main import commands

MANUAL = "\n".join(page.read_text() for page in (Path(__file__).parents[2] / "docs").glob("*.md"))


def below(group, path=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield (*path, name), command
        if isinstance(command, click.Group):
            yield from below(command, (*path, name))


def test_every_command_and_option_has_help_and_is_in_the_manual():
    missing = []
    for path, command in below(commands):
        is_in_manual = command.hidden or re.search(rf"[`| ]{path[-1]}\b", MANUAL)
        if not (command.help and is_in_manual):
            missing.append(path)
        options = (each for each in command.params if isinstance(each, click.Option))
        missing += [(*path, each.opts[0]) for each in options if not each.help or each.opts[-1] not in MANUAL]
    assert not missing


async def test_every_slash_command_and_setting_is_in_the_manual(agent):
    session = (await agent.open()).session
    assert not [name for name in session.slashes if f"`/{name}" not in MANUAL]
    assert not [name for name in session.config.settings.__struct_fields__ if f"`{name}`" not in MANUAL]


def test_every_link_of_the_manual_leads_somewhere():
    root = Path(__file__).parents[2]
    broken = []
    for page in (root / "README.md", *(root / "docs").glob("*.md")):
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            path = page.parent / target if target else page
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor and path.exists() else []
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            if not path.exists() or (anchor and anchor not in anchors):
                broken.append((page.name, target, anchor))
    assert not broken


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("lo", ["loop"]), ("--read-only ru", ["rules", "run"]), ("--app", ["--approve"]), ("--approve u", ["undoable"]),
        ("loop ve", ["verify"]), ("run --unt", ["--until"]), ("scan why t", ["file"]), ("loop run lo", ["file"]),
        ("--reasoning-effort m", ["minimal", "medium", "max"]), ("loop run --runner co", ["codex"]),
        ("loop new pyt", ["pytest"]),
    ],
)  # fmt: skip
def test_completion_offers(typed, offered):
    *words, last = typed.split()
    found = ShellComplete(commands, {}, "agent-tui", "").get_completions(words, last)
    assert [each.value if each.type == "plain" else each.type for each in found] == offered


def test_bash_completes_with_the_printed_script():
    script = (
        'eval "$(agent-tui completion bash)"; COMP_WORDS=(agent-tui sche); COMP_CWORD=1; '
        "_agent_tui_completion agent-tui; echo ${COMPREPLY[@]}"
    )
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout == "schedule\n"
