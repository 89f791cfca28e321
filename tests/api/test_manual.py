"""The examples of docs/python.md."""

import re
from pathlib import Path

import pytest

from agent_tui import api
from tests.support.agent import call

PAGE = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
# The model's replies, and what the example then prints.
RUNS = [
    ([call("delete", path="old.log"), "Gone.\n"], "Gone.\nold.log\nUndid c1.\n  restored old.log\n"),
    ([call("open_ticket", title="Login"), "Filed."], "{1: 'Login'}\n{}\n"),
    (["Bonjour."], "Denied by policy: only the admin changes things. It did not run.\n120\n"),
    ([], "end 32\n"),
]


@pytest.mark.parametrize(("example", "run"), list(zip(EXAMPLES, RUNS, strict=True)), ids=range(len(RUNS)))
def test_an_example_runs_as_printed(example, run, server, folder, capsys):
    (folder / "old.log").touch()
    server.add(*run[0])
    exec(example, {"__name__": "__main__"})
    assert capsys.readouterr().out == run[1]


def test_the_page_names_all_that_is_public():
    members = [name for name in vars(api.Session) if not name.startswith("_")]
    assert not [name for name in (*api.__all__, *members) if not re.search(rf"\b{name}\b", PAGE)]
