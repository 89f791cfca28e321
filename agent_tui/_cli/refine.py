"""`agent-tui refine`."""

from typing import Any

import click

from agent_tui._cli.options import config_from, json_option, model_options


@click.command("refine")
@click.argument("prompt")
@click.option("--rubric", default="", metavar="TEXT", help="The standard, if it is not the prompt itself.")
@click.option("--critic", is_flag=True, help="The judge exercises the result with tools.")
@click.option("--matches", default="", metavar="REGEX", help="Judge by a pattern that the answer has to match.")
@click.option("--judge-model", default="", metavar="PROVIDER/NAME", help="Another model as the judge.")
@click.option("--rounds", type=click.IntRange(min=1), default=3, show_default=True, metavar="N", help="At most.")
@json_option
@model_options
def command(
    prompt: str, rubric: str, critic: bool, matches: str, judge_model: str, rounds: int, as_json: bool, **options: Any
) -> int:
    """Work in rounds until a judge is satisfied."""
    from agent_tui._features.checks.feature import Judging, refine
    from agent_tui._frontends.headless import read_prompt, run_work
    from agent_tui._session.responses import Perform
    from agent_tui._session.session import Session

    goal = read_prompt(prompt)

    async def start(session: Session) -> Perform:
        return Perform(goal, refine(session.context, goal, Judging(rubric, critic, matches, judge_model, rounds)).run)

    return run_work(config_from(options), start, as_json)
