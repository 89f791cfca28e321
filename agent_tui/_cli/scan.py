"""`agent-tui scan`."""

import json
from typing import TYPE_CHECKING, Any

import click

from agent_tui._cli.options import config_from, json_object_option, model_options, warn
from agent_tui._protocol.text import one_line, sanitise

if TYPE_CHECKING:
    from agent_tui._session.session import Session

_NAMED_GAPS = 50
header_option = click.option(
    "--header",
    type=click.IntRange(min=0),
    metavar="LINE",
    help="The line of a table that holds its column names, if it is guessed wrongly. 0 means none.",
)
fresh_option = click.option("--fresh", is_flag=True, help="Start again, and do not continue an unfinished run.")


@click.command("scan")
@click.argument("question")
@click.argument("file")
@json_object_option
@click.option(
    "--slice",
    "size",
    type=click.IntRange(1, 1000),
    default=25,
    metavar="N",
    help="How many records the model judges in one request. [default: 25]",
)
@header_option
@click.option("--encoding", default="", metavar="NAME", help="The file's encoding, such as cp1250, if it is not UTF-8.")
@fresh_option
@model_options
def command(
    *,
    question: str,
    file: str,
    as_json: bool,
    size: int,
    header: int | None,
    encoding: str,
    fresh: bool,
    **options: Any,
) -> int:
    """Count the records of a JSONL or CSV file that match a question, by having the model read each one."""
    from agent_tui._features.scan.tool import Scanning
    from agent_tui._frontends.headless import run_work
    from agent_tui._session.responses import Perform

    scanning: Scanning | None = None

    async def start(session: "Session") -> Perform:
        nonlocal scanning
        scanning = Scanning(session.context, question, file, header=header, slice=size, fresh=fresh, encoding=encoding)
        return Perform(f"/scan {question} {file}", scanning.turn)

    # A scan changes nothing, and a read-only session spends no time or memory on copying the folder for undo.
    status = run_work(config_from({**options, "read_only": True}), start, as_json=False, quiet=True)
    assert scanning
    result = scanning.result
    if not result:
        return 2 if scanning.refused else 1
    for note in result.notes:
        warn(note)
    if as_json:
        click.echo(json.dumps(result.as_json()))
    else:
        lines = [result.headline, *result.gaps(_NAMED_GAPS), *(one_line(str(each)) for each in result.ids)]
        click.echo(sanitise("\n".join(lines)))
    return 1 if result.incomplete else status
