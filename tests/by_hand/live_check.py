"""A real model makes a tool call; its card is approved; its effect is checked. Arguments go to the app."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.command import PROGRAM, wait_until
from tests.support.files import put
from tests.support.terminal import Terminal

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
PATIENCE = 600
# The model's own chat template has no tools. This one lists them in the tags that it was trained on.
MODELFILE = '''FROM {folder}
PARAMETER temperature 0
PARAMETER num_predict 120
PARAMETER stop <|im_end|>
TEMPLATE """<|im_start|>system
{{ .System }}{{ if .Tools }}

You have access to the following tools:
<tools>[{{ range $i, $t := .Tools }}{{ if $i }}, {{ end }}{{ $t.Function }}{{ end }}]</tools>

To call one, answer with nothing but this:
<tool_call>{"name": "tool name", "arguments": {"argument": "value"}}</tool_call>{{ end }}<|im_end|>
{{ range .Messages }}{{ if eq .Role "assistant" }}<|im_start|>assistant
{{ .Content }}{{ if .ToolCalls }}<tool_call>{{ range .ToolCalls -}}
{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}{{ end }}</tool_call>{{ end }}<|im_end|>
{{ else if ne .Role "system" }}<|im_start|>user
{{ .Content }}<|im_end|>
{{ end }}{{ end }}<|im_start|>assistant
"""
'''
# So small a model only copes with a few tools.
SETTINGS = 'deny = ["grep", "list_files", "edit_file", "move", "job", "retrieve"]\nmax_steps = 2\n'


@contextmanager
def small_model(scratch):
    from huggingface_hub import snapshot_download

    if not shutil.which("ollama"):
        sys.exit("Install Ollama, or name a server that is running with --model and --base-url.")
    snapshot_download(MODEL, local_dir=scratch / "weights", allow_patterns=["*.json", "*.safetensors", "*.txt"])
    put(scratch, {"Modelfile": MODELFILE.replace("{folder}", "./weights")})
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    environment = {**os.environ, "HOME": str(scratch), "OLLAMA_HOST": address, "OLLAMA_NO_CLOUD": "1"}
    quiet = {"env": environment, "cwd": scratch, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["ollama", "serve"], **quiet) as server:
        try:
            wait_until(lambda: subprocess.run(["ollama", "list"], **quiet).returncode == 0)
            subprocess.run(["ollama", "create", "smol", "-q", "q8_0", "-f", "Modelfile"], check=True, **quiet)
            yield ["--model", "ollama/smol", "--base-url", f"http://{address}"]
        finally:
            server.terminate()


def main(options):
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory()))
        options = options or stack.enter_context(small_model(scratch))
        folder, started = scratch / "project", time.monotonic()
        put(scratch, {"project/old.log": "stale\n", "home/settings.toml": SETTINGS})
        app = stack.enter_context(Terminal([*PROGRAM, *options], folder, AGENT_TUI_HOME=str(scratch / "home")))
        app.wait_for("Ask anything")
        app.type('Call shell with command "rm old.log".\r')
        app.wait_until(lambda: "y approve" in app.text or " s · " in app.text.replace(" s · esc", ""), PATIENCE)
        app.read(0.3)
        print(app.text)
        # Only the very command that was asked for is approved.
        if "$ rm old.log  " not in app.text or not (folder / "old.log").exists():
            sys.exit("FAILED: the model did not make the call.")
        app.answer("y")
        app.wait_for("Ran rm old.log")
        if (folder / "old.log").exists():
            sys.exit("FAILED: the approved command had no effect.")
        app.wait_until(lambda: "Working" not in app.text, PATIENCE)
        app.read(0.3)
        print(app.text)
        print(f"PASSED in {time.monotonic() - started:.0f} s: a call, its card and its effect.")


if __name__ == "__main__":
    main(sys.argv[1:])
