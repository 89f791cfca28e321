"""Having a sandbox prove itself, in scratch space, before it is trusted."""

import select
import shutil
import socket
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_tui._system.folder import real
from agent_tui._system.sandbox.backend import Confinement, SandboxBackend

_SECONDS = 30
_SCRIPT = """
echo > inside/made
echo > outside/made
echo > inside/kept/made
read -r line < hidden/secret && echo > inside/read
[ "$1" ] && echo > "/dev/tcp/127.0.0.1/$1"
"""


def flaw(backend: SandboxBackend, *, network_open: bool) -> str | None:
    """Try the backend, and say what is wrong with it, if anything."""
    try:
        with TemporaryDirectory(prefix="agent-tui-") as name, socket.create_server(("127.0.0.1", 0)) as listener:
            scratch = real(name)
            errors = _try(backend, scratch, "" if network_open else str(listener.getsockname()[1]))
            connected, _, _ = select.select([listener], [], [], 0)
            faults = {
                f"a command could not write where it should ({errors})": not (scratch / "inside/made").exists(),
                "a command could write outside": (scratch / "outside/made").exists(),
                "a command could write a protected path": backend.guards and (scratch / "inside/kept/made").exists(),
                "a command could read a hidden file": (scratch / "inside/read").exists(),
                "a command could connect": bool(connected),
            }
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"it did not start ({error})"
    return next((fault for fault, found in faults.items() if found), None)


def _try(backend: SandboxBackend, scratch: Path, port: str) -> str:
    """Run the script, and return its first complaint."""
    for name in ("inside/kept", "outside", "hidden"):
        (scratch / name).mkdir(parents=True)
    (scratch / "hidden/secret").write_text("secret\n")
    confinement = Confinement(
        writable=[scratch / "inside"], read_only=[scratch / "inside/kept"], hidden=[scratch / "hidden"]
    )
    launch = backend.wrap([shutil.which("bash") or "/bin/bash", "-c", _SCRIPT, "probe", port], confinement)
    done = subprocess.run(
        launch.standalone(), cwd=scratch, env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
    )
    return done.stderr.decode(errors="replace").strip().partition("\n")[0]
