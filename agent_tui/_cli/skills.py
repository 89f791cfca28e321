"""`agent-tui skills`."""

import json
from typing import TYPE_CHECKING, Any

import click

from agent_tui._cli.options import LONG_LINE, json_array_option, warn, working_folder
from agent_tui._config.home import Home, shortened
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.text import one_line, sanitise

if TYPE_CHECKING:
    from agent_tui._features.skills.catalog import Skill

_DESCRIPTION_WIDTH = 300


@click.command("skills")
@click.argument("name", required=False)
@json_array_option
def command(name: str | None, as_json: bool) -> int:
    """List the skills and your own slash commands, or print the one called NAME."""
    from agent_tui._features.skills.catalog import NONE_FOUND, find_skills

    home = Home.locate()
    catalog = find_skills(home, working_folder(), lambda path: path.is_relative_to(home.data))
    for problem in catalog.problems:
        warn(problem)
    skills = [skill for skill in catalog.skills.values() if name is None or skill.name == name.lstrip("/").lower()]
    if name is not None and not skills:
        raise UsageError(f"There is no skill or command {name!r}. `agent-tui skills` lists them.")
    if as_json:
        click.echo(json.dumps([_fields(skill) for skill in skills]))
    elif name is not None:
        click.echo(sanitise(skills[0].body))
    elif not skills:
        click.echo(NONE_FOUND)
    else:
        for skill in skills:
            heading = f"{skill.name}  {shortened(skill.path)}"
            if skill.needs:
                heading += f"  (needs {', '.join(skill.needs)})"
            click.echo(one_line(heading, LONG_LINE))
            click.echo(f"    {one_line(skill.description, _DESCRIPTION_WIDTH)}")
    return 1 if catalog.problems and name is None else 0


def _fields(skill: "Skill") -> dict[str, Any]:
    return {
        "name": skill.name,
        "kind": "command" if skill.is_command else "skill",
        "description": skill.description,
        "tools": skill.needs,
        "path": str(skill.path),
    }
