"""A real, very small model on a real Ollama or llama-server, all in a scratch folder."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx

from tests.support.files import put

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
# The model's own chat template has no tools. These two list them in the tags that it was trained on,
# with two examples.
MODELFILE = '''FROM ./weights
PARAMETER temperature 0
PARAMETER num_predict 120
PARAMETER num_thread 1
PARAMETER stop <|im_end|>
TEMPLATE """<|im_start|>system
{{ .System }}{{ if .Tools }}

You are an expert in composing functions. You have access to the following tools:
<tools>[{{ range $i, $t := .Tools }}{{ if $i }}, {{ end }}{{ $t.Function }}{{ end }}]</tools>

The output MUST have this format, and no other text:
<tool_call>{"name": "func_name", "arguments": {"argument1": "value1"}}</tool_call><|im_end|>
<|im_start|>user
Call read_file with path "a.txt".<|im_end|>
<|im_start|>assistant
<tool_call>{"name": "read_file", "arguments": {"path": "a.txt"}}</tool_call><|im_end|>
<|im_start|>user
Call shell with command "ls src".<|im_end|>
<|im_start|>assistant
<tool_call>{"name": "shell", "arguments": {"command": "ls src"}}</tool_call>{{ end }}<|im_end|>
{{ range .Messages }}{{ if eq .Role "assistant" }}<|im_start|>assistant
{{ .Content }}{{ if .ToolCalls }}<tool_call>{{ range .ToolCalls -}}
{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}{{ end }}</tool_call>{{ end }}<|im_end|>
{{ else if ne .Role "system" }}<|im_start|>user
{{ .Content }}<|im_end|>
{{ end }}{{ end }}<|im_start|>assistant
"""
'''
JINJA = """{% for m in messages %}<|im_start|>{{ 'user' if m.role == 'tool' else m.role }}
{{ m.content or '' }}{% if loop.first and tools %}

You are an expert in composing functions. You have access to the following tools:
<tools>{{ tools | map(attribute='function') | list | tojson }}</tools>

The output MUST have this format, and no other text:
<tool_call>{"name": "func_name", "arguments": {"argument1": "value1"}}</tool_call><|im_end|>
<|im_start|>user
Call read_file with path "a.txt".<|im_end|>
<|im_start|>assistant
<tool_call>{"name": "read_file", "arguments": {"path": "a.txt"}}</tool_call><|im_end|>
<|im_start|>user
Call shell with command "ls src".<|im_end|>
<|im_start|>assistant
<tool_call>{"name": "shell", "arguments": {"command": "ls src"}}</tool_call>{% endif %}
{%- for call in m.tool_calls or [] -%}
<tool_call>{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}</tool_call>
{%- endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def running(command, health, scratch, environment=None):
    log = scratch / "server.log"
    with log.open("wb") as out, subprocess.Popen(command, env=environment, stdout=out, stderr=out) as server:
        try:
            deadline = time.monotonic() + 120
            while not answers(health):
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"FAILED: {command[0]} did not start:\n{log.read_text()[-2000:]}")
                time.sleep(0.2)
            yield
        finally:
            server.terminate()


def answers(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.HTTPError:
        return False


@contextmanager
def on_ollama(scratch):
    """Downloads and converts the model, and gives the app's options for it."""
    from huggingface_hub import snapshot_download

    if not shutil.which("ollama"):
        sys.exit("Install Ollama, or name a server that is running with --model and --base-url.")
    snapshot_download(MODEL, local_dir=scratch / "weights", allow_patterns=["*.json", "*.safetensors", "*.txt"])
    put(scratch, {"Modelfile": MODELFILE})
    url = f"http://127.0.0.1:{free_port()}"
    environment = {**os.environ, "HOME": str(scratch), "OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1"}
    environment["OLLAMA_MODELS"] = str(scratch / "models")
    with running(["ollama", "serve"], url, scratch, environment):
        create = ["ollama", "create", "smol", "-q", "q8_0", "-f", "Modelfile"]
        if (done := subprocess.run(create, env=environment, cwd=scratch, capture_output=True)).returncode:
            sys.exit(f"FAILED: Ollama could not convert the model:\n{done.stderr.decode()[-500:]}")
        shown = subprocess.check_output(["ollama", "show", "smol", "--modelfile"], env=environment, text=True)
        (scratch / "smol.gguf").symlink_to(shown.partition("\nFROM ")[2].partition("\n")[0])
        yield ["--model", "ollama/smol", "--base-url", url]


@contextmanager
def on_llama_server(scratch):
    """Serves the file that `on_ollama` converted."""
    put(scratch, {"template.jinja": JINJA})
    port = free_port()
    command = [
        "llama-server", "-m", scratch / "smol.gguf", "--alias", "smol", "--host", "127.0.0.1", "--port", str(port),
        "--offline", "--jinja", "--chat-template-file", scratch / "template.jinja",
        "-c", "8192", "-np", "1", "-t", "1", "-n", "120", "--temp", "0",
    ]  # fmt: skip
    with running(command, f"http://127.0.0.1:{port}/health", scratch):
        yield ["--model", "llamacpp/smol", "--base-url", f"http://127.0.0.1:{port}"]
