"""A model on this machine: starting Ollama or llama-server, and downloading for it."""

import asyncio
import os
import re
import shutil
import socket
from collections.abc import Callable
from contextlib import aclosing, suppress
from dataclasses import replace
from pathlib import Path

import httpx

from agent_tui._config.home import Home, private_folder
from agent_tui._protocol.errors import NoModelError, ProviderError, describe
from agent_tui._protocol.text import byte_size, sanitise
from agent_tui._providers.endpoints import KEY_VARIABLES, Endpoint
from agent_tui._providers.http import Connection, certificates
from agent_tui._providers.ollama import DEFAULT_WINDOW
from agent_tui._system.process import Collected, Process, command_environment
from agent_tui._system.threads import finish

PROGRAMS = {"ollama": "ollama", "llamacpp": "llama-server"}
RECOMMENDED = {"ollama": "qwen3:8b", "llamacpp": "Qwen/Qwen3-8B-GGUF/Qwen3-8B-Q4_K_M.gguf"}
Progress = Callable[[int, int], None]
_START_SECONDS = 300


def installed() -> list[str]:
    """The providers whose server program is on the PATH."""
    return [provider for provider, program in PROGRAMS.items() if shutil.which(program)]


def model_file(home: Home, model: str) -> Path:
    """Where llama-server's model is. It is named by a file's path, or as OWNER/REPOSITORY/FILE on Hugging Face."""
    if model.startswith(("/", "~")):
        return Path(model).expanduser()
    if not re.fullmatch(r"(\w[\w.-]*/){2,}\w[\w.-]*\.gguf", model):
        raise NoModelError(f"{model!r} is neither the path of a .gguf file nor OWNER/REPOSITORY/FILE.gguf.")
    return home.data / "models" / model


class Server:
    """An Ollama or llama-server that we start, and that ends with the agent.

    It has a port of its own, so that it never meets one that the user runs.
    """

    def __init__(self, endpoint: Endpoint, home: Home) -> None:
        name = PROGRAMS[endpoint.provider]
        program = shutil.which(name)
        if program is None:
            raise NoModelError(f"{name} is not installed, or not on the PATH.")
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.endpoint = replace(endpoint, url=f"http://127.0.0.1:{port}/v1")
        command = [program, "serve"]
        if endpoint.provider == "llamacpp":
            file = model_file(home, endpoint.model)
            if not file.is_file():
                raise NoModelError(f"{file} is not there. Download it from the set-up screen.")
            command = [program, "-m", str(file), "--host", "127.0.0.1", "--port", str(port), "--jinja", "-np", "1"]
            command += ["-c", str(endpoint.window or DEFAULT_WINDOW)]
        self._log = Collected(most=4000)
        environment = command_environment(KEY_VARIABLES, ()) | {"OLLAMA_HOST": f"127.0.0.1:{port}"}
        self._process = Process(command, Path("/"), environment, self._log)

    async def ready(self) -> None:
        """Wait until the server answers. If it never does, stop it and raise."""
        connection = Connection(self.endpoint)
        probe = "//api/tags" if self.endpoint.provider == "ollama" else "//health"
        try:
            for _ in range(_START_SECONDS * 10):
                with suppress(ProviderError):
                    await connection.get(probe, 5)
                    return
                await self._process.wait(0.1)
                if self._process.exited.done():
                    break
            said = " ".join(sanitise(self._log.tail.decode(errors="replace")).split())[-300:]
            raise NoModelError(f"{PROGRAMS[self.endpoint.provider]} did not start. Its last words: {said}")
        except BaseException:
            await self.stop()
            raise
        finally:
            await connection.close()

    async def stop(self) -> None:
        await finish(self._process.stop())


async def pull(endpoint: Endpoint, progress: Progress) -> None:
    """Have a running Ollama download a model, unless it has it."""
    connection = Connection(endpoint)
    layers: dict[str, tuple[int, int]] = {}
    status = ""
    try:
        with suppress(ProviderError):
            await connection.get("//api/show", 30, {"model": endpoint.model})
            return
        async with aclosing(connection.events("//api/pull", {"model": endpoint.model})) as batches:
            async for batch in batches:
                for event in batch:
                    status = event.get("status", "")
                    if event.get("total"):
                        layers[event.get("digest", "")] = event.get("completed", 0), event["total"]
                        progress(sum(done for done, _ in layers.values()), sum(size for _, size in layers.values()))
    finally:
        await connection.close()
    if status != "success":
        raise NoModelError("The download broke off. Try again; it goes on where it stopped.")


async def download(home: Home, model: str, progress: Progress) -> None:
    """Fetch a file for llama-server, unless it is there. A download that broke off is taken up again."""
    file = model_file(home, model)
    if file.exists() or not file.is_relative_to(home.data):
        return
    owner, repository, name = model.split("/", 2)
    hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
    url = f"{hub}/{owner}/{repository}/resolve/main/{name}"
    partial = private_folder(file.parent) / f"{file.name}.part"
    done = partial.stat().st_size if partial.exists() else 0
    headers = {"accept-encoding": "identity"} | ({"range": f"bytes={done}-"} if done else {})
    try:
        async with (
            httpx.AsyncClient(follow_redirects=True, timeout=60, verify=certificates()) as client,
            client.stream("GET", url, headers=headers) as response,
        ):
            if not response.is_success:
                if response.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
                    partial.unlink()
                raise NoModelError(f"{url} answered HTTP {response.status_code}. Check the model's name.")
            if response.status_code != httpx.codes.PARTIAL_CONTENT:  # the server starts from the beginning
                done = 0
            total = done + int(response.headers.get("content-length", 0))
            free = shutil.disk_usage(file.parent).free
            if total - done > free:
                raise NoModelError(f"The model needs {byte_size(total - done)}, and {byte_size(free)} is free.")
            with partial.open("ab" if done else "wb") as out:
                async for chunk in response.aiter_bytes(1 << 20):
                    done += await asyncio.to_thread(out.write, chunk)
                    progress(done, max(total, done))
        partial.replace(file)
    except (httpx.HTTPError, OSError) as error:
        raise NoModelError(
            f"The download broke off ({describe(error)}). Try again; it goes on where it stopped."
        ) from error
