"""The browser's only way out: a SOCKS5 server on loopback, so that each of its connections passes the guard."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from ipaddress import ip_address

from agent_tui._features.web.guard import Streams

_GREETING, _GRANTED, _REFUSED = b"\5\0", b"\5\0\0\1" + bytes(6), b"\5\2\0\1" + bytes(6)


class Gateway:
    """`connect` gives None for a connection that is not made."""

    def __init__(self, connect: Callable[[str, int], Awaitable[Streams | None]]) -> None:
        self._connect = connect
        self._tasks: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> str:
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        return f"socks5://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._tasks.add(task := asyncio.create_task(self._serve(reader, writer)))
        task.add_done_callback(self._tasks.discard)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, ValueError):
            await reader.readexactly((await reader.readexactly(2))[1])
            writer.write(_GREETING)
            version, command, _, form = await reader.readexactly(4)
            name = await reader.readexactly({1: 4, 4: 16}.get(form) or (await reader.readexactly(1))[0])
            host = name.decode("ascii") if form == 3 else str(ip_address(name))
            port = int.from_bytes(await reader.readexactly(2))
            far = (
                await self._connect(host.lower().strip("[]").rstrip("."), port)
                if (version, command) == (5, 1)
                else None
            )
            writer.write(_GRANTED if far else _REFUSED)
            if far:
                with closing(far[1]):
                    await asyncio.gather(_pour(reader, far[1]), _pour(far[0], writer))


async def _pour(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
