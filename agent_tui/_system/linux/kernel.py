"""Linux's namespaces, capabilities and Landlock. It is loaded before every command, so it imports next to nothing.

The numbers are those of the kernel's headers.
"""

import ctypes
import os
import struct

from agent_tui._system.linux.seccomp import PR_SET_NO_NEW_PRIVS

NEW_MOUNTS = 0x20000
NEW_IPC = 0x8000000
NEW_USERS = 0x10000000
NEW_PIDS = 0x20000000
NEW_NETWORK = 0x40000000

# The first version of Landlock that can restrict each thing.
ABI_WITH_TRUNCATE = 3
ABI_WITH_TCP = 4
ABI_WITH_SCOPES = 6
ABI_WITH_UNIX = 9

SETUP_FAILED = 125
"""The exit status of a command that did not start because it could not be confined."""

_KEPT_BY_ROOT = {
    "CHOWN": 0,
    "DAC_OVERRIDE": 1,
    "FOWNER": 3,
    "FSETID": 4,
    "SETGID": 6,
    "SETUID": 7,
    "NET_BIND_SERVICE": 10,
}
"""The capabilities that a command keeps if root runs it."""

_EPERM = 1
_EINVAL = 22
_GET_OWNING_USERS = 0xB701
_SET_INTERFACE_FLAGS = 0x8914
_UP_AND_RUNNING = 0x41
_CAPABILITY_VERSION_3 = 0x20080522

# Landlock.
_CREATE_RULESET = 444
_ADD_RULE = 445
_RESTRICT_SELF = 446
_ASK_VERSION = 1
_PATH_RULE = 1
_PORT_RULE = 2
_FILE_WRITES = 1 << 1 | 1 << 14  # write and truncate
_READ_FILE = 1 << 2
_MAKE_DEVICES = 1 << 6 | 1 << 11
_WRITES = _FILE_WRITES | sum(1 << bit for bit in range(4, 14))  # and remove, make, link and rename
_RESOLVE_UNIX = 1 << 16
_CONNECT_TCP = 2
_SCOPE_ABSTRACT_SOCKETS = 1
_SCOPE_SIGNALS = 2

_libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: object) -> int:
    """Call a function of the C library, and raise `OSError` if it fails."""
    values = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(_libc, name)(*values)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def prctl(option: int, *values: object) -> None:
    """Set an attribute of this process. The kernel wants the unused ones of its four values to be zero."""
    unused = [0] * (4 - len(values))
    call("prctl", option, *values, *unused)


def enter_namespaces(flags: int) -> None:
    """Move this process into new namespaces, as the same user and with a working loopback."""
    pid = os.getpid()
    wait, go = os.pipe()
    # Root keeps every user's files, which only a process left outside can arrange.
    mapper = os.fork()
    if not mapper:
        status = 1
        try:
            os.close(go)
            if os.read(wait, 1):
                _map_users(pid)
                status = 0
        finally:
            os._exit(status)
    try:
        call("unshare", NEW_USERS | flags)
        os.write(go, b"!")
    finally:
        os.close(go)
        os.close(wait)
        _, failed = os.waitpid(mapper, 0)
    if failed:
        raise OSError(_EPERM, "user namespaces are restricted")
    _bring_loopback_up()


def join_namespace(descriptor: int) -> None:
    """Enter a namespace. Only the user namespace that owns it gives the right to, so that is entered first."""
    join_users(call("ioctl", descriptor, _GET_OWNING_USERS))
    call("setns", descriptor, 0)


def join_users(descriptor: int) -> None:
    """Enter a user namespace, unless this process is in it already."""
    try:
        call("setns", descriptor, NEW_USERS)
    except OSError as error:
        if error.errno != _EINVAL:
            raise


def _bring_loopback_up() -> None:
    import _socket
    import fcntl

    probe = _socket.socket()
    fcntl.ioctl(probe.fileno(), _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP_AND_RUNNING))
    probe.close()


def _map_users(pid: int) -> None:
    """Give users and groups the same ids in a process's new namespace as they have here."""
    for name, own in (("uid_map", os.geteuid()), ("gid_map", os.getegid())):
        if os.geteuid() == 0:
            with open(f"/proc/self/{name}") as file:
                text = "".join(f"{start} {start} {size}\n" for start, _, size in map(str.split, file))
        else:
            text = f"{own} {own} 1"
            if name == "gid_map":  # the kernel demands this of an ordinary user
                with open(f"/proc/{pid}/setgroups", "w") as file:
                    file.write("deny")
        with open(f"/proc/{pid}/{name}", "w") as file:
            file.write(text)


def drop_capabilities() -> None:
    """Give up all privileges. From the next program on, root has only what it needs to work with files."""
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION_3, 0))
    held = ctypes.create_string_buffer(struct.calcsize("6I"))
    call("capget", header, held)
    kept = 0
    if os.geteuid() == 0:
        _, permitted = struct.unpack_from("II", held.raw)
        kept = permitted & sum(1 << number for number in _KEPT_BY_ROOT.values())
    call("capset", header, struct.pack("II16x", kept, kept))  # effective and permitted; nothing is inheritable


def landlock_abi() -> int:
    """Return Landlock's version, or 0 where there is none."""
    try:
        return call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError:
        return 0


def landlock(
    *, writable: list[str], unreadable: list[str], sockets: list[str], ports: list[int] | None, own_network: bool
) -> None:
    """Allow only writes below `writable`, others' Unix sockets below `sockets`, and TCP to `ports` (None: to all).

    No file below `unreadable` can be read. What this version of Landlock cannot restrict stays open.
    """
    abi = landlock_abi()
    unix = _RESOLVE_UNIX if abi >= ABI_WITH_UNIX else 0
    tcp = _CONNECT_TCP if ports is not None and abi >= ABI_WITH_TCP else 0
    scopes = 0
    if abi >= ABI_WITH_SCOPES:
        # A network of its own already has abstract sockets of its own, which the session's commands share.
        scopes = _SCOPE_SIGNALS if own_network else _SCOPE_SIGNALS | _SCOPE_ABSTRACT_SOCKETS
    reads = _READ_FILE if unreadable else 0
    restricted = struct.pack("QQQ", _WRITES | reads | unix, tcp, scopes)
    ruleset = call("syscall", _CREATE_RULESET, restricted, len(restricted), 0)
    for path in _all_but(unreadable):
        _allow(ruleset, path, _READ_FILE)
    for path in writable:
        access = _WRITES & ~_MAKE_DEVICES if os.path.isdir(path) else _FILE_WRITES
        if path in sockets:
            access |= unix
        _allow(ruleset, path, access)
    if tcp and ports:
        for port in ports:
            _add_rule(ruleset, _PORT_RULE, struct.pack("QQ", tcp, port))
    call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def parents(path: str) -> list[str]:
    """Return the folders above an absolute path, without the root."""
    parts = path.split("/")
    return ["/".join(parts[:depth]) for depth in range(2, len(parts))]


def _all_but(excepted: list[str]) -> list[str]:
    """Return the paths that cover everything else. Landlock can only allow, so it needs each neighbour by name."""
    if not excepted:
        return []
    above = {"", *(parent for path in excepted for parent in parents(path))}
    left_out = above.union(excepted)
    found = []
    for folder in above:
        if any(f"{folder}/".startswith(f"{path}/") for path in excepted):
            continue
        try:
            found += [entry.path for entry in os.scandir(folder or "/") if not entry.is_symlink()]
        except OSError:
            continue
    return [path for path in found if path not in left_out]


def _allow(ruleset: int, path: str, access: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH)
    except OSError:
        return
    _add_rule(ruleset, _PATH_RULE, struct.pack("=Qi", access, descriptor))
    os.close(descriptor)


def _add_rule(ruleset: int, kind: int, rule: bytes) -> None:
    call("syscall", _ADD_RULE, ruleset, kind, rule, 0)
