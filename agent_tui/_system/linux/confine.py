"""A helper program: it confines itself as its arguments say, and then becomes the command that follows `--`.

Each argument is NAME=VALUE. With no command, it makes a network of its own, says so and waits for its input to end.
"""

import os
import sys

from agent_tui._system.linux import kernel


def _confine(options: dict[str, list[str]]) -> None:
    for descriptor in [os.open(path, os.O_RDONLY) for path in options.get("join", ())]:
        kernel.call("setns", descriptor, 0)
    if "restrict" not in options:
        return
    kernel.drop_capabilities()
    if "write" in options:
        ports = [int(port) for port in options["ports"][0].split()] if "ports" in options else None
        kernel.landlock(options["write"], options["sockets"], ports, "own-network" in options)
    if "families" in options:
        kernel.filter_sockets([int(each) for each in options["families"][0].split()], "ports" in options)


def main() -> None:
    end = sys.argv.index("--")
    options: dict[str, list[str]] = {}
    for name, _, value in (argument.partition("=") for argument in sys.argv[1:end]):
        options.setdefault(name, []).append(value)
    try:
        if command := sys.argv[end + 1 :]:
            _confine(options)
            for number in (13, 25):  # Python ignores SIGPIPE and SIGXFSZ, and the command would inherit that
                kernel.call("signal", number, 0)
            os.execv(command[0], command)
        kernel.enter_namespaces(kernel.NEW_NETWORK)
        print("ready", flush=True)
        sys.stdin.read()
    except OSError as error:
        print(f"agent-tui: the sandbox could not be set up, so nothing ran: {error}", file=sys.stderr)
        sys.exit(125)
