"""Linux's namespaces, Landlock and seccomp. Helpers load this before every command, so it imports next to nothing."""

import ctypes
import os
import struct

NEW_MOUNTS, NEW_IPC, NEW_USERS, NEW_PIDS, NEW_NETWORK = 0x20000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
UNIX, INET, INET6, NETLINK = 1, 2, 10, 16
ABI_WITH_TRUNCATE, ABI_WITH_TCP, ABI_WITH_SCOPES, ABI_WITH_UNIX = 3, 4, 6, 9
KEPT_BY_ROOT = {
    "CHOWN": 0,
    "DAC_OVERRIDE": 1,
    "FOWNER": 3,
    "FSETID": 4,
    "SETGID": 6,
    "SETUID": 7,
    "NET_BIND_SERVICE": 10,
}

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_FILE_WRITES = 1 << 1 | 1 << 14
_DEVICES = 1 << 6 | 1 << 11
_WRITES = _FILE_WRITES | sum(1 << bit for bit in range(4, 14))
_RESOLVE_UNIX = 1 << 16
_ARCHITECTURES = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}

_libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: object) -> int:
    result: int = getattr(_libc, name)(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def enter_namespaces(flags: int) -> None:
    """Keep the same user in them. Root keeps every user's files, which only a process left outside can arrange."""
    pid, (wait, go) = os.getpid(), os.pipe()
    if not (helper := os.fork()):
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
        failed = os.waitpid(helper, 0)[1]
    if failed:
        raise OSError(1, "user namespaces are restricted")
    import _socket
    import fcntl

    probe = _socket.socket()
    fcntl.ioctl(probe.fileno(), 0x8914, struct.pack("16sH22x", b"lo", 0x41))  # bring the loopback up
    probe.close()


def _map_users(pid: int) -> None:
    for name, own in (("uid_map", os.geteuid()), ("gid_map", os.getegid())):
        if os.geteuid() == 0:
            with open(f"/proc/self/{name}") as file:
                text = "".join(f"{start} {start} {size}\n" for start, _, size in map(str.split, file))
        else:
            text = f"{own} {own} 1"
            if name == "gid_map":
                with open(f"/proc/{pid}/setgroups", "w") as file:
                    file.write("deny")
        with open(f"/proc/{pid}/{name}", "w") as file:
            file.write(text)


def drop_capabilities() -> None:
    """From the next program on, root has only what it needs to work with files."""
    call("prctl", 38, 1, 0, 0, 0)  # no new privileges
    kept = sum(1 << number for number in KEPT_BY_ROOT.values())
    header, held = ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0)), ctypes.create_string_buffer(24)
    call("capget", header, held)
    kept &= struct.unpack_from("II", held.raw)[1] if os.geteuid() == 0 else 0
    call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))


def landlock_abi() -> int:
    try:
        return call("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def landlock(writable: list[str], sockets: list[str], ports: list[int] | None, own_network: bool) -> None:
    """Allow writes below `writable`, others' Unix sockets below `sockets`, and TCP to `ports` (None: to all)."""
    abi = landlock_abi()
    unix, tcp = _RESOLVE_UNIX * (abi >= ABI_WITH_UNIX), 2 * (ports is not None and abi >= ABI_WITH_TCP)
    scopes = (2 if own_network else 3) * (abi >= ABI_WITH_SCOPES)  # signals, and abstract sockets
    ruleset = call("syscall", _CREATE_RULESET, struct.pack("QQQ", _WRITES | unix, tcp, scopes), 24, 0)
    for path in writable:
        try:
            descriptor = os.open(path, os.O_PATH)
        except OSError:
            continue
        access = (_WRITES & ~_DEVICES if os.path.isdir(path) else _FILE_WRITES) | unix * (path in sockets)
        call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", access, descriptor), 0)
        os.close(descriptor)
    for port in ports or () if tcp else ():
        call("syscall", _ADD_RULE, ruleset, 2, struct.pack("QQ", tcp, port), 0)
    call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def can_filter_sockets() -> bool:
    return os.uname().machine in _ARCHITECTURES


def filter_sockets(families: list[int], only_tcp: bool) -> None:
    """Refuse sockets of other families, and io_uring, which could make them unseen."""
    architecture, socket = _ARCHITECTURES[os.uname().machine]
    load, equal, at_least, mask, answer = 0x20, 0x15, 0x35, 0x54, 0x06
    allow, refuse, missing = (answer, 0, 0, 0x7FFF0000), (answer, 0, 0, 0x50000 | 13), (answer, 0, 0, 0x50000 | 38)
    program = [
        (load, 0, 0, 4), (equal, 1, 0, architecture), missing,
        (load, 0, 0, 0), (at_least, 0, 1, 0x40000000), missing, (equal, 0, 1, 425), missing,
        (equal, 1, 0, socket), allow, (load, 0, 0, 16),
    ]  # fmt: skip
    tcp = [(load, 0, 0, 24), (mask, 0, 0, 15), (equal, 1, 0, 1), refuse]
    tcp += [(load, 0, 0, 32), (equal, 2, 0, 0), (equal, 1, 0, 6), refuse, allow]
    for family in families:
        then = tcp if only_tcp and family in (INET, INET6) else [allow]
        program += [(equal, 0, len(then), family), *then]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in [*program, refuse]))
    call("prctl", 22, 2, struct.pack("HP", len(program) + 1, ctypes.addressof(code)), 0, 0)
