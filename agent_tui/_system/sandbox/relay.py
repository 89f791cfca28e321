"""Accepting connections, and passing bytes between two sockets."""

import asyncio
import fcntl
import os
import socket
import sys
import threading
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from agent_tui._system.addresses import Address
from agent_tui._system.sandbox.backend import MakeSocket
from agent_tui._system.threads import finish, stop_all

MOST_CONNECTIONS = 200
"""At one port. Further ones wait their turn."""
_BACKLOG = 4096  # installers open hundreds at once
_CHUNK_BYTES = 1 << 17
_PIPE_BYTES = 1 << 20
_CONNECT_SECONDS = 10
_RETRY_SECONDS = 0.1


def _socket_for(address: Address, make_socket: MakeSocket) -> socket.socket:
    made = make_socket(socket.AF_INET if address.version == 4 else socket.AF_INET6, socket.SOCK_STREAM, 0)
    made.setblocking(False)
    return made


def listen(address: Address, port: int, make_socket: MakeSocket = socket.socket) -> socket.socket:
    """Return a socket that listens at a port, or at any free one for 0."""
    listener = _socket_for(address, make_socket)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((str(address), port))
        listener.listen(_BACKLOG)
    except OSError:
        listener.close()
        raise
    return listener


async def dial(addresses: Sequence[Address], port: int, make_socket: MakeSocket = socket.socket) -> socket.socket:
    """Connect to the first of these addresses that answers. Raises `OSError` if none does."""
    first, *others = addresses
    try:
        return await _dial_one(first, port, make_socket)
    except OSError:
        if not others:
            raise
    return await dial(others, port, make_socket)


async def _dial_one(address: Address, port: int, make_socket: MakeSocket) -> socket.socket:
    far = _socket_for(address, make_socket)
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            await asyncio.get_running_loop().sock_connect(far, (str(address), port))
    except BaseException:
        far.close()
        raise
    return far


class Server:
    """Hands each connection at a listener to `serve`, and closes it afterwards."""

    def __init__(self, listener: socket.socket, serve: Callable[[socket.socket], Awaitable[None]]) -> None:
        self.port: int = listener.getsockname()[1]
        self._listener = listener
        self._serve = serve
        self._tasks: set[asyncio.Task[None]] = set()
        self._loop = asyncio.get_running_loop()
        self._resume()

    def _resume(self) -> None:
        if self._listener.fileno() >= 0:
            self._loop.add_reader(self._listener, self._accept)

    def _accept(self) -> None:
        client = None
        if len(self._tasks) < MOST_CONNECTIONS:
            with suppress(OSError):  # such as running out of descriptors
                client, _ = self._listener.accept()
        if client is None:
            self._loop.remove_reader(self._listener)
            self._loop.call_later(_RETRY_SECONDS, self._resume)
            return
        client.setblocking(False)
        task = self._loop.create_task(self._serve_quietly(client))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: client.close())

    async def _serve_quietly(self, client: socket.socket) -> None:
        with suppress(OSError):
            await self._serve(client)

    def stop_listening(self) -> None:
        if self._listener.fileno() >= 0:
            self._loop.remove_reader(self._listener)
            self._listener.close()

    async def close(self) -> None:
        self.stop_listening()
        await stop_all(self._tasks)


async def pump(near: socket.socket, far: socket.socket, most_sent: int | None = None) -> None:
    """Pass bytes both ways until both sides have finished. No more than `most_sent` go from `near` to `far`.

    Each way has a thread, so that a download neither waits for the screen nor slows it.
    """
    loop = asyncio.get_running_loop()
    for each in (near, far):
        each.setblocking(True)
        each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def start(source: socket.socket, target: socket.socket, most: int | None) -> asyncio.Future[None]:
        ended: asyncio.Future[None] = loop.create_future()

        def run() -> None:
            _copy(source, target, most)
            loop.call_soon_threadsafe(ended.set_result, None)

        threading.Thread(target=run, daemon=True).start()
        return ended

    ways = [start(near, far, most_sent), start(far, near, None)]
    try:
        await asyncio.wait(ways)
    finally:
        _break_off(near, far)
        await finish(asyncio.wait(ways))


def _copy(source: socket.socket, target: socket.socket, most: int | None) -> None:
    buffer = memoryview(bytearray(_CHUNK_BYTES))
    try:
        while most != 0:
            size = source.recv_into(buffer[:most])
            if not size:
                target.shutdown(socket.SHUT_WR)
                return
            target.sendall(buffer[:size])
            if most is not None:
                most -= size
            elif size == _CHUNK_BYTES and sys.platform == "linux":
                _splice(source, target)
    except OSError:
        _break_off(source, target)


def _splice(source: socket.socket, target: socket.socket) -> None:
    """Move the rest of a fast transfer within the kernel. That takes a pipe, which a slow one is not worth."""
    reader, writer = os.pipe()
    try:
        with suppress(PermissionError):  # the user's pipes have used up their allowance
            fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        while size := os.splice(source.fileno(), writer, _PIPE_BYTES):
            while size:
                size -= os.splice(reader, target.fileno(), size)
    finally:
        os.close(reader)
        os.close(writer)


def _break_off(*sockets: socket.socket) -> None:
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
