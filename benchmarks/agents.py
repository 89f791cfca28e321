"""Running each agent in tmux, with a scratch home, against the model on loopback."""

import bisect
import io
import json
import os
import shlex
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.files import put

OTHER = os.environ.get("OTHER_CHECKOUT")
"""The folder of another checkout, which is measured as "other", with the same Python and dependencies."""
BARE = """
from textual.app import App
from textual.widgets import TextArea
class Bare(App):
    def compose(self):
        yield TextArea(placeholder="Ask anything")
Bare().run()
"""


def _set_up(name, home, folder, url):
    """The command, and text that shows once the agent takes typing."""
    if name in ("ours", "other"):
        put(home, {"settings.toml": "context_window = 10_000_000"})
        program = Path(sys.executable).with_name("agent-tui")
        checkout = Path(OTHER).resolve() if name == "other" else Path(__file__).parents[1]
        start = shlex.join(["env", f"PYTHONPATH={checkout}", f"AGENT_TUI_HOME={home}", str(program)])
        return f"{start} --model compatible/mock --base-url {url}", "anything"
    if name == "bare":
        return shlex.join([sys.executable, "-c", BARE]), "anything"
    if name == "pi":
        model = {"id": "mock", "contextWindow": 200_000, "maxTokens": 32_000}
        provider = {"baseUrl": url, "api": "openai-completions", "apiKey": "mock", "models": [model]}
        put(home, {".pi/agent/models.json": json.dumps({"providers": {"mock": provider}})})
        return "env PI_OFFLINE=1 PI_TELEMETRY=0 PI_SKIP_VERSION_CHECK=1 pi --provider mock --model mock", "mock"
    if name == "vibe":
        off = "".join(
            f"enable_{each} = false\n" for each in ("telemetry", "update_checks", "auto_update", "connectors")
        )
        provider = f'api_base = "{url}"\napi_key_env_var = "MOCK_KEY"\napi_style = "openai"\nbackend = "generic"'
        tables = (
            f'[[providers]]\nname = "mock"\n{provider}\n[[models]]\nname = "mock"\nprovider = "mock"\nalias = "mock"'
        )
        put(home, {".vibe/config.toml": f'active_model = "mock"\n{off}{tables}\n'})
        return "env MISTRAL_API_KEY=mock vibe --trust", ">"
    provider = f'name = "mock"\nbase_url = "{url}"\nwire_api = "responses"\nenv_key = "MOCK_KEY"'
    settings = 'model = "mock"\nmodel_provider = "mock"\ncheck_for_update_on_startup = false\nweb_search = "disabled"'
    quiet = "[analytics]\nenabled = false\n[features]\ndaemon_updates = false\nplugins = false\napps = false"
    trusted = f'[projects."{folder}"]\ntrust_level = "trusted"'
    put(home, {".codex/config.toml": f"{settings}\n{quiet}\n[model_providers.mock]\n{provider}\n{trusted}\n"})
    return "codex", "›"


class Pane:
    """tmux's control mode tells of each write to the terminal as it happens, so nothing is timed by polling."""

    def __init__(self, home, folder, command, ready):
        self.home, self.folder, self.command, self.ready = home, folder, command, ready
        self._tmux = ["tmux", "-u", "-f", os.devnull, "-S", str(home / "tmux")]
        environment = {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8", "COLORTERM": "truecolor"}
        environment |= {"MOCK_KEY": "mock", "DO_NOT_TRACK": "1", "SHELL": "/bin/sh"}
        start = [*self._tmux, "-C", "new-session", "-x", "120", "-y", "40", "-c", str(folder), "cat"]
        self._control = subprocess.Popen(
            start, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        self.writes = []
        threading.Thread(target=self._listen, daemon=True).start()
        self.tell("refresh-client -C 120x40")
        time.sleep(0.3)
        self._server = int(self.ask("display", "-p", "#{pid}"))

    def _listen(self):
        for line in io.BufferedReader(self._control.stdout):
            if line.startswith(b"%output"):
                self.writes.append((time.monotonic(), line))

    def tell(self, command):
        self._control.stdin.write(command.encode() + b"\n")
        return time.monotonic()

    def ask(self, *arguments):
        return subprocess.check_output([*self._tmux, *arguments], text=True)

    def seen(self, text, since, patience=30):
        """When that text was first written after a moment."""
        at = bisect.bisect(self.writes, (since,))
        while time.monotonic() < since + patience:
            for at in range(at, len(self.writes)):  # noqa: B020
                if text.encode() in self.writes[at][1]:
                    return self.writes[at][0]
            time.sleep(0.02)
        raise TimeoutError(f"{text!r} did not appear on:\n{self.ask('capture-pane', '-p')}")

    def launch(self, more=""):
        """Seconds until a key, pressed as soon as the agent shows its prompt, is echoed."""
        (self.home / "start").write_text(f"exec {self.command} {more}")
        self.started = self.tell(f"respawn-pane -k 'sh {self.home}/start'")
        shown = self.seen(self.ready, self.started)
        pressed = self.tell("send-keys -l Ж")
        seconds = shown - self.started + self.seen("Ж", pressed) - pressed
        self.tell("send-keys BSpace")
        return seconds

    def _processes(self):
        """All that have the scratch home, so that a daemon counts too, with their descendants, but for tmux."""
        stats, ours = {}, set()
        for path in sorted(Path("/proc").glob("[0-9]*"), key=lambda path: int(path.name)):
            with suppress(OSError):
                name, _, stat = (path / "stat").read_text().rpartition(")")
                stats[pid := int(path.name)] = stat.split()
                at_home = f"HOME={self.home}\0".encode() in (path / "environ").read_bytes()
                if (at_home or int(stats[pid][1]) in ours) and "tmux" not in name:
                    ours.add(pid)
        return [(pid, stats[pid]) for pid in ours]

    def cpu(self):
        return sum(sum(map(int, stat[11:15])) for _, stat in self._processes()) / os.sysconf("SC_CLK_TCK")

    def megabytes(self):
        return sum(int(stat[21]) for _, stat in self._processes()) * os.sysconf("SC_PAGESIZE") / 1e6

    def close(self):
        for pid in (*(pid for pid, _ in self._processes()), self._server):
            with suppress(ProcessLookupError):
                os.kill(pid, 9)
        self._control.kill()
        self._control.wait()


@contextmanager
def agent(name, url):
    with TemporaryDirectory(ignore_cleanup_errors=True, dir=Path.home()) as scratch:  # Codex refuses a temp folder
        home, folder = Path(scratch, "home"), Path(scratch, "project")
        put(Path(scratch), {"home/.keep": "", "project/a.txt": "a"})
        pane = Pane(home, folder, *_set_up(name, home, folder, url))
        try:
            yield pane
        finally:
            pane.close()
