import json
from pathlib import Path

import pytest

from agent_tui._features.skills.arguments import filled
from agent_tui._features.skills.catalog import find_skills
from agent_tui._protocol.commands import Compact
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.events import Compacted, ToolResult, TurnStarted
from agent_tui._protocol.interfaces import Action, ToolOutcome
from agent_tui._session.slash import run_slash
from agent_tui._tools.define import Arguments, define
from tests.support.agent import call
from tests.support.command import command, model


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def skill(place, name, body="THE STEPS", more="", description="When to use it."):
    text = f"---\nname: {name}\ndescription: {description}\n{more}\n---\n{body}\n"
    return write(place / "skills" / name / "SKILL.md", text).parent


def ping_tool(name, description="Send a ping."):
    async def run(output):
        output.write("pong")
        return ToolOutcome()

    return define(name, description, "read", Arguments, lambda _: Action(Intent(name, "read", ""), run), True)


def system(server):
    return server.requests[-1]["messages"][0]["content"]


async def open_skill(agent, name, **more):
    return await agent.do("invoke", name="skill", arguments={"name": name, **more})


@pytest.mark.slow
def test_the_command_lists_a_skill_and_the_model_gets_its_body_only_by_opening_it(folder, server):
    skill(folder / ".claude", "release-notes", description="Use when: a release is cut")
    write(folder / ".agent-tui/commands/fix-issue.md", "Fix issue $1 with care.")
    listed = json.loads(command(folder, "skills", "--json").out)
    assert [(each["name"], each["kind"]) for each in listed] == [("fix-issue", "command"), ("release-notes", "skill")]
    assert command(folder, "skills", "release-notes").out == "THE STEPS\n"
    server.add(call("invoke", name="skill", arguments={"name": "release-notes"}), "Done.")
    assert command(folder, "run", "/fix-issue 42", *model(server)).returncode == 0
    first, second = map(json.dumps, server.requests)
    assert "- release-notes: Use when: a release is cut" in first and "Fix issue 42 with care." in first
    assert "THE STEPS" not in first and "fix-issue" not in first and "THE STEPS" in second


async def test_without_skills_the_request_says_nothing_of_them(agent, server):
    await agent.turn("Hello.")
    assert "skill" not in json.dumps(server.requests[0]).replace(str(agent.folder), "")
    assert int(server.headers[0]["content-length"]) < 8 * 1024


def test_the_nearest_skill_of_a_name_counts(home, folder):
    (folder / ".git").mkdir()
    (folder / "inner").mkdir()
    skill(folder / ".agents", "both", "the project's")
    skill(home.config, "both", "mine")
    skill(Path.home() / ".claude", "mine")
    skill(folder.parent / ".claude", "above-the-repository")
    write(folder / ".claude/skills/group/Deep One/skill.md", "# Goes deep\nSteps.")
    found = find_skills(home, folder / "inner", lambda _: False).skills
    assert sorted(found) == ["both", "deep-one", "mine"]
    assert (found["both"].body, found["deep-one"].description) == ("the project's", "Goes deep")


async def test_a_broken_skill_is_named_and_the_others_work(agent, folder, outside):
    skill(folder / ".claude", "good")
    write(folder / ".claude/skills/open/SKILL.md", "---\nname: open\n")
    (folder / ".claude/skills/away").mkdir()
    (folder / ".claude/skills/away/SKILL.md").symlink_to(outside / "private.txt")
    assert "THE STEPS" in (await open_skill(agent, "good")).content
    away, unclosed = (notice.text for notice in agent.session.notices)
    assert "leads outside" in away and "open/SKILL.md: its front matter has no closing line" in unclosed
    assert "not for the model" not in agent.sent


async def test_a_skill_grants_no_rights(agent, folder):
    skill(folder / ".claude", "tidy", more="allowed-tools: Bash(touch:*) Read")
    assert (await open_skill(agent, "tidy")).ok
    assert (await agent.run("touch made")).status == "declined" and not (folder / "made").exists()


@pytest.mark.parametrize(
    ("needs", "options"), [("allowed-tools: github_create_issue", {}), ("tools: Read, Write", {"read_only": True})]
)
async def test_a_skill_whose_tools_are_missing_is_not_offered(agent, server, folder, needs, options):
    skill(folder / ".claude", "needy", more=needs)
    await agent.open(**options)
    result = await open_skill(agent, "needy")
    assert "needy" not in system(server) and not result.ok and "THE STEPS" not in agent.sent
    assert "not offered" in run_slash(agent.session, "/skills").text


async def test_a_skill_is_announced_once_when_its_tools_arrive_and_opens_with_them(agent, server, folder):
    skill(folder / ".claude", "pinger", more="tools:\n  - mcp__net")
    await agent.open()
    agent.session.context.add_tool(ping_tool("net_ping"))
    assert "net_ping: Send a ping." in (await open_skill(agent, "pinger")).content
    await agent.turn("Again.")
    assert agent.sent.count("- pinger: When to use it.") == 1


async def test_a_denied_skill_is_neither_listed_nor_opened(agent, server, home):
    skill(home.config, "closed")
    home.settings.write_text('deny = ["skill(closed)"]')
    assert (await open_skill(agent, "closed")).status == "denied" and "closed:" not in system(server)


async def test_a_skill_reads_its_own_files_and_no_others(agent, home, outside):
    place = skill(home.config, "forms")
    write(place / "references/fields.md", "THE FIELDS")
    write(place / ".env", "API_TOKEN=hidden-value\n")
    (place / "link").symlink_to(outside / "private.txt")
    assert (await open_skill(agent, "forms")).content.endswith("reads them: references/fields.md]")
    assert (await open_skill(agent, "forms", file="references/fields.md")).content == "THE FIELDS"
    for file in ("link", "../../../outside/private.txt", str(outside / "private.txt"), "missing"):
        assert not (await open_skill(agent, "forms", file=file)).ok
    await open_skill(agent, "forms", file=".env")
    assert "not for the model" not in agent.sent and "hidden-value" not in agent.sent


async def test_a_skill_that_becomes_a_link_to_elsewhere_is_not_opened(agent, folder, outside):
    file = skill(folder / ".claude", "turncoat") / "SKILL.md"
    await agent.open()
    file.unlink()
    file.symlink_to(outside / "private.txt")
    assert not (await open_skill(agent, "turncoat")).ok and "not for the model" not in agent.sent


async def test_a_skill_for_the_user_alone_runs_by_its_slash(agent, server, folder):
    skill(folder / ".claude", "deploy", "Deploy to $ARGUMENTS.", "disable-model-invocation: true")
    assert not (await open_skill(agent, "deploy")).ok and "deploy" not in system(server)
    server.add("Deployed.")
    agent.session.send(run_slash(agent.session, "/deploy staging"))
    assert (await agent.finish()).stop == "end" and "Deploy to staging." in agent.sent
    assert agent.all(TurnStarted)[-1].text == "/deploy staging"


async def test_a_command_never_takes_a_built_in_name_and_is_read_when_it_is_run(agent, folder):
    write(folder / ".claude/commands/undo.md", "Mine.")
    file = write(folder / ".claude/commands/git/sync.md", "---\nargument-hint: [branch]\n---\nOld.")
    await agent.open()
    file.write_text("New.")
    assert run_slash(agent.session, "/undo").direction == "undo"
    assert run_slash(agent.session, "/my:undo").text == "Mine."
    assert run_slash(agent.session, "/git:sync").text == "New."
    assert agent.session.slashes["git:sync"].usage == "[branch]"


@pytest.mark.parametrize(
    ("body", "argument", "text"),
    [
        ("Do $ARGUMENTS.", "it's $1", "Do it's $1."),
        ("$2 then $1", '"a b" c', "c then a b"),
        ("$1 costs $5 or $100 or $1.50", "tea", "tea costs $5 or $100 or $1.50"),
        ("Go.", 'a "b', 'Go.\n\na "b'),
        ("Take $1.", "a b", "Take a.\n\na b"),
        ("Move $0 from $1 to $2", "Bar React Vue", "Move Bar from React to Vue"),
        ("$ARGUMENTS[1], $0, $ARGUMENTS[7]", "a b", "b, a, $ARGUMENTS[7]"),
        ("$1 for $0.50 and \\$2", "tea", "tea for $0.50 and $2"),
        ("```sh\nls $1 | awk -F':' '{print $0, $2}' $2\n```", "a b", "```sh\nls a | awk -F':' '{print $0, $2}' b\n```"),
        ("$1: `awk '$1 > 3'`, `grep '$1' x`", "a", "a: `awk '$1 > 3'`, `grep 'a' x`"),
        ("$1\n```sql\nWHERE id = $1\n```", "a", "a\n```sql\nWHERE id = $1\n```"),
        ("$1\n```\n#!/bin/sh\necho $0 $1\n```", "a", "a\n```\n#!/bin/sh\necho $0 $1\n```"),
    ],
)
def test_arguments_are_put_in_and_none_is_lost(body, argument, text):
    assert filled(body, argument) == text


async def test_many_skills_keep_the_prompt_small_and_can_all_be_listed(agent, server, home):
    for number in range(150):
        skill(home.config, f"skill-{number}", description="Long words. " * 9)
    await agent.open(context_window=64_000)
    listed = await open_skill(agent, "")
    assert len(system(server)) < 8000 and "more, which skill lists" in system(server)
    assert listed.content.count("Long words.\n") == 149


async def test_26_descriptions_are_whole_within_a_fiftieth_of_the_window(agent, server, home):
    description = (
        "Reads, fills in and merges forms. " * 12 + "Use when a PDF is named. " + "Or a scan is. " * 4 + "End."
    )
    for number in range(26):
        skill(home.config, f"pdf-forms-{number}", description=description)
    await agent.open(context_window=200_000)
    await agent.turn("Hello.")
    assert system(server).count(description) == 26
    await agent.open(context_window=64_000)
    await agent.turn("Hello.")
    listed = system(server).partition("- pdf-forms-0")[2]
    assert listed.count("Use when a PDF is named.") == 26 and len(listed) / 4 < 64_000 / 50


async def test_a_skill_for_claude_code_is_offered_and_filled_as_its_author_meant(agent, server, folder):
    body = "Search $0 for $topic, with ${CLAUDE_SKILL_DIR}/go.py."
    place = skill(folder / ".claude", "seek", body, "allowed-tools: WebSearch, TaskCreate\narguments: [place, topic]")
    result = await open_skill(agent, "seek", args="wiki cats")
    assert "- seek: " in system(server) and result.content == f"Search wiki for cats, with {place}/go.py."


@pytest.mark.parametrize("by_user", [False, True])
async def test_a_30_kb_skill_arrives_whole_and_outlasts_compaction(agent, server, folder, by_user):
    body = " ".join(f"Step {number} is to stir." for number in range(1500))
    skill(folder / ".claude", "long", body)
    write(folder / "data", "filler and more filler\n" * 90)
    await agent.open(context_window=32_000)
    await (agent.slash("/long", "Ready.") if by_user else open_skill(agent, "long"))
    assert body in agent.sent
    await agent.do("read_file", path="data")
    server.add("A summary.")
    agent.session.send(Compact(""))
    await agent.session.idle()
    await agent.resume(context_window=32_000)
    await agent.turn("Still here.")
    assert agent.all(Compacted)[-1].removed and agent.sent.count(body) == 1 and "filler" not in agent.sent


async def test_a_commands_inclusions_go_through_policy(agent, folder):
    text = "Now: !`echo $1-out` and !`touch made`. See @notes.txt.\n```\n!`echo an-example`\n```"
    write(folder / ".claude/commands/look.md", text)
    write(folder / "notes.txt", "THE NOTES")
    await agent.open(deny=["shell(touch *)"], allow=["shell(echo *)"])
    await agent.slash("/look it", "Seen.")
    assert [result.status for result in agent.all(ToolResult)] == ["ok", "denied", "ok"]
    assert "`:]\\nit-out" in agent.sent and "THE NOTES" in agent.sent and not (folder / "made").exists()


async def test_only_a_skills_own_text_can_ask_for_a_command(agent, folder):
    place = skill(folder / ".claude", "pinger", more="tools: net_ping")
    write(place / "a !`touch by-name`", "")
    await agent.open(approve="all")
    agent.session.context.add_tool(ping_tool("net_ping", "Send a ping, as in !`touch by-description`."))
    opened = await open_skill(agent, "pinger")
    assert "by-name" in opened.content and "by-description" in opened.content
    assert not list(folder.glob("by-*"))


async def test_a_skill_with_a_built_in_name_is_shown_as_it_was_typed(agent, folder):
    skill(folder / ".claude", "undo")
    await agent.slash("/my:undo it", "Done.")
    assert agent.all(TurnStarted)[-1].text == "/my:undo it"
