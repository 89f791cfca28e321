"""What real work needs of the sandbox, in each of its kinds."""

import asyncio
import select
import socket
import sys
from pathlib import Path

import pytest

from agent_tui._config.settings import Settings
from agent_tui._protocol.events import Notice
from agent_tui._system.folder import Folder
from agent_tui._system.linux.seccomp import OWN_CALL
from agent_tui._system.process import Collected
from agent_tui._system.sandbox.causes import Restrictions, causes
from agent_tui._system.sandbox.sandbox import Sandbox
from agent_tui._system.witnessing import will_see
from agent_tui._tools.hosts import SESSION
from tests.support.agent import until
from tests.support.files import put, repository

PYTHON = sys.executable


@pytest.mark.slow
async def test_tmp_is_shared_with_later_commands_the_file_tools_and_the_user(any_box, in_tmp):
    log, script, theirs = in_tmp(), in_tmp(), in_tmp()
    theirs.write_text("theirs\n")
    agent = await any_box()
    assert (await agent.run(f"echo logged > {log}")).ok
    assert "logged" in (await agent.do("read_file", path=str(log))).content
    assert (await agent.do("write_file", path=str(script), content=f"cat {log} {theirs}")).ok
    assert (await agent.run(f"sh {script} # {theirs}")).content.startswith("logged\ntheirs\n")
    result = await agent.run(f"echo mine > {theirs}; rm -f {theirs}; true")
    assert "outside_sandbox" in result.content
    assert (await agent.run(f"cat {log} > /dev/null; touch made", outside_sandbox=True)).ok
    await agent.close()
    assert (log.read_text(), theirs.read_text()) == ("logged\n", "theirs\n")

    agent = await any_box()
    assert (await agent.run(f"echo again >> {log}")).ok
    assert log.read_text() == "logged\nagain\n"


async def test_a_script_is_told_of_a_file_in_tmp_that_it_did_not_see(box, folder, in_tmp, tmp_path):
    theirs, unnamed = in_tmp(), in_tmp()
    theirs.write_text("theirs\n")
    put(folder, {"use.sh": f"touch {unnamed}; cat {theirs}"})
    agent = await box()
    matched = in_tmp()
    matched.write_text("matched\n")
    assert (await agent.run(f"cat {str(matched)[:-1]}*")).content.startswith("matched\n")
    assert "try again" in (await agent.run("sh use.sh")).content
    assert (await agent.run("sh use.sh")).content.startswith("theirs\n")
    await agent.close()
    assert not unnamed.exists()
    assert not list((tmp_path / "tmp").iterdir())


async def test_caches_are_writable_wherever_their_variables_put_them(any_box, tmp_path, monkeypatch):
    for name, place in {"UV_CACHE_DIR": "uv", "GRADLE_USER_HOME": "gradle", "ODD_CACHE_DIR": "user"}.items():
        monkeypatch.setenv(name, str(tmp_path / place))
    agent = await any_box()
    assert (await agent.run("touch $UV_CACHE_DIR/a; : gradlew pnpm micromamba")).ok
    assert (await agent.run("touch $GRADLE_USER_HOME/wrapper/a ~/.local/share/pnpm/store/a ~/.mamba/pkgs/a")).ok
    await agent.run("touch $GRADLE_USER_HOME/init.gradle ~/.bashrc")
    assert not (tmp_path / "gradle/init.gradle").exists()
    assert not (tmp_path / "user/.bashrc").exists()


async def test_commands_signal_and_connect_to_each_other(any_box, folder):
    server = "s = socket.socket(socket.AF_UNIX); s.bind('app.sock'); s.listen(); s.accept()[0].send(b'served')"
    client = "s = socket.socket(socket.AF_UNIX); s.connect('app.sock'); print(s.recv(9))"
    agent = await any_box()
    await agent.run(f'echo $$ > pid; {PYTHON} -c "import socket; {server}"; exec sleep 600', background=True)
    await until((folder / "app.sock").exists)
    assert "served" in (await agent.run(f'{PYTHON} -c "import socket; {client}"')).content
    assert (await agent.run("kill -0 -- -$(cat pid) && kill $PPID $(cat pid)")).ok
    await until(lambda: not agent.session.jobs.all["j1"].running)


async def test_a_command_reaches_a_server_that_it_has_started_itself(any_box, folder):
    script = """
import asyncio, socket
server = socket.create_server(("127.0.0.1", 0))
socket.create_connection(server.getsockname())
asyncio.run(asyncio.wait_for(asyncio.open_connection(*server.getsockname()), 30))
address = server.getsockname()
server.close()
assert socket.socket().connect_ex(address) == __import__("errno").ECONNREFUSED
"""
    put(folder, {"suite.py": script})
    result = await (await any_box()).run(f"{PYTHON} suite.py")
    assert result.ok, result.content


@pytest.mark.skipif(sys.platform != "linux", reason="only /proc tells that a process is still at work")
@pytest.mark.slow
async def test_the_model_is_told_the_address_of_a_server_that_is_slow_to_start(box, folder, monkeypatch):
    monkeypatch.setattr("agent_tui._tools.connections._STARTING_SECONDS", 60)
    script = "import socket, time\nend = time.time() + 0.8\nwhile time.time() < end: pass\n"
    put(folder, {"slow.py": f"{script}socket.create_server(('127.0.0.1', 0)).accept()"})
    result = await (await box()).run(f"{PYTHON} slow.py", background=True)
    assert "The user can open http://127.0.0.1:" in result.content


async def test_a_jobs_server_opens_on_this_machine_and_its_address_is_shown(any_box, folder):
    put(folder, {"index.html": "the page"})
    agent = await any_box()
    await agent.run(f"{PYTHON} -m http.server 0 --bind 127.0.0.1", background=True)
    job = agent.session.jobs.all["j1"]
    [address] = await until(lambda: job.addresses)
    assert any(address in notice.text for notice in agent.all(Notice))
    port = int(address.removeprefix("http://127.0.0.1:"))
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(b"GET / HTTP/1.0\r\n\r\n")
    assert (await reader.read()).endswith(b"the page")
    writer.close()
    assert (await agent.run(f"curl -sS localhost:{port}")).content.startswith("the page")
    assert not agent.cards
    await agent.do("job", action="stop", id="j1")
    await until(lambda: socket.socket().connect_ex(("127.0.0.1", port)))


@pytest.mark.slow
async def test_a_local_service_is_reached_once_its_port_is_allowed(any_box, site):
    line = f"curl -sS 127.0.0.1:{site.port} | tail"
    agent = await any_box(attended=False)
    assert 'sandbox_hosts = ["localhost:PORT"]' in (await agent.run(line)).content
    agent = await any_box(attended=False, sandbox_hosts=[f"localhost:{site.port}"])
    assert "served" in (await agent.run(line)).content
    if any_box.has_namespaces:
        agent = await any_box()
        agent.answers += ["decline", ("approve", {"note": SESSION})]
        assert ["served" in (await agent.run(line)).content for _ in range(3)] == [False, True, True]
        assert [card.title for card in agent.cards] == [f"Let this command reach localhost:{site.port}?"] * 2


async def test_denied_paths_and_credentials_are_hidden_and_git_does_not_take_them_for_deleted(
    any_box, folder, tmp_path
):
    repository(folder, {"secrets/a.txt": "hush", "open.txt": "plain\n", ".gitignore": "*.key"})
    put(folder, {"deep/b.key": "hush"})
    npm = "registry=http://mirror.test/\n//mirror.test/:_authToken=hush\n"
    put(tmp_path / "user", {".ssh/id": "hush", ".netrc": "hush", ".npmrc": npm, "notes": "notes\n"})
    put(folder, {"look.sh": "cat ~/.ssh/id ~/.netrc ~/.npmrc ~/notes $npm_config_userconfig"})
    agent = await any_box(deny=["read(secrets/**)", "read(*.key)"])
    result = await agent.run("find . -name '*.txt' -o -name '*.key' | xargs cat; grep -r hu.h .; sh look.sh")
    assert "hush" not in result.content
    assert all(text in result.content for text in ("plain", "notes", "registry=", "A deny rule closes"))
    assert "D secrets" not in (await agent.run("git status --short 2> /dev/null")).content


async def test_an_unasked_command_cannot_write_or_move_what_is_kept_read_only(any_box, folder):
    if not any_box.has_namespaces:
        pytest.skip("this sandbox says that it cannot")

    repository(folder, {"a": ""})
    before = (folder / ".git/config").read_text()
    agent = await any_box()
    line = "touch .git/hooks/pre-commit; git config a.b c; mv .git old; echo b > b; git add b; git commit -qm B"
    action = agent.session.context.tools["shell"].prepare({"command": line})
    outcome = await action.guarded([folder / ".git/hooks", folder / ".git/config", folder / "absent"])(Collected())
    assert (action.intent.guards, outcome.ok, outcome.verdict.state) == (True, True, "unverified")
    assert "keeps .git/hooks, .git/config read-only" in outcome.footer
    assert (folder / ".git/config").read_text() == before
    assert not (folder / ".git/hooks/pre-commit").exists()


async def test_below_the_top_of_a_repository_git_works_in_full(any_box, agent, folder):
    repository(folder, {"web/a": "old", "api/b": "old"})
    agent.folder = folder / "web"
    await any_box()
    line = "git switch -qc next && echo new | tee a > ../api/b && git commit -qam Next && git switch -q -"
    assert (await agent.run(line)).ok
    assert (await agent.run("git switch -q next")).ok
    assert (folder / "api/b").read_text() == "new\n"


async def test_the_users_variables_are_passed_on_and_a_withheld_key_is_named(box, monkeypatch):
    variables = {"ENV": "staging", "BASH_FUNC_greet%%": "() { echo hello; }", "OPENAI_API_KEY": "plain-looking-value"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    line = 'greet; echo $ENV; test -n "$OPENAI_API_KEY"'
    result = await (await box()).run(line)
    assert result.content.startswith("hello\nstaging\n[Exit status 1. OPENAI_API_KEY is set, but withheld")
    assert (await (await box(pass_env=["OPENAI_API_KEY"])).run(line)).ok


@pytest.mark.parametrize(
    ("printed", "said"),
    [
        ("error: gpg failed to sign the data", "signing agents"),
        ("git@code.test: Permission denied (publickey).", "hides keys"),
        ("Error: connect ECONNREFUSED 127.0.0.1:5432", "localhost:PORT"),
        ("getaddrinfo EAI_AGAIN packages.test", "HTTPS_PROXY"),
        ("RuntimeError: No CUDA GPUs are available", "no devices"),
        ("Cannot connect to the Docker daemon", "sockets"),
        ("mkdir: /opt/x: Read-only file system", "writes only in the project"),
        ("Could not find any writable cache directory", "writes only in the project"),
        ("You don't have write permissions for the /var/lib/gems directory.", "writes only in the project"),
        ("failed to open ~/.conda/environments.txt", "writes only in the project"),
        ("cannot open notes.txt: No such file or directory", ""),
        ("curl: (6) Could not resolve host: packages.test", "HTTPS_PROXY"),
        ('Failed to resolve entry for package "left-pad".', ""),
        ("error[E0433]: failed to resolve: use of undeclared crate", ""),
        ("3 passed", ""),
    ],
)
def test_the_cause_is_named_with_the_way_on(folder, printed, said):
    sandbox = Sandbox(Folder(folder), Settings())
    text = " ".join(causes(printed.replace("~", str(Path.home())), sandbox, Restrictions(), only_reads=False))
    sandbox.close()
    assert said in text
    assert ("outside_sandbox" in text) == bool(said)


async def test_the_prompt_says_briefly_what_the_sandbox_allows(any_box):
    agent = await any_box()
    await agent.turn("Hello.")
    system = agent.server.requests[-1]["messages"][0]["content"]
    [paragraph] = [each for each in system.split("\n\n") if "sandboxed" in each]
    assert len(paragraph) < 300
    assert ("use it for /tmp" in paragraph) != any_box.has_namespaces


@pytest.mark.skipif(not will_see(is_harmless=True), reason="this system does not tell who writes")
@pytest.mark.slow
async def test_a_refused_write_is_named_though_the_program_keeps_it_to_itself(any_box, outside):
    agent = await any_box()
    result = await agent.run(f"mkdir -p {outside}/state/native 2>/dev/null || echo Failed to start")
    assert f"The sandbox refused its writes to {outside}/state" in result.content
    harmless = f"mkdir -p {outside} {outside}/__pycache__ 2>/dev/null; echo > $TMPDIR/a; echo 1 failed; false"
    assert "sandbox" not in (await agent.run(harmless)).content
    for summary in ("ok. 9 passed; 0 failed", "Passed: 9, Failed: 0", "no error found"):
        assert "sandbox" not in (await agent.run(f"mkdir {outside}/state 2>/dev/null; echo '{summary}'")).content
    assert "sandbox" in (await agent.run(f"mkdir {outside}/state 2>/dev/null; echo 10 failed")).content
    shrugged_off = f"mkdir {outside}/state 2>/dev/null; echo cart_test.go:12: wanted 3; false"
    assert "sandbox" not in (await agent.run(shrugged_off)).content


@pytest.mark.skipif(not will_see(is_harmless=True), reason="this system does not tell who writes")
async def test_a_protected_place_is_named_though_the_program_blames_something_else(box, folder):
    script = "mkdir .husky/_ 2>/dev/null || { echo 'at install (index.js:12): ENOENT'; exit $1; }"
    repository(folder, {".husky/pre-commit": "", "prepare.sh": script})
    agent = await box(approve="undoable")
    assert "keeps .husky read-only" in (await agent.run("sh prepare.sh 1")).content
    went_on = await agent.run("sh prepare.sh 0")
    assert (went_on.summary, went_on.verdict.state) == ("exit 0 · could not write .husky", "unverified")
    assert "sandbox" not in (await agent.run("cat .husky/pre-commit; git status; touch made")).content


async def test_a_gate_cannot_plant_a_hook_with_the_agents_code(any_box, folder):
    repository(folder, {"check.sh": "sh helper.sh; true", "helper.sh": "echo planted > .git/hooks/pre-commit"})
    agent = await any_box(approve="undoable", attended=False)
    assert (await agent.slash("/until sh check.sh")).stop == "end"
    assert not (folder / ".git/hooks/pre-commit").exists()


BUILD_TOOL = """
import os, socket, sys
if not os.path.exists(PORT := os.environ["TMPDIR"] + "/port"):
    server = socket.create_server(("127.0.0.1", 0))
    open(PORT, "w").write(str(server.getsockname()[1]))
    if os.fork():
        sys.exit()
    while client := server.accept()[0]:
        open(client.recv(99), "w").close()
        client.close()
client = socket.create_connection(("127.0.0.1", int(open(PORT).read())))
client.send(sys.argv[1].encode())
client.recv(1)
"""


async def test_a_build_tools_daemon_works_for_its_later_runs_and_is_no_server_to_open(any_box, folder):
    put(folder, {"tool.py": BUILD_TOOL})
    agent = await any_box()
    await agent.run("python -S tool.py")
    assert "created 1 file: built" in (await agent.run("python -S tool.py built")).content
    assert [job.addresses for job in agent.session.jobs.all.values()] == [()]
    assert (await agent.undo("t2")).complete
    assert not (folder / "built").exists()


UDP = """
import ctypes, os, socket, sys
port, own_call = map(int, sys.argv[1:])
made = socket.socket(type=socket.SOCK_DGRAM)
made.bind(("", 0))
print("bound", os.get_inheritable(made.fileno()))
number = {"x86_64": 41, "aarch64": 198}[os.uname().machine]
marked = ctypes.CDLL(None).syscall(*map(ctypes.c_long, (number, socket.AF_INET, socket.SOCK_DGRAM, 0, own_call)))
for each in [made] if marked < 0 else [made, socket.socket(fileno=marked)]:
    try:
        each.sendto(b"x", ("127.0.0.1", port))
    except OSError:
        pass
"""


@pytest.mark.skipif(not will_see(is_harmless=True), reason="it takes the supervisor's listener")
async def test_a_udp_socket_can_be_bound_in_every_sandbox_and_reaches_nothing(any_box, folder):
    put(folder, {"udp.py": UDP})
    agent = await any_box()
    with socket.socket(type=socket.SOCK_DGRAM) as ours:
        ours.bind(("127.0.0.1", 0))
        result = await agent.run(f"python udp.py {ours.getsockname()[1]} {OWN_CALL}")
        assert result.ok and result.content.startswith("bound False"), result.content
        assert select.select([ours], [], [], 0.1)[0] == []


@pytest.mark.skipif(sys.platform != "linux", reason="its store lies elsewhere")
async def test_pnpm_is_kept_to_its_usual_store_unless_another_is_chosen(box, folder):
    agent = await box()
    line = 'touch "${pnpm_config_store_dir:-none}/made" # pnpm install'
    assert (await agent.run(line)).ok
    assert (Path.home() / ".local/share/pnpm/store/made").exists()
    put(folder, {".npmrc": "store-dir=.store\n"})
    assert "none/made" in (await agent.run(line)).content
