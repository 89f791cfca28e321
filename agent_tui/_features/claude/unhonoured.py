"""Naming what a set-up for another agent has that is not honoured here."""

import os
from collections.abc import Iterable, Iterator

from agent_tui._agent.context.instructions import Instructions
from agent_tui._config.claude_settings import claude_home, project_folders
from agent_tui._config.settings import Config
from agent_tui._features.claude.imports import is_allowed, left_out
from agent_tui._features.delegate.roles import Roles, find_roles
from agent_tui._features.skills.catalog import Skill, find_skills
from agent_tui._policy.policy import Policy
from agent_tui._session.opening import folder_of
from agent_tui._store.redact import Redactor

_NOT_READ = {
    "output-styles": "output styles are not read. Put their text in an instruction file",
    "workflows": "workflows do not run",
    "plugins/installed_plugins.json": "plug-ins are not loaded. Copy their skills, commands and agents to .claude/",
    "hooks/hooks.json": "a plug-in's hooks do not run. Put them in settings.json",
}
_OF_OTHER_AGENTS = {
    "Codex": (".codex", "AGENTS.override.md"),
    "opencode": (".opencode", "opencode.json", "opencode.jsonc"),
    "pi": (".pi",),
}


def unhonoured(config: Config, skills: Iterable[Skill], roles: Roles) -> Iterator[str]:
    """Yield a line for each thing in the settings, skills, roles and `.claude` folders that has no effect."""
    yield from config.claude.unhonoured
    yield from _by_field("skills and commands", {skill.name: skill.ignored for skill in skills})
    yield from _by_field("roles", {name: file.ignored for name, file in roles.files.items()})
    places = [claude_home(), *(folder / ".claude" for folder in project_folders(config.folder))]
    for place in dict.fromkeys(places):
        yield from (f"{place / name}: {why}." for name, why in _NOT_READ.items() if os.path.exists(place / name))
    for folder in project_folders(config.folder):
        for agent, names in _OF_OTHER_AGENTS.items():
            if found := [str(folder / name) for name in names if os.path.exists(folder / name)]:
                yield f"{agent}'s own files are not read, so no rule in them holds: {', '.join(found)}."


def _by_field(kind: str, ignored: dict[str, Iterable[str]]) -> Iterator[str]:
    names: dict[str, list[str]] = {}
    for name, fields in ignored.items():
        for field in fields:
            names.setdefault(field, []).append(name)
    for field, having in names.items():
        yield f"`{field}` has no effect in these {kind}: {', '.join(having)}."


def everything_unhonoured(config: Config) -> list[str]:
    """Read all that a session would, and name what is left out or waits for the user."""
    folder = folder_of(config)
    policy = Policy(config, folder)
    catalog = find_skills(config.home, config.folder, policy.hides)
    roles = find_roles(config.home, config.folder, policy.hides)
    instructions = Instructions(folder, Redactor(), policy.hides)
    instructions.standing(config.home.config)
    waiting = [line.partition(" = ")[0] for text in config.claude.waiting.values() for line in text.split("\n")]
    outside = instructions.outside.items()
    return [
        *config.claude.unread,
        *(f"Waiting for `agent-tui trust`: {name}." for name in waiting),
        *unhonoured(config, catalog.skills.values(), roles),
        *catalog.problems,
        *(f"A role was left out. {why}" for why in roles.problems.values()),
        *instructions.problems,
        *instructions.unhonoured,
        *(left_out(path, importer) for path, importer in outside if not is_allowed(path, folder, policy.allow)),
    ]
