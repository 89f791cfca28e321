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
_KILL_ROUNDS = 8
_POLL_SECONDS = 0.005


def descendants(ancestor: int) -> list[int]:
    """Return the ids of all processes below one. Without Linux's /proc, none are found."""
    if not os.path.isdir("/proc/self"):
        return []
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                after_name = file.read().rpartition(b")")[2]  # a program's name may hold spaces and brackets
            parent = int(after_name.split()[1])
        except (OSError, IndexError):
            continue
        children.setdefault(parent, []).append(int(name))
    found = list(children.get(ancestor, ()))
    for pid in found:  # the list grows as it is walked
        found += children.get(pid, ())
    return found


def _send(pid: int, number: int) -> bool:
    """Send a signal, and return whether anything received it."""
    try:
        os.kill(pid, number)
    except OSError:
        return False
    return True


class _ProcessTree:
    """The command and all that it has started."""

    def __init__(self, child: int, channel: int) -> None:
        self._child = child
        self._channel = channel

    def alive(self) -> bool:
        """Collect those that have ended, and say whether any is left."""
        try:
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if not pid:
                    return True
                if pid == self._child:
                    self._report(os.waitstatus_to_exitcode(status))
        except ChildProcessError:
            # Only Linux hands orphans to us. Elsewhere, ask whether the process group is empty.
            return sys.platform != "linux" and _send(-self._child, 0)

    def _report(self, status: int) -> None:
        try:
            os.write(self._channel, b"%d\n" % status)
        except OSError:
            return

    def end(self) -> None:
        """Ask them all to end, then kill them: repeatedly, since one may start another meanwhile."""
        for attempt in range(1 + _KILL_ROUNDS):
            number = signal.SIGKILL if attempt else signal.SIGTERM
            for pid in (-self._child, *descendants(os.getpid())):
                _send(pid, number)
            deadline = time.monotonic() + _GRACE_SECONDS
            while time.monotonic() < deadline:
                if not self.alive():
                    return
                time.sleep(_POLL_SECONDS)


def main() -> None:
    channel = int(sys.argv[1])
    command = sys.argv[2:]
    os.set_inheritable(channel, False)
    if sys.platform == "linux":
        import ctypes

        # A daemon that leaves its parent and its process group is then handed to us, not to init.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # Signals arrive as bytes on this pipe, so that one `select` waits for them and for the channel.
    signals, signal_writer = os.pipe()
    os.set_blocking(signal_writer, False)
    signal.set_wakeup_fd(signal_writer, warn_on_full_buffer=False)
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
    tree = _ProcessTree(child, channel)
    timeout = None if sys.platform == "linux" else 0.5  # elsewhere, no signal tells of an orphan's end
    while tree.alive():
        ready, _, _ = select.select([channel, signals], [], [], timeout)
        if channel in ready or (signals in ready and set(os.read(signals, 4096)) != {signal.SIGCHLD}):
            tree.end()
            break


if __name__ == "__main__":
    main()
    os._exit(0)
