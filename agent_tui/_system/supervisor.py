"""Runs one command and outlives everything that it starts. Run as a script, on the standard library alone.

Arguments: a socket's descriptor, then the program and its arguments. The program's exit status is written to the
socket. When the other end closes, on request or because the agent died, every descendant is ended.
"""

import os
import select
import sys
import time

# Every command waits for this script to start, and `signal` and `typing` would each double that time.
TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 0.25


def descendants(ancestor: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for name in os.listdir("/proc") if os.path.isdir("/proc/self") else ():
        if name.isdigit():
            try:
                with open(f"/proc/{name}/stat", "rb") as file:
                    children.setdefault(int(file.read().rpartition(b")")[2].split()[1]), []).append(int(name))
            except (OSError, IndexError):
                continue
    found = list(children.get(ancestor, ()))
    for pid in found:
        found += children.get(pid, ())
    return found


def _send(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except OSError:
        return False
    return True


class _Family:
    def __init__(self, child: int, channel: int) -> None:
        self._child = child
        self._channel = channel

    def alive(self) -> bool:
        """Collect those that have ended, and say whether any is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._child:
                    self._report(os.waitstatus_to_exitcode(ended[1]))
        except ChildProcessError:
            return sys.platform != "linux" and _send(-self._child, 0)
        return True

    def _report(self, status: int) -> None:
        try:
            os.write(self._channel, b"%d\n" % status)
        except OSError:
            return

    def end(self) -> None:
        for number in (signal.SIGTERM, *[signal.SIGKILL] * 8):
            for pid in (-self._child, *descendants(os.getpid())):
                _send(pid, number)
            deadline = time.monotonic() + _GRACE_SECONDS
            while time.monotonic() < deadline:
                if not self.alive():
                    return
                time.sleep(0.005)


def main() -> None:
    channel, command = int(sys.argv[1]), sys.argv[2:]
    os.set_inheritable(channel, False)
    if sys.platform == "linux":
        import ctypes

        # A daemon that leaves its parent and its process group is then handed to us, not to init.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    wake, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    try:
        child = os.posix_spawnp(
            command[0], command, os.environ, setpgroup=0, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ)
        )
    except OSError as error:  # reported as a shell would
        os.write(2, os.fsencode(f"{command[0]}: {error.strerror}\n"))
        os.write(channel, b"127\n" if isinstance(error, FileNotFoundError) else b"126\n")
        return
    family = _Family(child, channel)
    while family.alive():
        ready = select.select([channel, wake], [], [], None if sys.platform == "linux" else 0.5)[0]
        if channel in ready or (wake in ready and set(os.read(wake, 4096)) != {signal.SIGCHLD}):
            family.end()
            break


if __name__ == "__main__":
    main()
    os._exit(0)
