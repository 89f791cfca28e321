"""`agent-tui refine`."""

from typing import Any

import click

from agent_tui._cli.options import config_from, json_events_option, model_options


@click.command("refine")
@click.argument("prompt")
@click.option(
    "--rubric", default="", metavar="TEXT", help="What the judge checks the answer against. [default: the prompt]"
)
@click.option("--critic", is_flag=True, help="Let the judge use tools to try the result out.")
@click.option(
    "--matches",
    default="",
    metavar="REGEX",
    help="Accept an answer that matches this pattern, with no model as the judge.",
)
@click.option("--judge-model", default="", metavar="PROVIDER/NAME", help="Use another model as the judge.")
@click.option(
    "--rounds", type=click.IntRange(min=1), default=3, show_default=True, metavar="N", help="Give up after N rounds."
)
@json_events_option
@model_options
def command(
    *,
    prompt: str,
    rubric: str,
    critic: bool,
    matches: str,
    judge_model: str,
    rounds: int,
    as_json: bool,
    **options: Any,
) -> int:
    """Answer PROMPT, and improve the answer until a judge accepts it."""
    from agent_tui._features.checks.feature import Judging, refine
    from agent_tui._frontends.headless import read_prompt, run_work
    from agent_tui._session.responses import Perform
    from agent_tui._session.session import Session

    goal = read_prompt(prompt)
    judging = Judging(rubric=rubric, critic=critic, matches=matches, judge_model=judge_model, rounds=rounds)

    async def start(session: Session) -> Perform:
        return Perform(goal, refine(session.context, goal, judging).run)

    return run_work(config_from(options), start, as_json=as_json)
