"""Runs a line in the sandbox or in a trial, as another user if need be. Takes and prints JSON."""

import asyncio
import ctypes
import json
import os
import subprocess
import sys
from concurrent.futures import thread  # noqa: F401
from dataclasses import replace
from pathlib import Path

import msgspec

from agent_tui._config.settings import Settings
from agent_tui._policy.shell import parse_line
from agent_tui._system.document import Document
from agent_tui._system.folder import Folder
from agent_tui._system.sandbox import helpers
from agent_tui._system.sandbox.preview import Previewer
from agent_tui._system.sandbox.sandbox import Sandbox


def main(folder, line, how, user, python, packages, lacking):
    parsed = parse_line(line, Path(folder))
    if user != os.geteuid():
        Document.decode(b"text")  # which loads more
        os.setgroups([])
        os.setgid(user)
        os.setuid(user)
        ctypes.CDLL(None).prctl(4, 1, 0, 0, 0)  # as after a login, it may inspect itself
        helpers.PYTHON = sys.executable = python
        helpers.PACKAGES = packages
    sandbox = Sandbox(Folder(Path(folder)), Settings(sandbox="auto" if how == "trial" else how))
    sandbox.can = replace(sandbox.can, **lacking)
    command = ["/bin/bash", "-c", line]
    if not (sandbox.can.namespaces if how == "trial" else sandbox.kind):
        return sandbox.flaws if sandbox.can.namespaces and sandbox.flaws else None
    if how == "trial":
        previewer = Previewer(sandbox, parsed, lambda text, _: text)
        return msgspec.to_builtins(asyncio.run(previewer.preview(command, os.environ, True)))
    launch, variables = sandbox.wrap(command, os.environ, strict=True)
    done = subprocess.run(launch.standalone(), cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    sandbox.close()
    return {"output": done.stdout + done.stderr, "landlock": sandbox.can.landlock}


if __name__ == "__main__":
    print(json.dumps(main(**json.loads(sys.argv[1]))))
