"""A helper program: it confines itself as its arguments say, and then becomes the command that follows `--`.

With no command, it makes a network of its own, says so and waits for its input to end. The arguments are:

    join=PATH        enter this namespace (may be repeated)
    restrict=        drop privileges, and apply the rest
    write=PATH       allow writes below this path, and only there (may be repeated)
    sockets=PATH     allow other programs' Unix sockets below this path (may be repeated)
    ports=N N        allow TCP to these ports only
    families=N N     allow sockets of these families only
    own-network=     the network is the session's private one
"""

import os
import sys

from agent_tui._system.linux import kernel

# Importing `signal` for these would slow every command.
_SIGPIPE = 13
_SIGXFSZ = 25
_DEFAULT_HANDLER = 0
_SETUP_FAILED = 125


def _numbers(values: list[str]) -> list[int]:
    return [int(word) for word in values[0].split()]


def _confine(options: dict[str, list[str]]) -> None:
    # All are opened first, since the paths may be out of reach from inside the first namespace.
    namespaces = [os.open(path, os.O_RDONLY) for path in options.get("join", ())]
    for descriptor in namespaces:
        kernel.call("setns", descriptor, 0)
    if "restrict" not in options:
        return
    kernel.drop_capabilities()
    if "write" in options:
        kernel.landlock(
            writable=options["write"],
            sockets=options["sockets"],
            ports=_numbers(options["ports"]) if "ports" in options else None,
            own_network="own-network" in options,
        )
    if "families" in options:
        kernel.filter_sockets(_numbers(options["families"]), only_tcp="ports" in options)


def main() -> None:
    end = sys.argv.index("--")
    options: dict[str, list[str]] = {}
    for argument in sys.argv[1:end]:
        name, _, value = argument.partition("=")
        options.setdefault(name, []).append(value)
    try:
        if command := sys.argv[end + 1 :]:
            _confine(options)
            for number in (_SIGPIPE, _SIGXFSZ):  # Python ignores these, and the command would inherit that
                kernel.call("signal", number, _DEFAULT_HANDLER)
            os.execv(command[0], command)
        kernel.enter_namespaces(kernel.NEW_NETWORK)
        print("ready", flush=True)
        sys.stdin.read()
    except OSError as error:
        print(f"agent-tui: the sandbox could not be set up, so nothing ran: {error}", file=sys.stderr)
        sys.exit(_SETUP_FAILED)
