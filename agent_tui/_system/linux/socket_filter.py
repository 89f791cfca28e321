"""The seccomp filter that limits a command's sockets. Like `kernel`, this is loaded before every confined command."""

import os

from agent_tui._system.linux import kernel, seccomp
from agent_tui._system.linux.seccomp import ALLOW, IF_ANY_BIT, IF_AT_LEAST, IF_EQUAL, Instruction

_PR_SET_SECCOMP = 22
_FILTER_MODE = 2
_EACCES = 13
_ENOSYS = 38
_TCP = 6
_REFUSE = (seccomp.RETURN, 0, 0, 0x50000 | _EACCES)
_NO_SUCH_CALL = (seccomp.RETURN, 0, 0, 0x50000 | _ENOSYS)


def can_filter_sockets() -> bool:
    return os.uname().machine in seccomp.MACHINES


def filter_sockets(families: list[int], *, only_tcp: bool, mute_udp: bool = False) -> None:
    """Refuse sockets of other families, and io_uring, which could make them unseen.

    With `only_tcp`, Internet sockets must be TCP, the one protocol whose ports Landlock restricts. With `mute_udp`, a
    call for a UDP socket is left to the supervisor's filter, and the two ways round that filter are refused.
    """
    program = seccomp.Program(_instructions(families, only_tcp=only_tcp, mute_udp=mute_udp))
    kernel.prctl(_PR_SET_SECCOMP, _FILTER_MODE, program.header)


def _instructions(families: list[int], *, only_tcp: bool, mute_udp: bool) -> list[Instruction]:
    machine = os.uname().machine
    program = [
        # Under another architecture or calling convention, the calls have other numbers.
        seccomp.LOAD_ARCHITECTURE,
        (IF_EQUAL, 1, 0, seccomp.MACHINES[machine]),
        _NO_SUCH_CALL,
        seccomp.LOAD_CALL,
        (IF_AT_LEAST, 0, 1, seccomp.FIRST_X32_CALL),
        _NO_SUCH_CALL,
        (IF_EQUAL, 0, 1, seccomp.IO_URING_SETUP),
        _NO_SUCH_CALL,
        *(_refuse_listeners(machine) if mute_udp else []),
        (IF_EQUAL, 1, 0, seccomp.SOCKET_CALL[machine]),
        ALLOW,
        seccomp.LOAD_FAMILY,
    ]
    allow_tcp = [
        *seccomp.LOAD_TYPE,
        *(_pass_on_udp() if mute_udp else []),
        (IF_EQUAL, 1, 0, seccomp.STREAM),
        _REFUSE,
        seccomp.load_argument(2),
        (IF_EQUAL, 2, 0, 0),  # the default protocol for a stream, which is TCP
        (IF_EQUAL, 1, 0, _TCP),
        _REFUSE,
        ALLOW,
    ]
    for family in families:
        then = allow_tcp if only_tcp and family in (seccomp.INET, seccomp.INET6) else [ALLOW]
        program += [(IF_EQUAL, 0, len(then), family), *then]
    return [*program, _REFUSE]


def _pass_on_udp() -> list[Instruction]:
    """Allow the call for a UDP socket, unless it passes itself off as the supervisor's own."""
    then = [seccomp.LOAD_MARK, (IF_EQUAL, 0, 1, seccomp.OWN_CALL), _REFUSE, ALLOW]
    return [(IF_EQUAL, 0, len(then), seccomp.DATAGRAMS), *then]


def _refuse_listeners(machine: str) -> list[Instruction]:
    """Refuse a filter with a listener, which could let those calls through if the supervisor died."""
    then = [seccomp.load_argument(1), (IF_ANY_BIT, 0, 1, seccomp.NEW_LISTENER), _REFUSE, ALLOW]
    return [(IF_EQUAL, 0, len(then), seccomp.SECCOMP_CALL[machine]), *then]
