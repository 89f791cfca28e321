"""One run of the Claude CLI, and the MCP server through which it gets our tools.

The server runs nothing. It holds a call until the engine, which saw it in the model's reply, comes back with its
result. Its messages travel on the CLI's own input and output, so there is no port for anybody else to call.
"""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from agent_tui import __version__
from agent_tui._protocol.errors import ProviderError
from agent_tui._protocol.messages import Image, Request
from agent_tui._providers.anthropic import claude_effort, user_blocks
from agent_tui._providers.endpoints import KEY_VARIABLES, Endpoint
from agent_tui._providers.piped import ModelProgram

PREFIX = "mcp__agent__"
_FLAGS = (
    "--print",
    "--verbose",
    *("--input-format", "stream-json"),
    *("--output-format", "stream-json"),
    "--include-partial-messages",
    "--no-session-persistence",
    "--disable-slash-commands",
    *("--setting-sources", ""),
    *("--tools", ""),
    "--strict-mcp-config",
    *("--permission-mode", "dontAsk"),
    *("--allowedTools", "mcp__agent"),
)
_SERVERS = json.dumps({"mcpServers": {"agent": {"type": "sdk", "name": "agent"}}})
_OFF = (
    # With these two it would read any @path in a message, without asking policy.
    "ATTACHMENTS",
    "FILE_MENTIONS",
    "CLAUDE_MDS",
    "AUTO_MEMORY",
    "ENVIRONMENT_INFO",
    "NONESSENTIAL_TRAFFIC",
    "NONSTREAMING_FALLBACK",
    "BACKGROUND_TASKS",
)
_VARIABLES = {
    **{f"CLAUDE_CODE_DISABLE_{name}": "1" for name in _OFF},
    "DISABLE_AUTO_COMPACT": "1",
    "ENABLE_TOOL_SEARCH": "false",
    "CLAUDE_CODE_MAX_RETRIES": "1",
    "MCP_TOOL_TIMEOUT": "2000000000",  # a card may wait for days
    "MAX_MCP_OUTPUT_TOKENS": "1000000",
}


class Bridge:
    """Starts the Claude CLI and exchanges messages with it. `request` is the last that it was asked."""

    def __init__(self, endpoint: Endpoint, request: Request) -> None:
        self.request = request
        self.program = ModelProgram(endpoint)
        self._endpoint = endpoint
        self._held: dict[str, dict[str, Any]] = {}
        self._results: dict[str, dict[str, Any]] = {}

    async def start(self) -> None:
        """Start the CLI without the providers' keys: with one, it would bill that in place of the subscription."""
        endpoint = self._endpoint
        system = self.program.folder / "system.txt"
        system.write_text(self.request.system, errors="replace", encoding="utf-8")
        arguments = [*_FLAGS, "--system-prompt-file", str(system)]
        if self.request.tools:
            arguments += ["--mcp-config", _SERVERS]
        if endpoint.model != "default":
            arguments.append(f"--model={endpoint.model}")
        if effort := endpoint.effort:
            arguments += ["--effort", claude_effort(effort)]
        environment = {name: value for name, value in os.environ.items() if name not in KEY_VARIABLES} | _VARIABLES
        if most := endpoint.most_output(self.request):
            environment["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(most)
        await self.program.start(arguments, environment)

    def say(self, text: str, images: Sequence[Image]) -> None:
        """Send a user message."""
        if text.lstrip().startswith("/"):  # the CLI would take it for a command of its own
            text = f"The user says: {text}"
        self._send({"type": "user", "message": {"role": "user", "content": user_blocks(text, images)}})

    def settle(self, call: str, ok: bool, text: str, images: Sequence[Image]) -> None:
        """Supply the result of a call."""
        pictures = [{"type": "image", "mimeType": each.media_type, "data": each.data} for each in images]
        self._results[call] = {"content": [{"type": "text", "text": text}, *pictures], "isError": not ok}
        self._release(call)

    async def event(self) -> dict[str, Any]:
        """Read the CLI's next event, answering its requests to the MCP server on the way."""
        while line := await self.program.read(line=True):
            event = None
            with suppress(ValueError, RecursionError):  # a wrapper script may print lines of its own
                event = json.loads(line)
            if not isinstance(event, dict):
                continue
            if event.get("type") == "control_request":
                self._serve(event)
                continue
            if event.get("subtype") == "init":
                self._refuse_own_tools(event["tools"])
            return event
        raise await self.program.failure("ended before its reply was complete")

    def _refuse_own_tools(self, tools: list[str]) -> None:
        if own := [name for name in tools if not name.startswith(PREFIX)]:
            raise ProviderError(
                f"{self._endpoint} kept tools of its own ({', '.join(own[:5])}), which would not ask you and could "
                "not be undone, so it was stopped. Check its command in the settings.",
                "rejected",
            )

    def _serve(self, event: dict[str, Any]) -> None:
        if event["request"]["subtype"] != "mcp_message":
            refusal = {"subtype": "error", "request_id": event["request_id"], "error": "Not supported."}
            self._send({"type": "control_response", "response": refusal})
            return
        message = event["request"]["message"]
        match message.get("method"):
            case "initialize":
                about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "agent-tui", "version": __version__}}
                self._respond(event, result={"protocolVersion": message["params"]["protocolVersion"], **about})
            case "tools/list":
                tools = [
                    {"name": tool.name, "description": tool.description, "inputSchema": tool.schema}
                    for tool in self.request.tools
                ]
                self._respond(event, result={"tools": tools})
            case "tools/call":
                call = message["params"]["_meta"]["claudecode/toolUseId"]
                self._held[call] = event
                self._release(call)
            case method if method == "ping" or "id" not in message:
                self._respond(event, result={})
            case _:
                self._respond(event, error={"code": -32601, "message": "Method not found"})

    def _release(self, call: str) -> None:
        """Answer a call once the CLI has asked for it and its result is in. Either may come first."""
        if call in self._held and call in self._results:
            self._respond(self._held.pop(call), result=self._results.pop(call))

    def _respond(self, event: dict[str, Any], **outcome: Any) -> None:
        answer = {"mcp_response": {"jsonrpc": "2.0", "id": event["request"]["message"].get("id", 0), **outcome}}
        response = {"subtype": "success", "request_id": event["request_id"], "response": answer}
        self._send({"type": "control_response", "response": response})

    def _send(self, message: dict[str, Any]) -> None:
        self.program.write(json.dumps(message).encode() + b"\n")
