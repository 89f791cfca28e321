import tracemalloc

import pytest

from agent_tui._protocol.events import Progress
from agent_tui._tools.shell_arguments import in_seconds, tidied, timeout_argument
from tests.support.agent import call, until
from tests.support.files import processes_in, repository


@pytest.fixture(autouse=True)
async def approving(agent):
    await agent.open(approve="all")


async def test_output_errors_and_status_all_reach_the_model(agent):
    result = await agent.run("echo out; echo err >&2; exit 3")
    assert (result.ok, result.content) == (False, "out\nerr\n[Exit status 3. Evidence e1.]")
    assert agent.evidence(result.evidence) == b"out\nerr\n"


async def test_nothing_waits_for_a_person(agent, folder):
    repository(folder, {"a": ""})
    assert (await agent.run("cat; git -p log; git commit --amend -q")).ok
    assert not (await agent.run("read answer < /dev/tty")).ok


async def test_bash_gets_the_original_text_whatever_the_login_shell(agent, monkeypatch):
    monkeypatch.setenv("SHELL", "/bin/false")
    await agent.open(approve="all")
    result = await agent.run("[[ -n x ]] && cat <<'EOF'\n$HOME `x`\nEOF\nyes | head -1")
    assert result.content == "$HOME `x`\ny\n[Exit status 0. Evidence e1.]"


async def test_a_timeout_keeps_the_output_and_ends_every_process(agent, folder):
    result = await agent.run("printf partial; setsid sleep 600 & sleep 600", timeout=1)
    assert not result.ok
    assert result.content.startswith("partial\n[Timed out after 1 s")
    assert not processes_in(folder)


@pytest.mark.parametrize("child", ["sleep 600 &", "(setsid nohup env -i sleep 600 >/dev/null 2>&1 &);"])
async def test_a_background_child_does_not_hold_the_call_and_ends_with_the_session(agent, folder, child):
    result = await agent.run(f"{child} echo ok")
    assert result.content.startswith("ok\n[Exit status 0. It left processes running, now job j1")
    assert processes_in(folder)
    await agent.close()
    assert not processes_in(folder)


async def test_a_job_can_be_started_read_and_stopped(agent, folder):
    started = await agent.run("until [ -e go ]; do sleep 0.02; done; echo listening; sleep 600", background=True)
    assert (started.ok, started.verdict.state) == (True, "unverified")
    (folder / "go").touch()
    await until(lambda: agent.evidence("j1"))
    assert (await agent.do("job", action="output", id="j1")).content.startswith("listening\n[j1 running")
    stopped = await agent.do("job", action="stop", id="j1")
    assert (stopped.summary, stopped.verdict.state) == ("stopped", "verified")
    assert stopped.content.startswith("[j1 stopped")
    assert not processes_in(folder)
    assert "no job 'j7'" in (await agent.do("job", action="stop", id="j7")).content


async def test_a_running_command_shows_its_last_lines(agent, folder):
    await agent.begin(call("shell", command="echo working; until [ -e go ]; do sleep 0.02; done"), "Done.")
    await until(lambda: agent.all(Progress))
    (folder / "go").touch()
    await agent.finish()
    assert agent.all(Progress)[0].tail == "working\n"


@pytest.mark.slow
async def test_a_flood_is_kept_whole_in_bounded_memory(agent):
    await agent.run("true")
    tracemalloc.start()
    try:
        result = await agent.run("seq 4000000")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.size == 30_888_896
    assert peak < result.size / 4
    assert len(result.content) <= 24_000
    assert result.content.startswith("1\n2\n")
    assert result.content.endswith("4000000\n[Exit status 0.]")


@pytest.mark.slow
async def test_an_endless_printer_is_stopped_at_the_cap_and_that_is_said(agent, folder):
    agent.session.store.evidence._result_bytes = 1_000_000
    result = await agent.run("yes")
    assert (result.ok, result.size) == (False, 1_000_000)
    assert "passed the limit of 1.0 MB" in result.content
    await agent.run("sleep 1; yes", background=True)
    await until(lambda: not agent.session.jobs.all["j1"].running)
    assert "passed the limit" in (await agent.do("job", action="list")).content
    assert not processes_in(folder)


async def test_binary_output_is_summarised_and_kept_raw(agent):
    result = await agent.run(r"printf 'head\0\xff\xfe\x1b[2J'")
    assert result.content.startswith("[Binary output of 11 B, kept as evidence e1")
    assert agent.evidence("e1") == b"head\0\xff\xfe\x1b[2J"


async def test_terminal_codes_are_removed(agent):
    result = await agent.run(r"printf '\e[?1049h\e[31mred\e[0m\e]0;title\a\e[?1000h caf\xe9\n'")
    assert result.content == "red caf\ufffd\n[Exit status 0. Evidence e1.]"


async def test_the_agents_keys_and_home_reach_neither_a_command_nor_a_result(agent, folder, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "COPY_OF_IT"):
        monkeypatch.setenv(name, "plain-looking-value")
    monkeypatch.setenv("ORDINARY", "kept")
    (folder / "leak").write_text("it is plain-looking-value")
    await agent.open(approve="all")
    await agent.run("env > environment; cat leak")
    environment = (folder / "environment").read_text()
    assert "ORDINARY=kept" in environment
    assert "plain-looking" not in environment + agent.sent
    assert "AGENT_TUI" not in environment


async def test_a_file_read_through_the_shell_is_guarded_against_a_stale_write(agent, folder):
    (folder / "a.txt").write_text("one\n")
    await agent.run("cat a.txt")
    (folder / "a.txt").write_text("the user's\n")
    assert "has changed since" in (await agent.do("write_file", path="a.txt", content="two\n")).content


@pytest.mark.slow
async def test_only_the_latest_ended_jobs_are_listed_and_the_output_of_all_is_kept(agent, monkeypatch):
    monkeypatch.setattr("agent_tui._tools.jobs._ENDED_LISTED", 1)
    await agent.open(approve="all")
    await agent.do("shell", command="sleep 60", background=True)
    for number in (2, 3, 4):
        await agent.run(f"until [ -e go{number} ]; do sleep 0.02; done; echo job {number}; sleep 60", background=True)
        (agent.folder / f"go{number}").touch()
        await until(lambda number=number: agent.evidence(f"j{number}"))
        await agent.do("job", action="stop", id=f"j{number}")
    assert list(agent.session.jobs.all) == ["j1", "j3", "j4"]
    assert "job 2" in (await agent.do("retrieve", id="j2")).content


async def test_other_agents_habits_are_forgiven_but_not_an_argument_that_matters(agent, folder):
    (folder / "my app").mkdir()
    result = await agent.run("pwd", workdir="my app", description="Where am I", timeout=300_000)
    assert result.content.startswith(f"{folder}/my app\n")
    assert "taken as milliseconds (300 s)" in result.content
    assert "Timed out after 0.2 s" in (await agent.do("shell", cmd="sleep 60", timeout_ms=200)).content
    assert "not a folder" in (await agent.run("touch made", workdir="absent")).content
    assert "unknown field `env`" in (await agent.run("touch made", env={"A": "1"})).content
    assert not (folder / "made").exists()


async def test_policy_judges_a_line_from_its_workdir(agent, folder):
    (folder / "secrets").mkdir()
    (folder / "secrets/key").write_text("hidden")
    await agent.open(approve="all", deny=["read(secrets/key)"])
    assert (await agent.run("cat key", workdir="secrets")).status == "denied"


async def test_waiting_for_a_job_gives_only_its_new_output(agent, folder):
    line = "wait_for() { until [ -e $1 ]; do sleep 0.02; done; }; wait_for a; echo one; wait_for b; printf two"
    await agent.run(line, background=True)
    (folder / "a").touch()
    await until(lambda: agent.evidence("j1"))
    assert (await agent.do("job", action="wait", id="j1", timeout=0.05)).content.startswith("one\n[j1 running")
    (folder / "b").touch()
    assert (await agent.do("job", action="wait", id="j1")).content.startswith("two\n[j1 ended with status 0")


async def test_the_user_can_send_a_running_command_to_the_background(agent):
    assert not agent.session.jobs.send_to_background()
    await agent.begin(call("shell", command="sleep 600"), "Done.")
    await until(agent.session.jobs.send_to_background)
    await agent.finish()
    assert "moved it to the background, as job j1" in agent.sent
    assert agent.session.jobs.all["j1"].running


@pytest.mark.parametrize("seconds", [0.5, 600, 5000, 10_000, 86_400, 200_000])
def test_the_timeout_of_a_gate_or_a_hook_is_never_taken_for_milliseconds(seconds):
    assert in_seconds(timeout_argument(seconds))[0] == seconds


@pytest.mark.parametrize("seconds", [0.5, 600, 5000, 200_000])
def test_a_timeout_in_milliseconds_is_divided_only_once(seconds):
    assert in_seconds(tidied({"timeout_ms": seconds * 1000})["timeout"])[0] == seconds
