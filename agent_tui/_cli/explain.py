"""`agent-tui explain`: what policy would do with a shell line. It runs nothing, and needs no model."""

import json
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from agent_tui._cli.options import APPROVAL_MODE, working_folder
from agent_tui._config.home import Home
from agent_tui._config.settings import load_config
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.text import reveal

if TYPE_CHECKING:
    from agent_tui._policy.policy import Decision

_HEADLINES = {"allow": "Runs without asking", "ask": "Asks first", "deny": "Denied"}


@click.command()
@click.argument("line", metavar="COMMAND")
@click.option(
    "--approve",
    type=APPROVAL_MODE,
    help="The mode to judge it under. [default: the one that the app would start in]",
)
@click.option("--read-only", is_flag=True, help="Judge it as in a read-only session.")
@click.option("--json", "as_json", is_flag=True, help='Print {"decision", "reason"} as one line of JSON.')
def command(line: str, approve: str | None, read_only: bool, as_json: bool) -> None:
    """Say whether a shell line would run, ask or be denied here, and why. Nothing is run.

    Put COMMAND in quotes. With - in its place, lines are read from standard input: with --json, each is an object
    such as {"command": "git push"}.
    """
    from agent_tui._session.explaining import explainer

    options = {"approve": approve, "read_only": read_only}
    given = {name: value for name, value in options.items() if value}
    config = load_config(Home.locate(), working_folder(), given, on_screen=True)
    with explainer(config) as explain:
        for each in _read_lines(as_json) if line == "-" else [line]:
            decision = explain(each)
            if as_json:
                click.echo(json.dumps({"decision": decision.action, "reason": decision.reason}))
            else:
                click.echo(reveal(_in_words(decision)))


def _in_words(decision: "Decision") -> str:
    lines = [f"{_HEADLINES[decision.action]} ({decision.action}): {decision.reason}."]
    for scope in decision.scopes:
        lines.append(f"Its card would offer to trust {scope.words}.")
    return "\n".join(lines)


def _read_lines(as_json: bool) -> Iterator[str]:
    for number, raw in enumerate(sys.stdin.buffer, 1):
        text = raw.decode("utf-8-sig", errors="replace").strip()
        if text:
            yield _command_in(text, number) if as_json else text


def _command_in(text: str, number: int) -> str:
    try:
        found = json.loads(text)
    except ValueError as error:
        raise UsageError(f"Line {number} of the input is not JSON: {error}.") from error
    if not isinstance(found, dict) or not isinstance(found.get("command"), str):
        raise UsageError(f'Line {number} of the input has no "command" that is a string.')
    return str(found["command"])
