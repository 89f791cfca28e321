"""Being told of a command's system calls before they run, through seccomp's user notifications.

Every call that changes a file is let through, so the record of those is no security boundary. The supervisor loads
this, so it imports next to nothing. The numbers are those of the kernel's headers.
"""

import ctypes
import fcntl
import os
import struct

from agent_tui._system.linux import seccomp
from agent_tui._system.linux.seccomp import ALLOW, IF_ANY_BIT, IF_AT_LEAST, IF_EQUAL, MACHINES, OWN_CALL, Instruction
from agent_tui._system.linux.write_calls import CALLS, MOUNTS, OPENS, WRITING, Waiting

_SET_FILTER = 1
_WITHOUT_SLOWDOWN = 4
_WAIT_KILLABLE = 32
_RECEIVE = 0xC0502100
_SEND = 0xC0182101
_ADD_FILE = 0x40182103
_SET_FLAGS = 0x40082104
_WAKE_ON_SAME_CPU = 1
_CONTINUE = 1
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_ANSWER = struct.Struct("QqiI")
_ADDITION = struct.Struct("Q4I")

_NOTIFY = (seccomp.RETURN, 0, 0, 0x7FC00000)
_OPENS_OF_32_BITS = (5, 295, 322)
_KILL = {"x86_64": 62, "aarch64": 129}
_CONNECT = {"x86_64": 42, "aarch64": 203}

_libc = ctypes.CDLL(None, use_errno=True)


def filter_program(machine: str, *, is_confined: bool, connects: bool = False) -> list[Instruction]:
    """Return the filter, which stops the writing calls, `kill` in the sandbox, and on request `connect` and UDP."""
    # A 32-bit program has other numbers. It is enough to hear of one, since its writes cannot be followed.
    foreign = [step for number in _OPENS_OF_32_BITS for step in ((IF_EQUAL, 0, 1, number), _NOTIFY)]
    program = [
        seccomp.LOAD_ARCHITECTURE,
        (IF_EQUAL, len(foreign) + 2, 0, MACHINES[machine]),
        seccomp.LOAD_CALL,
        *foreign,
        ALLOW,
        seccomp.LOAD_CALL,
        (IF_AT_LEAST, 0, 1, seccomp.FIRST_X32_CALL),
        _NOTIFY,
    ]
    for call in (CALLS if is_confined else CALLS | MOUNTS).values():
        number = call.numbers[machine]
        then = [_NOTIFY]
        if call.action == OPENS and call.flags is not None:
            then = [seccomp.load_argument(call.flags), (IF_ANY_BIT, 0, 1, WRITING), _NOTIFY, ALLOW]
        if number is not None:
            program += [(IF_EQUAL, 0, len(then), number), *then]
    unless_own = [seccomp.LOAD_MARK, (IF_EQUAL, 1, 0, OWN_CALL), _NOTIFY, ALLOW]
    if is_confined:
        program += [(IF_EQUAL, 0, len(unless_own), _KILL[machine]), *unless_own]
    if connects:
        program += [(IF_EQUAL, 0, len(unless_own), _CONNECT[machine]), *unless_own]
        if_udp = [
            seccomp.LOAD_FAMILY,
            (IF_EQUAL, 2, 0, seccomp.INET),
            (IF_EQUAL, 1, 0, seccomp.INET6),
            ALLOW,
            *seccomp.LOAD_TYPE,
            (IF_EQUAL, 1, 0, seccomp.DATAGRAMS),
            ALLOW,
            *unless_own,
        ]
        program += [(IF_EQUAL, 0, len(if_udp), seccomp.SOCKET_CALL[machine]), *if_udp]
    return [*program, ALLOW]


def listen(*, needs_privileges: bool, is_confined: bool = False, connects: bool = False) -> "Listener | None":
    """Put the filter on this thread and all that it starts. The thread must never make one of the calls itself.

    None where that cannot be done: on another machine, under another listener, or where it would break `sudo`.
    """
    machine = os.uname().machine
    if not _is_supported(machine):
        return None
    program = filter_program(machine, is_confined=is_confined, connects=connects)
    descriptor = _install(program, machine, needs_privileges=needs_privileges)
    return Listener(descriptor, machine) if descriptor >= 0 else None


def can_listen() -> bool:
    """Whether a command's calls can be followed here. It leaves a filter that allows all on the calling thread."""
    machine = os.uname().machine
    descriptor = _install([ALLOW], machine, needs_privileges=False) if _is_supported(machine) else -1
    if descriptor < 0:
        return False
    os.close(descriptor)
    try:
        with open("/proc/sys/kernel/yama/ptrace_scope", "rb") as file:
            return int(file.read()) < 2  # above that, not even a child can be read
    except OSError:
        return os.path.isdir("/proc/self")


def _is_supported(machine: str) -> bool:
    return machine in MACHINES and struct.calcsize("P") == 8 and _kernel() >= (5, 5)  # which can let a call go on


def _install(instructions: list[Instruction], machine: str, *, needs_privileges: bool) -> int:
    """Return the listener's descriptor, or a negative number."""
    program = seccomp.Program(instructions)
    flags = seccomp.NEW_LISTENER | _WITHOUT_SLOWDOWN
    if _kernel() >= (5, 19):
        flags |= _WAIT_KILLABLE  # a signal then cannot make a call fail while it is looked at
    arguments = [ctypes.c_long(each) for each in (seccomp.SECCOMP_CALL[machine], _SET_FILTER, flags)]
    descriptor: int = _libc.syscall(*arguments, program.header)
    if descriptor < 0 and (not needs_privileges or os.geteuid() == 0):
        _libc.prctl(*map(ctypes.c_long, (seccomp.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)))
        descriptor = _libc.syscall(*arguments, program.header)
    return descriptor


def _kernel() -> tuple[int, ...]:
    parts = os.uname().release.replace("-", ".").replace("+", ".").split(".")[:2]
    return tuple(int(part) for part in parts if part.isdigit())


class Listener:
    """Receives the calls, one at a time. Each waits until it is answered."""

    def __init__(self, descriptor: int, machine: str) -> None:
        self.descriptor = descriptor
        self._architecture = MACHINES[machine]
        self._kill = _KILL[machine]
        self._connect = _CONNECT[machine]
        self._socket = seccomp.SOCKET_CALL[machine]
        self._calls = {call.numbers[machine]: call for call in CALLS.values()}
        if _kernel() >= (6, 6):
            fcntl.ioctl(descriptor, _SET_FLAGS, _WAKE_ON_SAME_CPU)

    def receive(self) -> Waiting | None:
        """Take the next call, or None if its thread has been interrupted."""
        data = bytearray(_NOTIFICATION.size)
        try:
            fcntl.ioctl(self.descriptor, _RECEIVE, data)
        except OSError:
            return None
        ticket, thread, _, number, architecture, _, *arguments = _NOTIFICATION.unpack(data)
        if architecture != self._architecture:
            return Waiting(ticket, thread, number, None, arguments)
        waiting = Waiting(ticket, thread, number, self._calls.get(number), arguments)
        if number == self._kill:
            waiting.signal = (ctypes.c_int(arguments[0]).value, ctypes.c_int(arguments[1]).value)
        elif number == self._connect:
            waiting.connects = True
        elif number == self._socket:
            family, kind, protocol = (ctypes.c_int(each).value for each in arguments[:3])
            waiting.datagrams = (family, kind, protocol)
        return waiting

    def answer(self, waiting: Waiting, *, is_done: bool = False, error: int = 0) -> bool:
        """Let a call run, or say that it `is_done`, perhaps with an `error`. False if its thread has been killed."""
        try:
            fcntl.ioctl(self.descriptor, _SEND, _ANSWER.pack(waiting.ticket, 0, -error, 0 if is_done else _CONTINUE))
        except OSError:
            return False
        return True

    def answer_with_file(self, waiting: Waiting, descriptor: int, *, closes_on_exec: bool) -> None:
        """Have a call return a copy of one of our descriptors. That takes Linux 5.9."""
        flags = os.O_CLOEXEC if closes_on_exec else 0
        theirs = fcntl.ioctl(
            self.descriptor, _ADD_FILE, bytearray(_ADDITION.pack(waiting.ticket, 0, descriptor, 0, flags))
        )
        fcntl.ioctl(self.descriptor, _SEND, _ANSWER.pack(waiting.ticket, theirs, 0, 0))

    def socket(self, family: int, kind: int) -> int:
        """Make a socket from the listening thread, and return its descriptor."""
        descriptor: int = _libc.syscall(*map(ctypes.c_long, (self._socket, family, kind, 0, OWN_CALL)))
        if descriptor < 0:
            raise OSError(ctypes.get_errno(), "no socket")
        return descriptor

    def send_signal(self, pid: int, number: int) -> bool:
        """Send a signal from the listening thread, which would otherwise wait for its own answer."""
        return bool(_libc.syscall(*map(ctypes.c_long, (self._kill, pid, number, 0, OWN_CALL))) == 0)

    def connect(self, descriptor: int, address: bytes) -> int:
        """Connect a socket from the listening thread, and return the error's number or 0."""
        long = ctypes.c_long
        failed = _libc.syscall(long(self._connect), long(descriptor), address, long(len(address)), long(OWN_CALL))
        return ctypes.get_errno() if failed else 0
