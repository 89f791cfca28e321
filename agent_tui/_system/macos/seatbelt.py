"""The sandbox backend for macOS: Seatbelt, through `sandbox-exec`.

A profile denies by default, and a later rule wins. Paths go in as parameters, so none has to be quoted.
"""

import socket
from collections.abc import Iterable, Sequence
from pathlib import Path

from agent_tui._system.sandbox.backend import Confinement, Launch

PROGRAM = "/usr/bin/sandbox-exec"

_SYSCTL_PREFIXES = "hw. kern.os kern.proc.pid. kern.proc.pgrp. machdep.cpu. net.routetable.".split()
_SYSCTL_NAMES = (
    "kern.argmax kern.hostname kern.maxfiles kern.maxfilesperproc kern.maxproc kern.ngroups kern.secure_kernel "
    "kern.usrstack64 kern.version sysctl.proc_translated vm.loadavg"
).split()
_SYSCTL_WRITES = ("kern.grade_cputype", "kern.tcsm_enable")  # Java and V8 read these in a way that counts as writing
# Apple Events and Launch Services are left out: `open` would start a program outside the sandbox.
_SERVICES = (
    "com.apple.system.opendirectoryd.libinfo",
    "com.apple.system.opendirectoryd.membership",
    "com.apple.bsd.dirhelper",
    "com.apple.PowerManagement.control",
    "com.apple.cfprefsd.agent",
    "com.apple.cfprefsd.daemon",
)
_NETWORK_SERVICES = (
    "com.apple.trustd.agent",
    "com.apple.SystemConfiguration.configd",
    "com.apple.SystemConfiguration.DNSConfiguration",
    "com.apple.networkd",
)
_DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/dtracehelper", "/dev/ptmx")
_TIOCSTI = 0x80017472
_WRITING_FCNTLS = (80, 110)
"""These change a file through a descriptor that is open for reading, and the default denial misses them."""


def _each(kind: str, values: Iterable[str]) -> str:
    return " ".join(f'({kind} "{value}")' for value in values)


_BASE = (
    "(version 1)",
    "(deny default)",
    "(allow process-exec process-fork)",
    "(allow signal process-info* (target same-sandbox))",
    "(allow file-read*)",
    f"(allow file-write-data file-ioctl {_each('literal', _DEVICES)})",
    '(allow file-write-data (subpath "/dev/fd"))',
    "(allow pseudo-tty)",
    '(allow file-write* file-ioctl (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))',
    f"(allow sysctl-read {_each('sysctl-name-prefix', _SYSCTL_PREFIXES)} {_each('sysctl-name', _SYSCTL_NAMES)})",
    f"(allow sysctl-write {_each('sysctl-name', _SYSCTL_WRITES)})",
    "(allow ipc-posix-sem ipc-posix-shm)",
    '(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))',
    f"(allow mach-lookup {_each('global-name', _SERVICES)})",
    "(allow system-socket (socket-domain AF_UNIX))",
)
_LAST = (
    f"(deny file-ioctl (ioctl-command {_TIOCSTI}))",
    f"(deny system-fcntl (fcntl-command {' '.join(map(str, _WRITING_FCNTLS))}))",
)


class _Profile:
    """A profile as it is being written, with its parameters."""

    def __init__(self) -> None:
        self.rules = list(_BASE)
        self.parameters: dict[Path, str] = {}

    def _parameter(self, path: Path) -> str:
        name = self.parameters.setdefault(path, f"PATH{len(self.parameters)}")
        return f'(param "{name}")'

    def add(self, rule: str, paths: Iterable[Path], *forms: str) -> None:
        """Add a rule with each of the filters for each path. With no path there is no rule, as it would cover all."""
        if filters := [form.format(self._parameter(path)) for path in paths for form in forms]:
            self.rules.append(f"({rule} {' '.join(filters)})")


def _profile(confinement: Confinement, *, network_open: bool) -> _Profile:
    profile = _Profile()
    whole = ("(literal {})", "(subpath {})")  # without the first, the place itself could be created
    closed = [*confinement.hidden, *confinement.denied]
    protected = [*confinement.read_only, *closed]
    profile.add("allow file-write*", confinement.writable, "(subpath {})")
    profile.add("allow network-bind network-inbound", confinement.socket_folders, "(local unix-socket (subpath {}))")
    profile.add("allow network-outbound", confinement.socket_folders, "(remote unix-socket (subpath {}))")
    profile.rules.append('(allow network-bind network-inbound (local ip "*:*"))')
    if network_open:
        profile.rules += [
            '(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))',
            f"(allow mach-lookup {_each('global-name', _NETWORK_SERVICES)})",
        ]
    else:
        profile.rules += [f'(allow network-outbound (remote ip "localhost:{port}"))' for port in confinement.ports]
    profile.add("deny file-write*", protected, *whole)
    # Their sizes and times stay visible, or git would take them for deleted.
    profile.add("deny file-read-data file-read-xattr", closed, *whole)
    # Otherwise a folder could be moved away, and a protected place with it.
    parents = {parent for path in protected for parent in path.parents}
    movable = {parent for parent in parents if any(map(parent.is_relative_to, confinement.writable))}
    profile.add("deny file-write-unlink", sorted(movable.union(confinement.writable)), "(literal {})")
    profile.rules += _LAST
    return profile


class Seatbelt:
    """Confines a command with a profile. Commands share the machine's `localhost` and its /tmp."""

    name = "Seatbelt"
    own_network = False
    own_tmp = False
    guards = True

    def __init__(self, *, network_open: bool) -> None:
        self._network_open = network_open

    def wrap(self, command: Sequence[str], confinement: Confinement) -> Launch:
        profile = _profile(confinement, network_open=self._network_open)
        parameters = [f"-D{name}={path}" for path, name in profile.parameters.items()]
        return Launch([PROGRAM, "-p", "\n".join(profile.rules), *parameters, "--", *command])

    def socket(self, family: int, kind: int, protocol: int) -> socket.socket:
        return socket.socket(family, kind, protocol)

    def leak(self, *, strict: bool) -> str | None:
        return None

    def limits(self) -> list[str]:
        return [] if self._network_open else ["listening on a port"]

    def close(self) -> None:
        pass
