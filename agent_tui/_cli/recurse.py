"""`agent-tui recurse`."""

import json
from typing import TYPE_CHECKING, Any

import click

from agent_tui._cli.options import config_from, model_options
from agent_tui._cli.scan import fresh_option, header_option
from agent_tui._protocol.text import sanitise

if TYPE_CHECKING:
    from agent_tui._session.session import Session


@click.command("recurse")
@click.argument("task")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--mode", type=click.Choice(["auto", "fanout", "partition"]), help="Who splits: model, plan or data.")
@click.option("--count", type=click.IntRange(1, 50), metavar="N", help="Parts of a fan-out; the least of a partition.")
@click.option("--file", metavar="FILE", help="The records that the task is about.")
@click.option("--retrieval", type=click.Choice(["auto", "scan", "search", "exact", "worker"]), help="The way to them.")
@click.option("--persona", metavar="TEXT", help="The workers' stance.")
@click.option("--context", metavar="TEXT", help="Facts that every worker needs.")
@click.option("--check", metavar="COMMAND", help="Gets each leaf's answer as its input, and has to exit 0.")
@click.option("--verify", metavar="STANDARD", help="What the whole answer is held to.")
@click.option("--rounds", type=click.IntRange(min=1), metavar="N", help="Tries at a check or a verdict. [default: 3]")
@click.option("--synthesis", type=click.Choice(["merge", "concat"]), help="How the parts' answers become one.")
@header_option
@fresh_option
@model_options
def command(task: str, as_json: bool, **options: Any) -> int:
    """Split a task among agents, and merge and verify their answers. A TASK of - is read from standard input."""
    from agent_tui._features.recurse.tool import Options, Recursing
    from agent_tui._frontends.headless import read_prompt, run_work
    from agent_tui._session.responses import Perform

    given = {name: value for name in Options.__struct_fields__ if (value := options.pop(name)) is not None}
    job = Options(**given).job(read_prompt(task))
    recursing: Recursing | None = None

    async def start(session: "Session") -> Perform:
        nonlocal recursing
        recursing = Recursing(session.context, session.context.subagents, job)
        return Perform(f"/recurse {job.task}", recursing.turn)

    status = run_work(config_from(options), start, as_json=False, quiet=True)
    assert recursing
    if not (result := recursing.result):
        return 2 if recursing.refused else 1
    click.echo(json.dumps(result.as_json()) if as_json else sanitise(result.report()))
    return status or int(result.incomplete)
