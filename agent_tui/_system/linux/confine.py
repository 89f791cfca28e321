"""Confining this process, just before it becomes a command. What to do is given as words:

session=NAME     marks the commands that may signal each other (see `signals`)
join=PATH        enter this namespace (may be repeated)
users=PATH       enter this user namespace
last-users=PATH  enter this one after the mounts are made, since it gives no right to make any
mounts=          make mounts of its own; otherwise `hide` and `deny` are left to Landlock
read-only-root=  the mounts start out read-only, so `write` has to open them
write=PATH       allow writes below this path, and only there (may be repeated)
keep=PATH        but not below this one (may be repeated)
hide=PATH        show this file or folder as empty (may be repeated)
deny=PATH        let nothing below this path be read (may be repeated)
tmp=PATH         show this folder as /tmp
show=PATH        but keep this entry of the real /tmp in it, read-only (may be repeated)
landlock=        apply Landlock
sockets=PATH     allow other programs' Unix sockets below this path (may be repeated)
ports=N N        allow TCP to these ports only
families=N N     allow sockets of these families only
mute-udp=        allow UDP sockets too, since the supervisor makes each one (see `datagrams`)
own-network=     the network is the session's private one
"""

import os
import sys

from agent_tui._system.linux import kernel, mounts
from agent_tui._system.linux.socket_filter import filter_sockets

# Importing `signal` for these would slow every command.
_SIGPIPE = 13
_SIGXFSZ = 25
_DEFAULT_HANDLER = 0
_NAMESPACES = ("join", "users", "last-users")
_DEVICES = ["/dev/null", "/dev/zero", "/dev/full", "/dev/ptmx", "/dev/pts", "/dev/shm"]


def apply(words: list[str]) -> None:
    """Confine this process, or say why not and exit."""
    options: dict[str, list[str]] = {}
    for word in words:
        name, _, value = word.partition("=")
        options.setdefault(name, []).append(value)
    try:
        _enter(options)
        _restrict(options)
    except OSError as error:
        os.write(2, os.fsencode(f"agent-tui: the sandbox could not be set up, so nothing ran: {error}\n"))
        os._exit(kernel.SETUP_FAILED)


def _enter(options: dict[str, list[str]]) -> None:
    """Move into the session's namespaces, and into this command's own view of the files."""
    folder = os.getcwd()
    # All are opened first, since the paths may be out of reach from inside the first namespace.
    opened = {name: [os.open(path, os.O_RDONLY) for path in options.get(name, ())] for name in _NAMESPACES}
    for descriptor in opened["join"]:
        kernel.join_namespace(descriptor)
    for descriptor in opened["users"]:
        kernel.join_users(descriptor)
    if "mounts" in options:
        view = mounts.View()
        if "tmp" in options:
            view.replace_tmp(options["tmp"][0], shown=options.get("show", []), writable=options["write"])
        if "read-only-root" in options:
            view.open_for_writing(options["write"])
        view.protect(
            kept=options.get("keep", []),
            hidden=options.get("hide", []),
            denied=options.get("deny", []),
            writable=options["write"],
        )
    for descriptor in opened["last-users"]:
        kernel.join_users(descriptor)
    os.chdir(folder)


def _restrict(options: dict[str, list[str]]) -> None:
    kernel.drop_capabilities()
    if "landlock" in options:
        kernel.landlock(
            writable=[*options["write"], *_DEVICES],
            unreadable=[] if "mounts" in options else [*options.get("hide", ()), *options.get("deny", ())],
            sockets=options.get("sockets", []),
            ports=_numbers(options["ports"]) if "ports" in options else None,
            own_network="own-network" in options,
        )
    if "families" in options:
        filter_sockets(_numbers(options["families"]), only_tcp="ports" in options, mute_udp="mute-udp" in options)


def _numbers(values: list[str]) -> list[int]:
    return [int(word) for word in values[0].split()]


def main() -> None:
    """As a helper program: apply the words before `--`, and become the command that follows."""
    end = sys.argv.index("--")
    apply(sys.argv[1:end])
    for number in (_SIGPIPE, _SIGXFSZ):  # Python ignores these, and the command would inherit that
        kernel.call("signal", number, _DEFAULT_HANDLER)
    os.execv(sys.argv[end + 1], sys.argv[end + 1 :])
