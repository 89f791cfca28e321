"""Attaches skills to a session: a slash command for each, and /skills."""

import asyncio
import re
from functools import partial

from agent_tui._agent.context.units import FOLLOW_SKILL
from agent_tui._agent.limits import TurnEnd
from agent_tui._features.skills.catalog import NONE_FOUND, Skill, find_skills
from agent_tui._features.skills.inclusions import has_inclusions, inclusions
from agent_tui._features.skills.registry import SkillRegistry
from agent_tui._protocol.commands import Send
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Notice
from agent_tui._protocol.text import one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.responses import Perform


async def attach(context: FeatureContext) -> None:
    config = context.config
    registry = SkillRegistry(context)
    catalog = await asyncio.to_thread(find_skills, config.home, config.folder, context.policy.hides)
    context.share(registry)
    context.before_turn(registry.before_turn)
    context.add_command("skills", "", "List the skills and your own commands", partial(_list, context))
    context.warn_at_start([Notice(problem, "warning") for problem in catalog.problems])
    add_skills(context, *catalog.skills.values())


def add_skills(context: FeatureContext, *skills: Skill) -> None:
    """Add skills while a session opens. Each replaces a skill with its name, but never a built-in command."""
    registry = context.shared(SkillRegistry)
    for name in (skill.name for skill in skills):
        if not re.fullmatch(r"[\w:-]+", name) or name != name.lower():
            raise UsageError(f"{name!r} cannot be a skill's name. Use small letters, digits and hyphens.")
    taken = context.command_names
    for skill in skills:
        if not skill.for_user:
            continue
        name = registry.slashes.setdefault(skill.name, f"my:{skill.name}" if skill.name in taken else skill.name)
        context.add_command(
            name, one_line(skill.hint, 40), one_line(skill.description, 80), partial(_run, skill, context)
        )
    registry.add(*skills)


def _run(skill: Skill, context: FeatureContext, argument: str) -> Send | Perform:
    """Run a skill's slash command.

    A command's text is sent as the user's message. A skill's is long, so the transcript shows only what was typed.
    """
    registry = context.shared(SkillRegistry)
    heading = f"{FOLLOW_SKILL}{skill.name}:]"
    if not (skill.for_model or skill.folder):
        text = registry.open(skill, argument)
        if not has_inclusions(context, skill, text):
            return Send(text)
        heading = f"[The user's command /{skill.name} says:]"
    request = ""

    async def work() -> TurnEnd:
        nonlocal request
        if not request:  # a top-up comes here again
            text = registry.open(skill, argument)
            request = f"{heading}\n{text}{await inclusions(context, skill, text)}"
            context.note(request)
            context.offer_tools()
        return await context.pursue(request)

    return Perform(f"/{skill.name} {argument}".strip(), work)


def _list(context: FeatureContext, _: str) -> Notice:
    registry = context.shared(SkillRegistry)
    lines = []
    for skill in registry.skills.values():
        name = f"/{registry.slashes[skill.name]}" if skill.for_user else skill.name
        line = f"{name}  {one_line(skill.description, 100)}"
        if missing := registry.missing(skill):
            line += f" (not offered: it needs {', '.join(missing)})"
        lines.append(line)
    return Notice("\n".join(lines) or NONE_FOUND)
