"""`agent-tui run`."""

from typing import Any

import click

from agent_tui._cli.options import config_from, json_events_option, model_options
from agent_tui._protocol.errors import UsageError

_SECONDS = click.FloatRange(min=0, max=1e9, min_open=True)


@click.command("run")
@click.argument("prompt", required=False)
@json_events_option
@click.option("--stdin", "with_input", is_flag=True, help="Add standard input to the prompt.")
@click.option(
    "--until", metavar="COMMAND", help="Keep working until COMMAND, the gate, exits with 0. PROMPT is then optional."
)
@click.option(
    "--laps", type=click.IntRange(min=1), metavar="N", help="With --until: give up after N attempts. [default: 10]"
)
@click.option(
    "--protect",
    multiple=True,
    metavar="PATTERN",
    help="With --until: more files that the model must not change, besides tests and checkers.",
)
@click.option(
    "--unprotect", multiple=True, metavar="PATTERN", help="With --until: tests or checkers that the model may change."
)
@click.option(
    "--gate-timeout",
    "timeout",
    type=_SECONDS,
    metavar="SECONDS",
    help="With --until: the gate fails if it takes longer. [default: 600]",
)
@click.option("--gate-unsandboxed", "unsandboxed", is_flag=True, help="With --until: run the gate outside the sandbox.")
@model_options
def command(prompt: str | None, as_json: bool, with_input: bool, until: str | None, **options: Any) -> int:
    """Send one prompt and print the answer, without opening the app.

    A PROMPT of - is read from standard input. Nobody can be asked, so a call that needs approval is declined.
    """
    from agent_tui._features.checks import feature
    from agent_tui._features.checks.gate import Terms
    from agent_tui._frontends.headless import read_prompt, run_turn, run_work
    from agent_tui._session.responses import Perform
    from agent_tui._session.session import Session

    terms = {}
    for name in Terms.__struct_fields__:
        if value := options.pop(name):
            terms[name] = value
    config = config_from(options)
    has_only_a_gate = prompt is None and until is not None and not with_input
    goal = "" if has_only_a_gate else read_prompt(prompt or "", with_input=with_input)
    if until is None:
        if terms:
            raise UsageError("The options of a gate need --until COMMAND.")
        return run_turn(config, goal, as_json=as_json)

    async def start(session: Session) -> Perform:
        return feature.until(session.context, until, Terms(**terms), goal)

    return run_work(config, start, as_json=as_json)
