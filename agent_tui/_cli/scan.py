"""`agent-tui scan`."""

import json
from typing import TYPE_CHECKING, Any

import click

from agent_tui._cli.options import config_from, json_object_option, model_options, warn
from agent_tui._protocol.text import sanitise

if TYPE_CHECKING:
    from agent_tui._session.session import Session

_NAMED_GAPS = 50
header_option = click.option(
    "--header",
    type=click.IntRange(min=0),
    metavar="LINE",
    help="The line of a table that holds its column names, if it is guessed wrongly. 0 means none.",
)
encoding_option = click.option(
    "--encoding", default="", metavar="NAME", help="The file's encoding, such as cp1250, if it is not UTF-8."
)
decimal_option = click.option(
    "--decimal", type=click.Choice([".", ","]), help="The amounts' decimal mark, if the file leaves it open."
)
fresh_option = click.option("--fresh", is_flag=True, help="Start again, and do not continue an unfinished run.")


@click.command("scan")
@click.argument("question")
@click.argument("files", nargs=-1, metavar="FILE...")
@json_object_option
@click.option("--group-by", multiple=True, metavar="FIELD", help="Count by a field's values. May be repeated.")
@click.option("--categories", default="", metavar="A,B", help="Count by these groups, among which the model chooses.")
@click.option("--sum", default="", metavar="FIELD", help="Add up this field of the records that match.")
@click.option("--sum-quoted", default="", metavar="WHAT", help="Add up an amount that the model copies from each text.")
@click.option("--all", is_flag=True, help="Take every record. QUESTION is then left out.")
@decimal_option
@click.option("--show", is_flag=True, help="Print the text of each record that matches.")
@click.option(
    "--slice",
    type=click.IntRange(1, 1000),
    default=25,
    metavar="N",
    help="How many records the model judges in one request. [default: 25]",
)
@header_option
@encoding_option
@fresh_option
@model_options
def command(*, question: str, files: tuple[str, ...], as_json: bool, categories: str, **options: Any) -> int:
    """Count, group or sum the records that match a question, by having the model read each one.

    A FILE is JSONL, JSON, CSV or text, or a folder of those.
    """
    from agent_tui._features.scan.query import names_in
    from agent_tui._features.scan.tool import Options, Scanning
    from agent_tui._frontends.headless import run_work
    from agent_tui._session.responses import Perform

    if options["all"]:
        files = (question, *files)
        question = ""
    if not files:
        raise click.UsageError("Missing argument 'FILE'.")
    options["categories"] = names_in(categories)
    wanted = Options(**{name: options.pop(name) for name in Options.__struct_fields__})
    scanning: Scanning | None = None

    async def start(session: "Session") -> Perform:
        nonlocal scanning
        scanning = Scanning(session.context, question, files[0], wanted, more_paths=files[1:])
        return Perform(" ".join(filter(None, ["/scan", question, *files])), scanning.turn)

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
        lines = [result.headline, *result.gaps(_NAMED_GAPS), *result.group_lines(), *result.match_lines()]
        click.echo(sanitise("\n".join(lines)))
    return 1 if result.incomplete else status
