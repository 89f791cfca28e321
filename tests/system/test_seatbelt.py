"""The profile is read back and judged by Seatbelt's rules: all is denied unless allowed, and a later rule wins."""

import os
import re
import shutil
import socket
from pathlib import Path

import pytest

from agent_tui._system.macos import listeners
from agent_tui._system.macos.seatbelt import Seatbelt
from agent_tui._system.sandbox.backend import Confinement
from tests.support.needs import need

PROJECT = Path('/Users/me/odd "name) \\ (')
CONFINEMENT = Confinement(
    writable=[PROJECT, Path("/private/var/temp")],
    read_only=[PROJECT / ".git/hooks", PROJECT / ".mcp.json"],
    socket_folders=[PROJECT],
    hidden=[Path("/Users/me/.ssh")],
    denied=[PROJECT / "app/secrets"],
    ports=[3128],
)


def parse(text):
    stack = [[]]
    for token in re.findall(r'[()]|#?"[^"]*"|[^\s()]+', text):
        if token == "(":
            stack.append([])
        elif token == ")":
            done = stack.pop()
            stack[-1].append(done)
        else:
            stack[-1].append(token.strip('#"'))
    [rules] = stack
    return rules


def allows(operation, subject, confinement=CONFINEMENT, network_open=False):
    program, _, profile, *rest = Seatbelt(network_open=network_open).wrap(["bash"], confinement).command
    assert (program, rest[-2:]) == ("/usr/bin/sandbox-exec", ["--", "bash"])
    parameters = dict(word.removeprefix("-D").split("=", 1) for word in rest[:-2])
    subject = str(subject)

    def matches(kind, *values):
        first = parameters[values[0][1]] if values[0][0] == "param" else values[0]
        if kind == "subpath":
            return subject.startswith(first + "/")
        if kind == "require-all":
            return all(matches(*each) for each in values)
        if kind in ("local", "remote"):
            return matches(*values[1]) if first == "unix-socket" else ":" in subject and values[1] in ("*:*", subject)
        return subject in (first, *values[1:])

    version, default, *rules = parse(profile)
    assert (version, default) == (["version", "1"], ["deny", "default"])
    allowed = False
    for action, *words in rules:
        operations = [word for word in words if isinstance(word, str)]
        filters = [word for word in words if isinstance(word, list)]
        named = any(operation == each or (each[-1] == "*" and operation.startswith(each[:-1])) for each in operations)
        if named and (not filters or any(matches(*each) for each in filters)):
            allowed = action == "allow"
    return allowed


@pytest.mark.parametrize(
    ("operation", "subject", "allowed"),
    [
        ("file-write-create", PROJECT / "src/new.py", True),
        ("file-write-create", PROJECT / ".git/index.lock", True),
        ("file-write-unlink", PROJECT / "src", True),
        ("file-write-data", "/dev/null", True),
        ("file-write-data", "/dev/ttys001", False),
        ("file-write-data", "/Users/me/.zshrc", False),
        ("file-write-data", f"{PROJECT}-other/a", False),
        ("file-write-create", PROJECT / ".git/hooks/pre-commit", False),
        ("file-write-create", PROJECT / ".mcp.json", False),
        ("file-write-unlink", PROJECT, False),
        ("file-write-unlink", PROJECT / ".git", False),
        ("file-write-unlink", PROJECT / "app", False),
        ("file-write-unlink", PROJECT / "app/secrets", False),
        ("file-read-data", "/usr/lib/a", True),
        ("file-read-data", "/Users/me/.ssh/id", False),
        ("file-read-data", PROJECT / "app/secrets/a", False),
        ("file-read-metadata", PROJECT / "app/secrets/a", True),
        ("network-outbound", "localhost:3128", True),
        ("network-outbound", "localhost:5432", False),
        ("network-outbound", "packages.test:3128", False),
        ("network-outbound", PROJECT / "app.sock", True),
        ("network-outbound", "/private/var/run/docker.sock", False),
        ("network-outbound", "/private/var/run/mDNSResponder", False),
        ("network-bind", "localhost:5173", True),
        ("signal", "same-sandbox", True),
        ("signal", "others", False),
        ("mach-lookup", "com.apple.system.opendirectoryd.libinfo", True),
        ("mach-lookup", "com.apple.coreservices.launchservicesd", False),
        ("mach-lookup", "com.apple.trustd.agent", False),
        ("appleevent-send", "any", False),
        ("lsopen", "any", False),
    ],
)
def test_the_profile_allows_only_what_it_should(operation, subject, allowed):
    assert allows(operation, subject) == allowed


def test_an_empty_list_makes_no_rule_that_would_cover_everything():
    bare = Confinement(writable=[])
    assert not allows("file-write-data", "/a", bare)
    assert not allows("network-outbound", "packages.test:443", bare)
    assert allows("file-read-data", "/a", bare)


def test_an_open_network_opens_no_more_than_that():
    assert allows("network-outbound", "packages.test:443", network_open=True)
    assert not allows("network-outbound", "/private/var/run/docker.sock", network_open=True)


def test_lsof_tells_a_processs_ports(monkeypatch):
    need(shutil.which("lsof"), "lsof")
    monkeypatch.setattr(listeners, "PROGRAM", shutil.which("lsof"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert server.getsockname() in [
            (str(each.address), each.port) for each in listeners.listeners_of([os.getpid()])
        ]
