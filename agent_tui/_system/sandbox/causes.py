"""Telling from a command's output that the sandbox may have stopped it, and what the model can do about that."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from agent_tui._protocol.text import one_line
from agent_tui._system.sandbox.sandbox import Sandbox
from agent_tui._system.temp import TMP, names_in

_OUTSIDE = "run it again with outside_sandbox"
_MOST_NAMED = 3

# What programs print. A match only decides whether the model gets a hint.
_READ_ONLY = re.compile(r"(?i)read-only file system|\bEROFS\b|device or resource busy|\bEBUSY\b")
_DENIED = re.compile(r"(?i)permission denied(?! \(publickey)|operation not permitted|\bEACCES\b|\bEPERM\b|AccessDenied")
_NOT_WRITABLE = re.compile(r"(?i)(?:\bno|not|n't|any) writ(?:e?able|e permission|e access)|n't have write permission")
_NOT_OPENED = re.compile(r"(?i)(?:failed to|unable to|cannot|could ?n.t) (?:open|create|write)")
_TROUBLE = re.compile(
    r"(?i)(?<!\b0 )(?<!\bno )\b(?:error|fail(?:ed|ure)|fatal|exception|cannot|could ?n.t|could not|unable to)\b"
    r"(?!(?:\(s\))?[:=] *0\b)"  # a test run's summary counts its failures, also where there are none
)
_PLACE_IN_CODE = re.compile(r"\w\.[a-z]{1,5}(?::|\(|\", line )\d")
_NOT_A_FILE = re.compile("unsupported file type|can only add regular")  # git, on a hidden file
_EXISTS = re.compile(r"(?i)file exists|already exists|\bEEXIST\b")
_MISSING = re.compile(r"(?i)no such file|not found|\bENOENT\b|does not exist|cannot find|can't open")
_NO_ROUTE = re.compile(
    r"(?i)network is unreachable|name resolution|name or service not known|failed to lookup address"
    r"|(?:could ?n.t|failed to|unable to) resolve (?:host|proxy|address)"  # bundlers and compilers resolve, too
    r"|\bEAI_AGAIN\b|\bENOTFOUND\b|\bENETUNREACH\b|UnknownHostException|no such host|(?:dial|write) udp"
    r"|usable wildcard IP"
)
_NOT_LISTENING = re.compile(r"(?i)connection refused|\bECONNREFUSED\b|could ?n.t connect|failed to connect")
_LOGINS = re.compile(
    r"(?i)gpg(?:-agent)?:.*(?:fail|error|no secret key|can't)|gpg failed|failed to sign|signing failed|pinentry"
    r"|couldn't (?:load public key|get agent socket)|(?:authentication|ssh)[ -]agent|error connecting to agent"
    r"|\(publickey|host key verification|could not read username|unable to locate credentials|gh auth login"
    r"|\bE401\b|\bENEEDAUTH\b|401 unauthorized"
)
_DEVICES = re.compile(
    r"(?i)/dev/(?:nvidia|dri|kvm|fuse|tty[A-Z]|video|snd|bus|net/tun|kfd)\S*.*(?:no such|denied|not |fail)"
    r"|(?:open|access).*/dev/(?:nvidia|dri|kvm|fuse|tty[A-Z]|video|snd|bus|net/tun|kfd)"
    r"|no CUDA|nvidia driver|failed to initialize NVML|cannot open display|no new privileges"
)
_SERVICES = re.compile(r"(?i)docker daemon|connect to (?:the )?(?:\w+ )?bus|\.sock\b.*(?:denied|no such)|on socket \"/")


@dataclass(frozen=True)
class Restrictions:
    """What held for one command, beyond what holds for all."""

    read_only: Sequence[Path] = ()
    denied: Sequence[Path] = ()
    refused: Sequence[str] = ()
    """The paths that it was seen to try to write, and may not."""


def causes(
    output: str, sandbox: Sandbox, restrictions: Restrictions, *, only_reads: bool, failed: bool = False
) -> list[str]:
    """Return a sentence or two for each way in which the sandbox may be behind an output."""
    found = list(_of_reading(output, sandbox, restrictions))
    if only_reads:  # the rest would be the text of some file
        return found
    found += _of_acting(output, sandbox, restrictions)
    if not found and restrictions.refused and _may_follow_from_a_refusal(output, failed=failed):
        paths = ", ".join(one_line(path, 300) for path in restrictions.refused)
        found.append(
            f"The sandbox refused its writes to {paths}. If that is the cause, have it write in the project or "
            f"$TMPDIR, or {_OUTSIDE}. The user can open a folder with sandbox_writable."
        )
    if not found and _may_be_a_refused_write(output):
        temp = "/tmp" if sandbox.has_own_tmp else "$TMPDIR (use it instead of /tmp)"
        closed = "others' processes and sockets" if sandbox.has_own_tmp else "other processes, sockets and local ports"
        found.append(
            f"The sandbox allows writes only in the project, {temp} and caches, and keeps {closed} out of reach. "
            f"If that is the cause and the command is needed, {_OUTSIDE}."
        )
    return found


def _may_follow_from_a_refusal(output: str, *, failed: bool) -> bool:
    """Many tools shrug off a refused write. So a failure that points to the code is taken to be the code's."""
    if _may_be_a_refused_write(output):
        return True
    return (failed or bool(_TROUBLE.search(output))) and not _PLACE_IN_CODE.search(output)


def _may_be_a_refused_write(output: str) -> bool:
    if any(pattern.search(output) for pattern in (_READ_ONLY, _DENIED, _NOT_WRITABLE)):
        return True
    # A tool that could not make its own folder in the home folder often reports only that a file there is missing.
    return f"{Path.home()}/." in _lines(output, _NOT_OPENED)


def _of_reading(output: str, sandbox: Sandbox, restrictions: Restrictions) -> Iterator[str]:
    refused = _lines(output, _DENIED) + _lines(output, _NOT_A_FILE)
    if names := _named(refused, restrictions.denied, sandbox):
        yield f"A deny rule closes {names}, so the sandbox hides it. Leave it out."
    elif refused and not sandbox.guards and any(map(sandbox.folder.holds, restrictions.denied)):
        yield "In this sandbox, a file made beside a denied path can be read only from the next command on."
    if names := _named(refused + _lines(output, _MISSING), sandbox.hidden(), sandbox):
        yield f"The sandbox hides {names}, which holds credentials. If the command needs them, {_OUTSIDE}."
    if sandbox.has_own_tmp:
        temp = sandbox.temp()
        unseen = [name for name in names_in(_lines(output, _MISSING)) if not os.path.lexists(temp.path / name)]
        shown = temp.show(name for name in unseen if os.path.exists(TMP / name))
        if added := [path for path in shown if path.name in unseen]:
            yield f"The sandbox has its own /tmp. From now on it shows {added[0]} too, so try again."


def kept_from(output: str, sandbox: Sandbox, restrictions: Restrictions) -> str:
    """Return the names of the read-only places in the project that a command tried to write.

    The output alone would not do: Node reports a refused `mkdir -p` as a missing folder, and installers go on.
    """
    tried = _lines(output, _READ_ONLY) + _lines(output, _DENIED) + "\n".join(restrictions.refused)
    return _named(tried, restrictions.read_only, sandbox)


def _of_acting(output: str, sandbox: Sandbox, restrictions: Restrictions) -> Iterator[str]:
    blocked = _lines(output, _READ_ONLY) + _lines(output, _DENIED)
    if names := kept_from(blocked, sandbox, restrictions):
        yield (
            f"The sandbox keeps {names} read-only for a command that nobody was asked about. If that write is needed, "
            f"make it directly (with a file tool, or `git config`), or {_OUTSIDE}. Either asks the user."
        )
    elif theirs := _others_in_tmp(blocked, sandbox):
        yield f"{theirs[0]} is somebody else's, so the sandbox keeps it read-only. Use another name, or {_OUTSIDE}."
    in_tmp = [TMP / name for name in names_in(_lines(output, _EXISTS) + blocked)]
    if not sandbox.has_own_tmp and any(not _holds_ours(path, sandbox) for path in in_tmp):
        yield f"In this sandbox, /tmp takes only new files that the command names. Use $TMPDIR, or {_OUTSIDE}."
    if _LOGINS.search(output):
        yield f"The sandbox hides keys, logins and signing agents. If the command needs them, {_OUTSIDE}."
    if _DEVICES.search(output):
        yield f"The sandbox has no devices, display or sudo. If the command needs them, {_OUTSIDE}."
    if _SERVICES.search(output):
        yield f"The sandbox closes the sockets of this machine's services. If the command needs one, {_OUTSIDE}."
    if sandbox.settings.sandbox_network:
        return
    if _NO_ROUTE.search(output):
        yield (
            "The sandbox reaches the network only through $HTTPS_PROXY, and has no DNS or SSH. Have the program use "
            f"that proxy, or {_OUTSIDE}."
        )
    if _NOT_LISTENING.search(output):
        yield (
            "The sandbox may be the cause: a service of this machine is reached only if it is running and the user "
            f'allows its port, as with sandbox_hosts = ["localhost:PORT"]. Start a server as a job, or {_OUTSIDE}.'
        )


def _others_in_tmp(text: str, sandbox: Sandbox) -> list[Path]:
    """Return the entries of the real /tmp that the sandbox shows read-only and that a text mentions."""
    return [path for path in sandbox.temp().show(()) if str(path) in text and not _holds_ours(path, sandbox)]


def _holds_ours(path: Path, sandbox: Sandbox) -> bool:
    return any(each.is_relative_to(path) for each in sandbox.covered())


def _lines(output: str, pattern: re.Pattern[str]) -> str:
    if not pattern.search(output):
        return ""
    return "".join(f"{line}\n" for line in output.splitlines() if pattern.search(line))


def _named(text: str, paths: Sequence[Path], sandbox: Sandbox) -> str:
    """Return the names of those paths that a text mentions."""
    if not text:
        return ""
    found = [path for path in paths if re.search(rf"(?<![\w.-]){re.escape(_short(path, sandbox))}(?![\w-])", text)]
    return ", ".join(one_line(sandbox.folder.name(path), 100) for path in found[:_MOST_NAMED])


def _short(path: Path, sandbox: Sandbox) -> str:
    """Return the end of a path by which a program would name it from any of the project's folders."""
    tops = [top for top in sandbox.covered() if top in path.parents]
    return str(path.relative_to(tops[0] if tops else Path("/")))
