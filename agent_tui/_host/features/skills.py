"""Skills, and the slash commands that users write."""

import asyncio
import re
from functools import partial

from agent_tui._host.responses import Perform, Slash
from agent_tui._host.session import Halt, Session
from agent_tui._protocol.commands import Send
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Notice
from agent_tui._protocol.text import one_line
from agent_tui._skills.catalog import NONE_FOUND, Skill, find_skills
from agent_tui._skills.shelf import Shelf


async def attach(session: Session) -> None:
    config, shelf = session.config, Shelf(session.kit)
    catalog = await asyncio.to_thread(find_skills, config.home, config.folder, session.gate.hides)
    session.parts.append(shelf)
    session.kit.before_turn.append(shelf.before_turn)
    session.offer(Slash("skills", "", "List the skills and your own commands", _list))
    session.notices += [Notice(problem, "warning") for problem in catalog.problems]
    add_skills(session, *catalog.skills.values())


def add_skills(session: Session, *skills: Skill) -> None:
    """For an extension. A skill takes the place of one with its name, and never that of a built-in command."""
    shelf = session.part(Shelf)
    for name in (skill.name for skill in skills):
        if not re.fullmatch(r"[\w:-]+", name) or name != name.lower():
            raise UsageError(f"{name!r} cannot be a skill's name. Use small letters, digits and hyphens.")
    taken = {name for each in session.slashes.values() for name in (each.name, *each.aliases)}
    for skill in (skill for skill in skills if skill.for_user):
        name = shelf.slashes.setdefault(skill.name, f"my:{skill.name}" if skill.name in taken else skill.name)
        session.offer(Slash(name, one_line(skill.hint, 40), one_line(skill.description, 80), partial(_run, skill)))
    shelf.add(*skills)


def _run(skill: Skill, session: Session, argument: str) -> Send | Perform:
    """A command is its text. A skill's is long, so the transcript shows only what was typed."""
    shelf, text = session.part(Shelf), f"/{skill.name} {argument}".strip()
    if not (skill.for_model or skill.folder):
        return Send(shelf.open(skill, argument))
    opened: list[str] = []

    async def work() -> Halt:
        if not opened:  # a top-up comes here again
            opened.append(f"[The user asks you to follow the skill {skill.name}:]\n{shelf.open(skill, argument)}")
            session.kit.note(opened[0])
            session.thinking.offer_tools()
        return await session.thinking.loop.pursue(opened[0])

    return Perform(text, work)


def _list(session: Session, _: str) -> Notice:
    shelf = session.part(Shelf)
    lines = [
        f"{f'/{shelf.slashes[skill.name]}' if skill.for_user else skill.name}  {one_line(skill.description, 100)}"
        + (f" (not offered: it needs {', '.join(missing)})" if (missing := shelf.missing(skill)) else "")
        for skill in shelf.skills.values()
    ]
    return Notice("\n".join(lines) or NONE_FOUND)
