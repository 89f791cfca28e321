"""`agent-tui recurse`."""

import json
from typing import TYPE_CHECKING, Any

import click

from agent_tui._cli.options import config_from, json_object_option, model_options
from agent_tui._cli.scan import decimal_option, encoding_option, fresh_option, header_option
from agent_tui._protocol.text import sanitise

if TYPE_CHECKING:
    from agent_tui._session.session import Session


@click.command("recurse")
@click.argument("task")
@json_object_option
@click.option(
    "--mode",
    type=click.Choice(["auto", "fanout", "partition"]),
    help="How the task is split. auto: by each worker, if it chooses to. fanout: by a planner. "
    "partition: by the size of --file.",
)
@click.option(
    "--count",
    type=click.IntRange(1, 50),
    metavar="N",
    help="How many parts to make: this many with fanout, at least this many with partition.",
)
@click.option(
    "--file", metavar="FILE", help="A JSONL, CSV or text file, or a folder, of the records that the task is about."
)
@click.option(
    "--retrieval",
    type=click.Choice(["auto", "scan", "search", "exact", "worker"]),
    help="How workers find records in --file: scan, search, exact or worker. auto chooses one.",
)
@click.option("--persona", metavar="TEXT", help="The role or point of view that the workers take.")
@click.option("--context", metavar="TEXT", help="Facts that every worker needs.")
@click.option(
    "--check",
    metavar="COMMAND",
    help="A command that reads each worker's answer on standard input. Unless it exits with 0, the worker tries again.",
)
@click.option("--verify", metavar="STANDARD", help="The standard that the final answer is checked against.")
@click.option(
    "--rounds",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many tries an answer gets to pass --check or --verify. [default: 3]",
)
@click.option(
    "--synthesis",
    type=click.Choice(["merge", "concat"]),
    help="How to combine the answers. merge: the model writes one answer. concat: they are put side by side.",
)
@header_option
@encoding_option
@decimal_option
@fresh_option
@model_options
def command(task: str, as_json: bool, **options: Any) -> int:
    """Split a task among worker agents, then merge and verify their answers.

    A TASK of - is read from standard input.
    """
    from agent_tui._features.recurse.tool import Options, Recursing
    from agent_tui._frontends.headless import read_prompt, run_work
    from agent_tui._session.responses import Perform

    given = {}
    for name in Options.__struct_fields__:
        value = options.pop(name)
        if value is not None:
            given[name] = value
    job = Options(**given).job(read_prompt(task))
    recursing: Recursing | None = None

    async def start(session: "Session") -> Perform:
        nonlocal recursing
        recursing = Recursing(session.context, session.context.subagents, job)
        return Perform(f"/recurse {job.task}", recursing.turn)

    status = run_work(config_from(options), start, as_json=False, quiet=True)
    assert recursing
    result = recursing.result
    if not result:
        return 2 if recursing.refused else 1
    click.echo(json.dumps(result.as_json()) if as_json else sanitise(result.report()))
    return 1 if result.incomplete else status
