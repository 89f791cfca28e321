"""Runs one command and outlives everything that it starts. It runs without site-packages, and imports next to nothing.

The program's exit status is written to a socket, followed by a NUL and a path for each write that the sandbox refused.
When the other end closes, on request or because the agent died, every descendant is ended. The arguments are these
options, then `--`, then the program and its own arguments:

    channel=N        the socket's descriptor
    log=N            the descriptor of a write log
    writes=HOW       note the command's writes: `always`, or `if-harmless` where that does not break `sudo`
    portable=        find descendants as on a system that does not hand orphans to us
    confine WORD...  the rest, up to the `--`, is for the sandbox
"""

import os
import select
import sys
import time

from agent_tui._system.descendants import MARK, descendants
from agent_tui._system.write_log import STARTED, LogWriter

# Every command waits for this module to load, and `signal` and `typing` would each double that time.
TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal

    from agent_tui._system.linux.notifications import Listener
    from agent_tui._system.linux.refusals import Refusals
    from agent_tui._system.linux.witness import Witness
else:
    import _signal as signal

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 0.25
_KILL_ROUNDS = 8
_POLL_SECONDS = 0.005
_ORPHAN_SECONDS = 1
_IGNORED = (signal.SIGPIPE, signal.SIGXFSZ)
"""Python ignores these, and the command would inherit that."""


class _Supervisor:
    """The command and all that it has started."""

    def __init__(self, options: dict[str, str], confinement: list[str]) -> None:
        self._channel = int(options["channel"])
        self._log = LogWriter(int(options["log"])) if "log" in options else None
        self._portable = "portable" in options
        self._confinement = confinement
        self._ports = [word for word in confinement if word.startswith("ports=")]
        """The sandbox's `ports=` word. There is one only where the command has no network of its own."""
        self._child = 0
        self._status: int | None = None
        """The command's exit status, until it is reported."""
        self._listener: Listener | None = None
        self._witness: Witness | None = None
        self._refusals: Refusals | None = None
        self._poll = select.poll()
        for name in {"channel", "log"} & options.keys():
            os.set_inheritable(int(options[name]), False)
        if not self._portable:
            import ctypes

            # A daemon that leaves its parent and its process group is then handed to us, not to init.
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        if self._log and "writes" in options:
            self._listen(self._log, needs_privileges=options["writes"] != "always")

    def _listen(self, log: LogWriter, *, needs_privileges: bool) -> None:
        from agent_tui._system.linux.notifications import listen
        from agent_tui._system.linux.witness import Witness

        if self._confinement:
            from agent_tui._system.linux.refusals import Refusals

            self._refusals = Refusals(self._confinement)
        sys.dont_write_bytecode = True  # from here on, a write of our own would wait for our own answer
        self._listener = listen(
            needs_privileges=needs_privileges, is_confined=bool(self._confinement), connects=bool(self._ports)
        )
        if self._listener:
            self._witness = Witness(self._listener, log, self._refusals)
            self._poll.register(self._listener.descriptor, select.POLLIN)
            if self._ports:
                self._confinement.append("mute-udp=")

    def run(self, command: list[str]) -> None:
        """Start the command, and return when nothing of it is left."""
        # Signals arrive as bytes on this pipe, so that one `poll` waits for them and for the channel.
        signals, signal_writer = os.pipe()
        os.set_blocking(signal_writer, False)
        signal.set_wakeup_fd(signal_writer, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            signal.signal(number, lambda *_: None)
        if self._log:
            self._log.add(STARTED)
            self._log.flush()
        self._start(command)
        for descriptor in (self._channel, signals):
            self._poll.register(descriptor, select.POLLIN)
        asked_to_end = False
        while not asked_to_end and self._is_alive():
            self._report()
            ready = self._wait(_ORPHAN_SECONDS if self._portable else None)  # there, no signal tells of an orphan
            asked_to_end = self._channel in ready
            if signals in ready and set(os.read(signals, 4096)) != {signal.SIGCHLD}:
                asked_to_end = True
        if asked_to_end:
            for descriptor in (self._channel, signals):
                self._poll.unregister(descriptor)
            self._end()
        if self._witness:
            self._witness.finish()
        if self._log:
            self._log.end()
        self._report()

    def _start(self, command: list[str]) -> None:
        if self._portable:
            os.environ[MARK] = str(os.getpid())
        if self._confinement:
            self._start_confined(command)
            return
        try:
            self._child = os.posix_spawnp(command[0], command, os.environ, setpgroup=0, setsigdef=_IGNORED)
        except OSError as error:
            self._status = _not_started(command[0], error)

    def _start_confined(self, command: list[str]) -> None:
        from agent_tui._system.linux import confine, kernel

        self._child = os.fork()
        if self._child:
            return
        status = kernel.SETUP_FAILED
        try:
            signal.set_wakeup_fd(-1)
            for number in (*_IGNORED, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)
            os.setpgid(0, 0)
            confine.apply(self._confinement)
            os.execvp(command[0], command)
        except OSError as error:
            status = _not_started(command[0], error)
        finally:
            os._exit(status)

    def _wait(self, seconds: float | None) -> list[int]:
        """Answer the command's calls until another descriptor is ready or the time is up. Return those that are."""
        deadline = None if seconds is None else time.monotonic() + seconds
        while True:
            pauses = [self._witness.pause() if self._witness else None]
            if deadline is not None:
                pauses.append(max(deadline - time.monotonic(), 0))
            milliseconds = min((1000 * pause for pause in pauses if pause is not None), default=None)
            ready = [descriptor for descriptor, _ in self._poll.poll(milliseconds)]
            is_idle = not ready
            if self._listener and self._listener.descriptor in ready:
                ready.remove(self._listener.descriptor)
                self._answer_call()
            if self._witness:
                self._witness.catch_up(is_idle=is_idle)
            if ready or (deadline is not None and time.monotonic() >= deadline):
                return ready

    def _answer_call(self) -> None:
        assert self._listener and self._witness
        waiting = self._listener.receive()
        if waiting is None:
            return
        if waiting.signal:
            from agent_tui._system.linux.signals import relay

            self._listener.answer(waiting, is_done=relay(*waiting.signal))
        elif waiting.connects:
            from agent_tui._system.linux import connects

            error = connects.relay(self._listener, waiting, self._ports[0])
            self._listener.answer(waiting, is_done=error is not None, error=error or 0)
        elif waiting.datagrams:
            from agent_tui._system.linux.datagrams import give_mute_socket

            give_mute_socket(self._listener, waiting)
        else:
            self._witness.take(waiting)

    def _is_alive(self) -> bool:
        """Collect those that have ended, and say whether any is left."""
        try:
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if not pid:
                    return True
                if pid == self._child:
                    self._status = os.waitstatus_to_exitcode(status)
        except ChildProcessError:
            return self._portable and bool(self._descendants())

    def _descendants(self) -> list[int]:
        return descendants(os.getpid(), portable=self._portable)

    def _report(self) -> None:
        """Tell the agent the exit status, once there is one."""
        if self._status is not None:
            status = self._status
            self._status = None
            refused = self._refusals.paths if self._refusals else []
            try:
                os.write(self._channel, b"\0".join([b"%d" % status, *refused]))
            except OSError:
                return

    def _end(self) -> None:
        """Ask them all to end, then kill them: repeatedly, since one may start another meanwhile."""
        for attempt in range(1 + _KILL_ROUNDS):
            number = signal.SIGKILL if attempt else signal.SIGTERM
            for pid in (-self._child, *self._descendants()):
                self._send(pid, number)
            deadline = time.monotonic() + _GRACE_SECONDS
            while time.monotonic() < deadline:
                if not self._is_alive():
                    return
                self._wait(_POLL_SECONDS)

    def _send(self, pid: int, number: int) -> None:
        if self._listener:
            self._listener.send_signal(pid, number)
            return
        try:
            os.kill(pid, number)
        except OSError:
            return


def _not_started(program: str, error: OSError) -> int:
    """Report a program that could not be started as a shell would, and return the exit status."""
    os.write(2, os.fsencode(f"{program}: {error.strerror}\n"))
    return 127 if isinstance(error, FileNotFoundError) else 126


def main() -> None:
    end = sys.argv.index("--")
    own = sys.argv[1:end]
    confine_at = own.index("confine") if "confine" in own else len(own)
    options = {name: value for name, _, value in (word.partition("=") for word in own[:confine_at])}
    _Supervisor(options, own[confine_at + 1 :]).run(sys.argv[end + 1 :])
    os._exit(0)
