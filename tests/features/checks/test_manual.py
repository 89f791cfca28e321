"""The examples of docs/gates.md and docs/plans.md."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.agent import PATIENCE, call
from tests.support.files import put
from tests.support.scripts import by_task

DOCS = Path(__file__).parents[3] / "docs"
PAGES = (DOCS / "gates.md").read_text() + (DOCS / "plans.md").read_text()
EXAMPLES = re.findall(r"```sh\n(.*?)```", PAGES, re.DOTALL)
(PLAN,) = re.findall(r"```markdown\n(.*?)```", PAGES, re.DOTALL)
EXPORT = call("write_file", path="export.py", content="ROWS = []\n")
# The model's replies, and what the example then prints.
RUNS = [
    ([EXPORT, "Fixed."], "DONE after 1 lap"),
    ([call("write_file", path="NOTES.md", content="New."), "Written.", '{"status": "satisfied"}'], "satisfied"),
    ([], "The plan is done: its gate pytest -q passes."),
]


@pytest.mark.slow
@pytest.mark.parametrize(("example", "run"), list(zip(EXAMPLES, RUNS, strict=True)), ids=range(len(RUNS)))
def test_an_example_runs_as_printed(example, run, server, home, folder):
    put(folder, {"PLAN.md": PLAN, "test_export.py": "def test_rows():\n    from export import ROWS\n"})
    put(home.config, {home.settings.name: f'model = "compatible/scripted"\nbase_url = "{server.url}"\n'})
    server.add(*run[0])
    server.otherwise = by_task(Write=[EXPORT, "Done."], Document=["Done."], Test=["Done."])
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = {**os.environ, "PATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    ran = subprocess.run(["sh", "-c", example], cwd=folder, env=variables, capture_output=True, timeout=PATIENCE)
    assert ran.returncode == 0 and run[1] in ran.stderr.decode(), ran.stderr
