"""The examples of the pages on scan and recurse, run as they are printed."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.agent import PATIENCE
from tests.support.judging import right
from tests.support.workers import Team

DOCS = Path(__file__).parents[3] / "docs"
EXAMPLES = [
    line
    for page in ("scan.md", "recurse.md")
    for block in re.findall(r"(?s)```sh\n(.*?)```", (DOCS / page).read_text())
    for line in block.splitlines()
]
TICKETS = 'id,category,amount,text\n1,card,"$1,200.10",A refund please\n2,card,$5,Thanks\n3,bank,$0.20,My refund?\n'
ROUTES = {
    "per category": {"way": "scan", "all": True, "group_by": ["category"]},
    "dollars": {"way": "scan", "sum": "amount"},
    "Summarise": {"way": "survey"},
}
PRINTS = {
    "--show": "2 of 3 records match.\n1: card | $1,200.10 | A refund please\n3: bank | $0.20 | My refund?\n",
    "--max-cost": '"count": 1, "ids": [9]',
    "tickets.jsonl --sum": "Sum of amount: 1202.80 USD. 3 of 4 records match.\n",
    "--all": "card: 1205.10 USD (2 records)\nbank: 0.20 USD (1 record)\n",
    "per category": "card: 2\nbank: 1\n",
    "unused code": "Finished: Review each package",
    "--check": "Merged.",
    "Summarise": '"answer": "Finished: Summarise the complaints"',
    "dollars": "Sum of amount: 1200.30 USD.",
}


def route(request):
    question = request["messages"][-1]["content"].rpartition("Question:")[2]
    return next(json.dumps(way) for words, way in ROUTES.items() if words in question)


def judge(request):
    return '{"more_than_a_count": true}' if "per category" in request["messages"][-1]["content"] else right(request)


@pytest.mark.slow
@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_runs_as_printed(example, folder, server, home):
    (folder / "exports").mkdir()
    for name in ("tickets.csv", "exports/march.csv"):
        (folder / name).write_text(TICKETS)
    (folder / "tickets.jsonl").write_text('{"id": 9, "amount": 2.5, "text": "refund"}\n')
    home.config.mkdir(exist_ok=True)
    home.settings.write_text(
        f'model = "compatible/scripted"\nbase_url = "{server.url}"\n'
        '[prices."compatible/scripted"]\ninput = 1\noutput = 1'
    )
    team = Team(server, {"Do red": ["Ruby\nAcme Red", "Ruby"]}, router=[route], judge=[judge])
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        example,
        shell=True,
        cwd=folder,
        env={**os.environ, "PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    [printed] = [text for words, text in PRINTS.items() if words in example]
    assert done.returncode == 0 and printed in done.stdout, done
    if "--check" in example:
        assert "Acme" not in team.of("merger")[0], "an answer with one good line and one bad is turned down"
