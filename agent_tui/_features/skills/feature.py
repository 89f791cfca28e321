"""Attaches skills to a session: a slash command for each, and /skills."""

import asyncio
from functools import partial

from agent_tui._agent.context.units import FOLLOW_SKILL
from agent_tui._agent.limits import TurnEnd
from agent_tui._features.skills.catalog import NONE_FOUND, Skill, find_skills
from agent_tui._features.skills.inclusions import has_inclusions
from agent_tui._features.skills.registry import SkillRegistry
from agent_tui._protocol.commands import Send
from agent_tui._protocol.events import Notice
from agent_tui._protocol.text import one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.responses import Perform


async def attach(context: FeatureContext) -> None:
    config = context.config
    catalog = await asyncio.to_thread(find_skills, config.home, config.folder, context.policy.hides)
    context.warn_at_start([Notice(problem, "warning") for problem in catalog.problems])
    registry = SkillRegistry(context, catalog.skills)
    registry.attach()
    context.share(registry)

    taken = {*context.command_names, "skills"}
    slashes = {
        skill.name: f"my:{skill.name}" if skill.name in taken else skill.name
        for skill in catalog.skills.values()
        if skill.for_user
    }
    context.add_command("skills", "", "List the skills and your own commands", partial(_list, registry, slashes))
    for name, slash in slashes.items():
        skill = catalog.skills[name]
        run = partial(_run, context, skill, slash)
        context.add_command(slash, one_line(skill.hint, 40), one_line(skill.description, 80), run)


def _run(context: FeatureContext, skill: Skill, slash: str, argument: str) -> Send | Perform:
    """Run a skill's slash command.

    A command's text is sent as the user's message. A skill's is long, so the transcript shows only what was typed.
    """
    registry = context.shared(SkillRegistry)
    heading = f"{FOLLOW_SKILL}{skill.name}:]"
    if skill.is_command:
        instructions = registry.instructions(skill, argument)
        if not has_inclusions(context, skill, instructions):
            return Send(registry.with_files_and_tools(skill, instructions))
        heading = f"[The user's command /{slash} says:]"
    request = ""

    async def work() -> TurnEnd:
        nonlocal request
        if not request:  # a top-up comes here again
            request = f"{heading}\n{await registry.open(skill, argument)}"
            context.note(request)
        return await context.pursue(request)

    return Perform(f"/{slash} {argument}".strip(), work)


def _list(registry: SkillRegistry, slashes: dict[str, str], _: str) -> Notice:
    lines = []
    for skill in registry.skills.values():
        name = f"/{slashes[skill.name]}" if skill.for_user else skill.name
        line = f"{name}  {one_line(skill.description, 100)}"
        if missing := registry.missing(skill):
            line += f" (not offered: it needs {', '.join(missing)})"
        lines.append(line)
    return Notice("\n".join(lines) or NONE_FOUND)
