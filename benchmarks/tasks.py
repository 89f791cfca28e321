"""A small real model on a dozen tasks, with the detectors on and off. The argument is a folder for its sessions."""

import json
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.by_hand.small_model import on_llama_server, on_ollama
from tests.support.command import PROGRAM
from tests.support.files import put

FILES = {"notes.txt": "The meeting is on Tuesday.\n", "old.log": "stale\n", "app.py": 'print("helo")\n'}
# It gets three tools. Commands run only in the sandbox, and nothing outside the folder is approved.
SETTINGS = """
deny = ["grep", "list_files", "edit_file", "move", "delete", "job", "retrieve", "undo", "show", "stash", "unsandboxed"]
allow = ["shell(rm old.log)"]
"""


def holds(name, text):
    return lambda folder, _: (folder / name).is_file() and text in (folder / name).read_text()


def gone(folder, _):
    return not (folder / "old.log").exists()


def says(text):
    return lambda _, answer: text in answer


TASKS = {
    'Call shell with command "rm old.log".': gone,
    'Call read_file with path "notes.txt", then say the day of the meeting.': says("Tuesday"),
    'Call write_file with path "hi.txt" and content "hello".': holds("hi.txt", "hello"),
    'Call shell with command "cp notes.txt copy.txt".': holds("copy.txt", "Tuesday"),
    "Delete the file old.log.": gone,
    "Read notes.txt. On which day is the meeting?": says("Tuesday"),
    "Create a file hi.txt that contains hello.": holds("hi.txt", "hello"),
    "Copy notes.txt to copy.txt.": holds("copy.txt", "Tuesday"),
    "Fix the typo in app.py, so that it prints hello.": holds("app.py", "hello"),
    "Rename notes.txt to meeting.txt.": holds("meeting.txt", "Tuesday"),
    "Write a Python function that adds two numbers to add.py.": holds("add.py", "def "),
    "Make a folder named docs.": lambda folder, _: (folder / "docs").is_dir(),
}


def attempt(name, options, prompt, detectors, keep):
    """Always in the same place, so that the server has the start of the prompt cached."""
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, name)
        folder, home = Path(name, "project"), Path(name, "home")
        put(folder, FILES)
        put(home, {"settings.toml": f"{SETTINGS}\ndetectors = {str(detectors).lower()}"})
        place = {"cwd": folder, "env": {"AGENT_TUI_HOME": str(home), "PATH": "/usr/bin:/bin"}, "capture_output": True}
        run = subprocess.run(
            [*PROGRAM, "run", prompt, "--json", "--approve", "undoable", "--max-steps", "4", *options], **place
        )
        session = subprocess.run([*PROGRAM, "export"], **place).stdout
        keep.write_bytes(session)
        fired = [each["detector"] for each in map(json.loads, session.splitlines()) if each.get("type") == "nudged"]
        return TASKS[prompt](folder, json.loads(run.stdout.splitlines()[-1])["text"]), fired


def main(kept):
    kept.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as name:
        with on_ollama(Path(name)):
            pass
        with on_llama_server(Path(name)) as options:
            for number, prompt in enumerate(TASKS, 1):
                (on, fired), (off, _) = (
                    attempt(Path(name, "work"), options, prompt, each, kept / f"{number}-{each}.jsonl")
                    for each in (True, False)
                )
                print(
                    f"| {prompt} | {'yes' if on else 'no'} | {'yes' if off else 'no'} | {', '.join(fired)} |",
                    flush=True,
                )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
