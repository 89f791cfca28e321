"""`agent-tui skills`."""

import json

import click

from agent_tui._cli.options import working_folder
from agent_tui._config.home import Home, shortened
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.text import one_line, sanitise


@click.command("skills")
@click.argument("name", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print a JSON array.")
def command(name: str | None, as_json: bool) -> int:
    """List the skills and your own commands, or print one."""
    from agent_tui._features.skills.catalog import NONE_FOUND, find_skills

    home = Home.locate()
    catalog = find_skills(home, working_folder(), lambda path: path.is_relative_to(home.data))
    for problem in catalog.problems:
        click.echo(f"agent-tui: {sanitise(problem)}", err=True)
    skills = [skill for skill in catalog.skills.values() if name is None or skill.name == name.lstrip("/").lower()]
    if name is not None and not skills:
        raise UsageError(f"There is no skill or command {name!r}. `agent-tui skills` lists them.")
    rows = [
        {
            "name": skill.name,
            "kind": "skill" if skill.folder else "command",
            "description": skill.description,
            "tools": skill.needs,
            "path": str(skill.path),
        }
        for skill in skills
    ]
    if as_json:
        click.echo(json.dumps(rows))
    elif name is not None:
        click.echo(sanitise(skills[0].body))
    elif not skills:
        click.echo(NONE_FOUND)
    else:
        for skill in skills:
            needs = f"  (needs {', '.join(skill.needs)})" * bool(skill.needs)
            click.echo(one_line(f"{skill.name}  {skill.path and shortened(skill.path)}{needs}", 999))
            click.echo(f"    {one_line(skill.description, 300)}")
    return int(bool(catalog.problems) and name is None)
