import asyncio
import socket

from agent_tui._frontends.serve.channel import Channel


async def piped(reading=True):
    """A server's channel, and the streams of its peer."""
    (source, writing_end), (sink, reading_end) = socket.socketpair(), socket.socketpair()
    channel = Channel(source.detach(), sink.detach())
    reader, channel.kept_open = await asyncio.open_connection(sock=reading_end, limit=1 << 26)
    if not reading:
        reading_end.shutdown(socket.SHUT_RD)
    return channel, reader, (await asyncio.open_connection(sock=writing_end))[1]
