"""What our two seccomp filters are written in. The supervisor loads this, so it imports next to nothing.

The numbers are those of the kernel's headers.
"""

import ctypes
import struct

MACHINES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
"""The architectures that we have filters for, with seccomp's id of each."""
SECCOMP_CALL = {"x86_64": 317, "aarch64": 277}
SOCKET_CALL = {"x86_64": 41, "aarch64": 198}
IO_URING_SETUP = 425
FIRST_X32_CALL = 0x40000000
NEW_LISTENER = 8
PR_SET_NO_NEW_PRIVS = 38

# The first two arguments of `socket`.
UNIX = 1
INET = 2
INET6 = 10
NETLINK = 16
STREAM = 1
DATAGRAMS = 2

OWN_CALL = 0x5AFE0C11
"""As a fourth argument, which `kill`, `connect` and `socket` ignore, marks the supervisor's own calls."""

Instruction = tuple[int, int, int, int]
"""An operation, how many instructions to skip if true and if false, and a value."""
IF_EQUAL = 0x15
IF_AT_LEAST = 0x35
IF_ANY_BIT = 0x45
RETURN = 0x06
_LOAD = 0x20
_AND = 0x54
_FIRST_ARGUMENT = 16


def load_argument(position: int) -> Instruction:
    """Return the instruction that loads the low half of a call's argument. The first is at 0."""
    return _LOAD, 0, 0, _FIRST_ARGUMENT + 8 * position


ALLOW = (RETURN, 0, 0, 0x7FFF0000)
LOAD_CALL = (_LOAD, 0, 0, 0)
LOAD_ARCHITECTURE = (_LOAD, 0, 0, 4)
LOAD_FAMILY = load_argument(0)
LOAD_TYPE = (load_argument(1), (_AND, 0, 0, 0xF))  # without flags such as SOCK_CLOEXEC
LOAD_MARK = load_argument(3)


class Program:
    """A filter in the kernel's form. `header` points into `code`, so it is valid only while this object lives."""

    def __init__(self, instructions: list[Instruction]) -> None:
        self.code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in instructions))
        self.header = struct.pack("HP", len(instructions), ctypes.addressof(self.code))
