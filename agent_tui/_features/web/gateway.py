"""The browser's only way out: a SOCKS5 server on loopback, so that each of its connections passes the guard."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from ipaddress import ip_address

from agent_tui._features.web.guard import Streams
from agent_tui._system.threads import stop_all

# The numbers and replies of SOCKS5 (RFC 1928).
_VERSION = 5
_CONNECT = 1
_HOST_NAME = 3
_ADDRESS_BYTES = {1: 4, 4: 16}
"""The length of an address by its form, IPv4 or IPv6. A name comes with its own length."""
_NO_AUTHENTICATION = b"\5\0"
_GRANTED = b"\5\0\0\1" + bytes(6)
_REFUSED = b"\5\2\0\1" + bytes(6)
_CHUNK_BYTES = 1 << 16


class Gateway:
    """The SOCKS5 server. Entering it gives its address. `connect` makes each connection, or refuses it with None."""

    def __init__(self, connect: Callable[[str, int], Awaitable[Streams | None]]) -> None:
        self._connect = connect
        self._tasks: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> str:
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        return f"socks5://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        await stop_all(self._tasks)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._serve(reader, writer))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, ValueError):
            _, method_count = await reader.readexactly(2)
            await reader.readexactly(method_count)
            writer.write(_NO_AUTHENTICATION)
            version, command, _, form = await reader.readexactly(4)
            host, port = await _read_destination(reader, form)
            far = await self._connect(host, port) if version == _VERSION and command == _CONNECT else None
            writer.write(_GRANTED if far else _REFUSED)
            if far:
                far_reader, far_writer = far
                with closing(far_writer):
                    await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))


async def _read_destination(reader: asyncio.StreamReader, form: int) -> tuple[str, int]:
    length = _ADDRESS_BYTES.get(form)
    if length is None:
        [length] = await reader.readexactly(1)
    name = await reader.readexactly(length)
    host = name.decode("ascii") if form == _HOST_NAME else str(ip_address(name))
    port = int.from_bytes(await reader.readexactly(2))
    return host.lower().strip("[]").rstrip("."), port


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while data := await reader.read(_CHUNK_BYTES):
            writer.write(data)
            await writer.drain()
