"""The supervisor ends all that a command started, and its filter changes nothing that a command can do."""

import ctypes
import os
import sys
import sysconfig
from pathlib import Path

import pytest

from agent_tui._ledger.runs import is_harmless
from agent_tui._policy.shell import parse_line
from agent_tui._protocol.effects import Intent
from agent_tui._system.process import Collected, Process
from tests.support.agent import until
from tests.support.processes import is_gone

DAEMON = """
import os, sys, time
if os.fork():
    sys.exit()
{}
if os.fork():
    sys.exit()
open("pid.tmp", "w", buffering=1).write(f"{{os.getpid()}}\\n")
os.rename("pid.tmp", "pid")
os.execvpe("sleep", ["sleep", "600"], {})
"""
linux = pytest.mark.skipif(sys.platform != "linux", reason="the filter is Linux's")


@pytest.mark.parametrize("portable", ["", "processes"])
@pytest.mark.parametrize(("leave", "environment"), [("os.setsid()", "os.environ"), ("os.setpgid(0, 0)", "{}")])
async def test_a_daemon_is_found_and_ended(folder, monkeypatch, portable, leave, environment):
    monkeypatch.setenv("AGENT_TUI_PORTABLE", portable)
    process = Process([sys.executable, "-IS", "-c", DAEMON.format(leave, environment)], folder, os.environ, Collected())
    try:
        await until((folder / "pid").exists)
        daemon = int((folder / "pid").read_text())
        assert await process.exited == 0
        await until(lambda: process.pids() == [daemon])
    finally:
        await process.stop()
    assert is_gone(daemon)


@pytest.mark.parametrize(
    ("line", "expected"),
    [("sleep 3; rm a > b", True), ("git commit -m x", True), ("sudo rm a", False), ("make", False), ("$X a", False)],
)
def test_outside_the_sandbox_only_a_line_that_cannot_need_sudo_gives_it_up(folder, line, expected):
    assert is_harmless(Intent("shell", "destructive", line, shell=parse_line(line, folder))) == expected


@linux
@pytest.mark.parametrize(("machine", "header"), [("x86_64", "asm/unistd_64.h"), ("aarch64", "asm-generic/unistd.h")])
def test_the_numbers_of_the_calls_are_the_kernels(machine, header):
    from agent_tui._system.linux.write_calls import CALLS, MOUNTS

    places = (Path("/usr/include", header), Path("/usr/include", sysconfig.get_config_var("MULTIARCH") or "", header))
    found = [place for place in places if place.exists()]
    if not found:
        pytest.skip("the kernel's headers are not installed")
    defined = {}
    for words in map(str.split, found[0].read_text().splitlines()):
        if len(words) == 3 and words[0] == "#define" and words[2].isdigit():
            defined[words[1].removeprefix("__NR3264_").removeprefix("__NR_")] = int(words[2])
    newer_than_the_headers = {"fchmodat2", "setxattrat"} - defined.keys()
    ours = {
        name: call.numbers[machine] for name, call in (CALLS | MOUNTS).items() if name not in newer_than_the_headers
    }
    assert ours == {name: defined.get(name) for name in ours}


@linux
@pytest.mark.parametrize(("machine", "openat", "read"), [("x86_64", 257, 0), ("aarch64", 56, 63)])
def test_the_filter_stops_writes_and_no_reads_on_either_machine(machine, openat, read):
    from agent_tui._system.linux.notifications import filter_program
    from agent_tui._system.linux.seccomp import MACHINES
    from agent_tui._system.linux.write_calls import CALLS

    def stops(number, flags=0, architecture=MACHINES[machine]):
        data = {0: number, 4: architecture, 24: flags, 32: flags}
        program = filter_program(machine, is_confined=True)
        at = 0
        while True:
            operation, if_true, if_false, value = program[at]
            at += 1
            if operation == 0x06:
                return value == 0x7FC00000
            if operation == 0x20:
                loaded = data[value]
            else:
                holds = {0x15: loaded == value, 0x35: loaded >= value, 0x45: loaded & value}[operation]
                at += if_true if holds else if_false

    assert all(stops(call.numbers[machine], os.O_WRONLY) for call in CALLS.values() if call.numbers[machine])
    assert not stops(openat, os.O_RDONLY | os.O_CLOEXEC)
    assert not stops(read)
    assert stops(5, architecture=0x40000003)


@linux
def test_a_path_is_noted_even_if_its_folder_is_not_there_yet(folder):
    from agent_tui._system.linux.write_calls import CALLS, MAKES, Waiting

    path = bytes(folder / "not/yet/made")
    name = ctypes.create_string_buffer(path)
    waiting = Waiting(0, os.getpid(), 0, CALLS["mkdir"], [ctypes.addressof(name)])
    assert waiting.meaning() == (MAKES, [path])
