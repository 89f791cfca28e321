"""For tests of the servers: a channel with its peer, and the published schema of `serve jsonl`."""

import asyncio
import base64
import json
import socket
from pathlib import Path

import jsonschema

from agent_tui._frontends.serve.channel import Channel

SCHEMA = json.loads((Path(__file__).parents[2] / "docs" / "jsonl.schema.json").read_text())
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n").decode()


def closed(schema):
    """The schema leaves events open for later fields. Today's must all be in it."""
    if isinstance(schema, list):
        return list(map(closed, schema))
    if not isinstance(schema, dict):
        return schema
    return {key: closed(value) for key, value in schema.items()} | (
        {"additionalProperties": False} if "required" in schema else {}
    )


def kinds(side):
    return {each["properties"]["type"]["const"]: each for each in SCHEMA["$defs"][side]["oneOf"]}


VALIDATORS = {
    (side, name): jsonschema.Draft202012Validator(closed({**kind, "$defs": SCHEMA["$defs"]}))
    for side in ("request", "event")
    for name, kind in kinds(side).items()
}


def valid(side, frame):
    VALIDATORS[side, frame["type"]].validate(frame)
    return frame


async def piped(reading=True):
    """A server's channel, and the streams of its peer."""
    (source, writing_end), (sink, reading_end) = socket.socketpair(), socket.socketpair()
    channel = Channel(source.detach(), sink.detach())
    reader, channel.kept_open = await asyncio.open_connection(sock=reading_end, limit=1 << 26)
    if not reading:
        reading_end.shutdown(socket.SHUT_RD)
    return channel, reader, (await asyncio.open_connection(sock=writing_end))[1]
