"""Real scanners, toolchains and agent CLIs, wherever they are on PATH. Run with no network but loopback.

Each gate must fail its seed and pass its fix. Each agent must fix a loop, with a scripted model. Arguments: names.
"""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_tui._features.loops.scanners import SCANNERS
from agent_tui._features.loops.templates import create
from agent_tui.testing import ModelServer, Reply
from tests.support.files import put
from tests.support.loops import lap, make, run

TOKEN = "token = 'ghp_" + "Zq81LmN0pQrStUv23WxYzAbCdEf45GhIjKl6'\n"
DOCKERFILE = "FROM debian:12\nUSER nobody\nHEALTHCHECK CMD true\n"
PAGE = '<!doctype html><html lang="en"><title>A</title><main><h1>A</h1><img src="a.png" {}></main></html>'
RULES = "rules: [{id: no-eval, pattern: eval(...), message: No eval, languages: [python], severity: ERROR}]"
PROMPTS = "{prompts: ['%s'], providers: [echo], tests: [{assert: [{type: contains, value: please}]}]}"
EXPECTATIONS = """
import great_expectations as gx
context = gx.get_context(project_root_dir="seed", mode="file")
asset = context.sources.add_pandas("files").add_csv_asset("rows", "seed/rows.csv")
context.add_or_update_expectation_suite("whole", expectations=[gx.core.ExpectationConfiguration(
    "expect_column_values_to_not_be_null", {"column": "b"})])
context.add_or_update_checkpoint("rows", action_list=[], validations=[
    {"batch_request": asset.build_batch_request(), "expectation_suite_name": "whole"}])
"""
BROWSER = ["--chromedriver-path", shutil.which("chromedriver") or "", "--chrome-path", shutil.which("chromium") or ""]
UNREPORTED = ["--metrics=off", "--disable-version-check"]
GATES = {
    "osv": ("requirements.txt", "sample==1.0.0", "sample==1.0.1", {"args": ["--offline"]}),
    "checkov": ("Dockerfile", "FROM debian:latest\n", DOCKERFILE, {"args": ["--skip-download"]}),
    "gitleaks": ("a.cfg", TOKEN, "token = ''", {}),
    "semgrep": ("a.py", "eval(input())", "int(input())", {"config": "seed/rules", "args": UNREPORTED}),
    "trivy": ("a.cfg", TOKEN, "token = ''", {"args": ["--scanners=secret", "--skip-version-check"]}),
    "promptfoo": ("p.yaml", PROMPTS % "Go", PROMPTS % "Go, please", {"config": "seed/p.yaml"}),
    "great_expectations": ("rows.csv", "a,b\n1,\n", "a,b\n1,2\n", {"config": "seed/gx", "checkpoint": "rows"}),
    "axe": ("a.html", PAGE.format(""), PAGE.format('alt="A"'), {"args": [*BROWSER, "--chrome-options=no-sandbox"]}),
}
QUIET = {
    "PROMPTFOO_DISABLE_TELEMETRY": "1", "PROMPTFOO_DISABLE_UPDATE": "1", "GE_USAGE_STATS": "false",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "ANTHROPIC_API_KEY": "scripted", "OPENAI_API_KEY": "scripted",
}  # fmt: skip
PASSED_ON = {"default": "stub", "env_passthrough": list(QUIET)}


async def gate(kind, folder):
    name, bad, good, fields = GATES[kind]
    files = {f"seed/{name}": bad, "seed/rules/a.yaml": RULES} if kind == "semgrep" else {f"seed/{name}": bad}
    make(folder, lap(), lap({f"seed/{name}": good}), gate={"kind": kind, **fields}, runner=PASSED_ON, files=files)
    if kind == "osv":  # a database of one made-up flaw
        cache = Path.home() / ".cache/osv-scanner/PyPI"
        put(cache, {"all.zip": ""})
        affected = [{"package": {"ecosystem": "PyPI", "name": "sample"}, "versions": ["1.0.0"]}]
        with zipfile.ZipFile(cache / "all.zip", "w") as database:
            database.writestr("A.json", json.dumps({"id": "TEST-1", "affected": affected}))
    if kind == "great_expectations":
        python = Path(shutil.which(kind)).resolve().with_name("python")
        subprocess.run([python, "-c", EXPECTATIONS], cwd=folder, check=True, capture_output=True)
    done = await run(folder)
    return done, len(done.laps) == 2


async def template(name, folder):
    create(name, folder)
    file = folder / "cassettes/default.json"
    cassette = json.loads(file.read_text())
    cassette["interactions"] = [lap(lap=1), cassette["interactions"][0] | {"lap": 2}]
    file.write_text(json.dumps(cassette))
    done = await run(folder)
    return done, len(done.laps) == 2


async def agent(name, folder):
    """It first claims success untruly, and fixes the file only when told of the gate's failure."""

    def answer(request):
        if "the answer is not right" not in json.dumps(request):
            return Reply("All done.")
        return next(fixing, Reply("Fixed."))

    line = "echo right > seed/answer.txt"
    fixing = iter([Reply(calls=[("exec_command", {"cmd": line}) if name == "codex" else ("Bash", {"command": line})])])
    make(folder, rung="L2", runner=PASSED_ON, bounds={"require_approval": False, "max_wallclock_s": 200})
    with ModelServer(otherwise=answer) as server:
        provider = f'name = "a"\nbase_url = "{server.url}"\nwire_api = "responses"\nenv_key = "OPENAI_API_KEY"'
        settings = 'model = "a"\nmodel_provider = "a"\nweb_search = "disabled"\n[analytics]\nenabled = false'
        quiet = "[features]\nplugins = false\napps = false"
        put(Path.home(), {".codex/config.toml": f"{settings}\n{quiet}\n[model_providers.a]\n{provider}\n"})
        os.environ["ANTHROPIC_BASE_URL"] = server.url.removesuffix("/v1")
        done = await run(folder, runner=name)
    laps = [(each.claim, each.said, each.tokens) for each in done.laps]
    return done, laps == [(True, "All done.", 120), (True, "Fixed.", 240)]


CASES = {
    **{kind: (scanner.program, gate) for kind, scanner in SCANNERS.items()},
    "go": ("go", template),
    "cargo": ("cargo", template),
    "codex": ("codex", agent),
    "claude-code": ("claude", agent),
}


def main():
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    failures = 0
    own_home = Path.home()
    for name in sys.argv[1:] or CASES:
        program, case = CASES[name]
        if not shutil.which(program):
            print(f"not run  {name}: {program} is not on PATH")
            continue
        with TemporaryDirectory(dir=own_home, ignore_cleanup_errors=True) as place:  # Codex refuses a temp folder
            home = own_home if case is template else place  # rustup keeps its toolchains there
            os.environ.update(QUIET, HOME=str(home), AGENT_TUI_HOME=f"{place}/data")
            os.environ["BOUNDED_LOOPS_ENV_PASSTHROUGH_ALLOW"] = ",".join(QUIET)
            done, as_expected = asyncio.run(case(name, Path(place, "loop")))
            holds = as_expected and done.status == "DONE"
            if not holds:
                failures += 1
            first = done.laps[0].verdict.output.split("\n")[0][:100] if done.laps and done.laps[0].verdict else ""
            print(f"ok       {name}: {first}" if holds else f"FAILED   {name}: {done.laps} {done.end}", flush=True)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
