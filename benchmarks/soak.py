"""The real app's processes, open files and memory over 10,000 steps of mixed work, in turns of 100."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_tui._system.descendants import descendants
from agent_tui.testing import ModelServer, Reply
from tests.support.agent import call
from tests.support.files import put
from tests.support.terminal import Terminal

TURN = 100
SETTINGS = 'context_window = 16000\napprove = "all"\ndetectors = false\nmax_steps = 200\n'


def work(step):
    name = f"file{step // 10 % 50}.txt"
    return [
        call("write_file", path=name, content=f"{step}\n" * 50),
        call("read_file", path=name),
        call("shell", command=f"seq {step} {step + 300} > out.txt; cat out.txt"),
        call("grep", pattern=str(step)),
        call("edit_file", path="missing.txt", old_string="a", new_string=str(step)),
        call("list_files"),
        call("shell", command=f"sleep 0.0{step % 7} & touch stamp"),
        call("delegate", tasks=["Think."]) if step % 50 == 7 else call("read_file", path="out.txt"),
        call("undo"),
        call("shell", command="cat out.txt"),
    ][step % 10]


def measure(pid):
    resident = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
    files, threads = (len(os.listdir(f"/proc/{pid}/{kind}")) for kind in ("fd", "task"))
    return f"{len(descendants(pid))} child processes, {files} open files, {threads} threads, {resident:.1f} MB"


def main(steps, scratch):
    taken = 0

    def answer(request):
        nonlocal taken
        del server.requests[:], server.headers[:]
        if "tools" not in request or "child agent, and cannot" in request["messages"][0]["content"]:
            return Reply("The work so far went well.", usage=None)
        taken += 1
        reply = work(taken) if taken % TURN else Reply(f"That is all of {taken}.")
        return Reply(reply.text, calls=reply.calls, usage=None)

    put(scratch, {"home/settings.toml": SETTINGS, "project/README": ""})
    homes = {"HOME": str(scratch), "AGENT_TUI_HOME": str(scratch / "home")}
    with ModelServer(otherwise=answer) as server:
        command = [sys.executable, "-m", "agent_tui", "--model", "compatible/x", "--base-url", server.url]
        with Terminal(command, scratch / "project", (150, 30), **homes) as app:
            for done in range(TURN, steps + 1, TURN):
                app.read(1)
                app.type("Go on.\r")
                app.wait_for(f"That is all of {done}.", patience=600)
                app.raw = b""
                if done % (steps // 10) == 0:
                    app.read(2)
                    print(f"step {done}: {measure(app.process.pid)}", flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        main(int(sys.argv[1]) if sys.argv[1:] else 10_000, Path(name).resolve())
