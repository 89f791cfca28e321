import json
import subprocess
import sys
import time

from tests.support.agent import PATIENCE

PROGRAM = [sys.executable, "-m", "agent_tui"]


def model(server, name="compatible/scripted"):
    return ["--model", name, "--base-url", server.url]


def command(folder, *arguments, input=b""):
    done = subprocess.run([*PROGRAM, *arguments], cwd=folder, input=input, capture_output=True, timeout=PATIENCE)
    done.out, done.err = done.stdout.decode(errors="replace"), done.stderr.decode()
    assert "Traceback" not in done.err, done.err
    return done


def start(folder, *arguments):
    return subprocess.Popen([*PROGRAM, *arguments], cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)


def events(output):
    return [json.loads(line) for line in output.split("\n") if line]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return value
