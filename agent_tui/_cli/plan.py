"""`agent-tui plan`."""

from typing import IO, Any

import click

from agent_tui._cli.options import config_from, json_events_option, model_options


@click.command("plan")
@click.argument("goal", default="")
@click.option("--yes", is_flag=True, help="Run the plan at once. Without this, it is only printed.")
@click.option(
    "--from", "file", type=click.File("rb"), help="Run the plan in this file. - reads it from standard input."
)
@click.option("--cached", is_flag=True, help="Reuse the last plan that was made for this goal, if there is one.")
@click.option(
    "--retries",
    type=click.IntRange(min=0),
    default=1,
    show_default=True,
    metavar="N",
    help="How often to retry a step that fails.",
)
@click.option(
    "--parallel",
    type=click.IntRange(min=1),
    default=8,
    show_default=True,
    metavar="N",
    help="How many steps may run at once.",
)
@click.option("--until", metavar="COMMAND", help="The plan is done only when COMMAND, the gate, exits with 0.")
@click.option(
    "--laps",
    type=click.IntRange(min=1),
    default=10,
    show_default=True,
    metavar="N",
    help="With --until: how often to try to fix a gate that fails after the last step.",
)
@click.option("--protect", multiple=True, metavar="PATTERN", help="With --until: more files that must not change.")
@click.option("--unprotect", multiple=True, metavar="PATTERN", help="With --until: tests or checkers that may change.")
@json_events_option
@model_options
def command(*, goal: str, file: IO[bytes] | None, until: str | None, as_json: bool, **options: Any) -> int:
    """Split a big job into steps, and run them in parallel.

    With --continue and no GOAL, runs the steps that are left of the last plan.
    """
    from agent_tui._features.checks.checker import require_able_to_fail
    from agent_tui._features.plans.feature import PlanOptions, plan
    from agent_tui._frontends.headless import read_prompt, run_work
    from agent_tui._session.responses import Perform
    from agent_tui._session.session import Session
    from agent_tui._system.document import read_text

    written = read_text(file, file.name) if file else None
    if goal:
        goal = read_prompt(goal)
    if until is not None:
        require_able_to_fail(until)
    given = {name: options.pop(name) for name in PlanOptions.__struct_fields__ if name != "until"}
    how = PlanOptions(until=until or "", **given)

    async def start(session: Session) -> Perform:
        return plan(session.context, how, goal, written)

    return run_work(config_from(options), start, as_json=as_json)
