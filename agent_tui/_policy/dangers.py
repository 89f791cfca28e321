"""The commands that are known to destroy work, or to act through a service that no sandbox or undo reaches."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile

from agent_tui._policy.requests import only_fetches, ports_on_this_machine
from agent_tui._policy.wrappers import wrapped_launches
from agent_tui._protocol.effects import ShellLine, ShellPart
from agent_tui._system.git import run_git

_Row = tuple[str, str, str]
"""Names; a pattern that the arguments must hold, each with a space on both sides; and what to say."""

_FORCE = r" (-[a-zA-Z]*f[a-zA-Z]*|--force\S*) "
_DESTRUCTIVE: Sequence[_Row] = (
    ("rm|rmdir|unlink|shred|srm|wipe|rimraf|trash", "", "deletes files"),
    ("git rm", r"^(?!.* --cached )", "deletes files"),
    ("truncate", "", "empties files"),
    (r"dd|mkfs(\..*)?|wipefs|fdisk|parted", "", "overwrites files or disks"),
    ("find", " -delete ", "deletes files"),
    ("rsync", " --(del|remove-s)", "deletes files"),
    ("tar|zip", " (--remove-files|--delete|--move) ", "deletes files"),
    ("chmod|chown|chgrp", r" (-[a-zA-Z]*R[a-zA-Z]*|--recursive) ", "changes the permissions of a whole tree"),
    ("git clean", r"^(?!.* (-[dfxX]*n[dfxX]*|--dry-run) )", "deletes untracked files"),
    ("git reset", " --(ha|me|k)", "discards changes"),
    ("git checkout", rf"{_FORCE}| -B |^(?! (-q )?(-b|--orphan|--detach|-t|--track|- $))", "can discard changes"),
    ("git switch", rf"{_FORCE}| (-C|--discard-changes) ", "discards changes"),
    ("git restore", r" (-[a-zA-Z]*W|--w)|^(?!.* (-S|--staged) )", "discards changes"),
    ("git stash", " (drop|clear) ", "deletes stashed changes"),
    ("git branch|git tag", rf"{_FORCE}| (-[a-z]*[dDMC][a-z]*|--delete) ", "deletes or replaces a reference"),
    ("git update-ref|git prune|git filter-branch|git filter-repo", "", "can discard history"),
    ("git rebase", r"^(?! --continue $)", "can discard history"),
    ("git reflog|git gc", " (expire |delete |drop |--prune)", "can discard history"),
    ("git worktree|git submodule", " (remove|deinit) ", "deletes a working tree"),
    ("git push", "", "changes a remote"),
)
_OUTSIDE: Sequence[_Row] = (
    (
        "docker(-compose)?|podman(-compose)?|nerdctl|ctr|crictl|lxc|incus|virsh|vagrant|minikube|kind",
        "",
        "controls containers or machines",
    ),
    (
        "kubectl|oc|helm|terraform|tofu|pulumi|ansible(-.*)?|aws|gcloud|gsutil|az|gh|glab|fly(ctl)?|heroku|vercel|rclone",
        "",
        "controls an outside service",
    ),
    (
        "psql|pg_(ctl|dump|dumpall|restore)|(create|drop)(db|user)|pgcli|mysql.*|mariadb.*|mycli|(redis|valkey)-cli"
        "|mongo.*|cqlsh|clickhouse.*|sqlcmd|etcdctl|rabbitmqctl",
        "",
        "talks to a database server",
    ),
    (
        "systemctl|systemd-run|service|launchctl|loginctl|supervisorctl|pm2|crontab|at|shutdown|reboot|poweroff|nmcli"
        "|dbus-send|gdbus|busctl|snap|flatpak|u?mount",
        "",
        "controls a system service",
    ),
    (
        "ssh(-add|-copy-id)?|scp|sftp|mosh|telnet|ftp|nc|ncat|netcat|socat|sendmail|mail|lpr?",
        "",
        "connects to a service or another machine",
    ),
    ("curl|wget|https?|xh", "", "sends requests to a service"),
    ("rsync", r" [^ /]+:", "connects to another machine"),
    ("git push|git send-email|git send-pack", "", "changes a remote"),
    ("git subtree|git lfs|git svn", " (push|dcommit) ", "changes a remote"),
    ("npm|pnpm|yarn|cargo|uv|poetry|twine|gem", "^ (publish|unpublish|upload|push|yank) ", "changes a registry"),
    (
        "tmux|screen|zellij|emacsclient|code|xdg-open|open|osascript|xdotool|xclip|wl-copy|pbcopy",
        "",
        "acts through another running program",
    ),
    ("kill|pkill|killall", "", "signals other processes"),
    ("sudo|doas|su|pkexec", "", "runs as another user"),
)
_SENDING_WORDS = {"push", "publish", "deploy", "upload"}
_TAKES_FILES = ("mkdir", "touch", "cp", "mv", "rm", "cd", "ls", "cat", "grep", "rg", "pytest")
_HTTP_CLIENTS = ("curl", "wget", "http", "https", "xh")
_SIGNALLERS = ("kill", "pkill", "killall")
_REVISION = re.compile(r"\w[\w./@~^+-]*")
_GIT_OPTIONS_WITH_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")


def reaches_out(line: ShellLine) -> str | None:
    """Say why a line is known to be able to act outside its own processes and files."""
    if re.search("/dev/(tcp|udp)/", line.command) and line.doubt:
        return "it opens a network connection"
    reasons = (_acts_outside(name, arguments) for part in line.parts for name, arguments in programs(part))
    return next(filter(None, reasons), None)


def destroys(part: ShellPart) -> str | None:
    """Say why a command is known to destroy work. None says nothing of what a script or an unknown program does."""
    for name, arguments in programs(part):
        if name == "git checkout" and _only_switches(arguments, part):
            continue
        if why := _match(name, arguments, _DESTRUCTIVE):
            return why
    return None


def acts_through_sandbox(part: ShellPart, is_opened: Callable[[int], bool]) -> str | None:
    """Say why a command could act outside even from a sandbox, which confines signals and asks about each host.

    `is_opened` says whether a port of this machine leads to a service of the user's, and not to the session's own.
    """
    for name, arguments in programs(part):
        if name in _SIGNALLERS:
            continue
        if name in _HTTP_CLIENTS:
            ports = ports_on_this_machine(arguments)
            if only_fetches(name, arguments) or (ports and not any(map(is_opened, ports))):
                continue
        if why := _acts_outside(name, arguments):
            return why
    return None


def _acts_outside(name: str, arguments: list[str]) -> str | None:
    if why := _match(name, arguments, _OUTSIDE):
        return why
    if name.startswith("git ") or name in _TAKES_FILES:
        return None
    # Any tool's sub-command can say that it sends something away, as in `mvn deploy` or `prisma db push`.
    leading = list(takewhile(lambda word: not word.startswith("-"), arguments[:3]))
    if sending := [word for word in leading if word in _SENDING_WORDS]:
        return f"`{name} {sending[0]}` sends something to a service"
    return None


def _only_switches(arguments: list[str], part: ShellPart) -> bool:
    """Whether `git checkout` is given a branch or a commit, where it refuses to lose changes, and not a file."""
    rest = [each for each in arguments if each not in ("-q", "--quiet")]
    if len(rest) != 1 or not _REVISION.fullmatch(rest[0]):
        return False
    name = os.path.normpath(rest[0])
    files = [path for path in part.touches if str(path).endswith(f"/{name}") and os.path.lexists(path)]
    if not files:
        return name == rest[0] and ".." not in name  # any other may be a file's name that was not recognised
    return run_git("rev-parse", "--verify", "--quiet", f"refs/heads/{name}", cwd=files[0].parent).ok


def _match(name: str, arguments: list[str], rows: Sequence[_Row]) -> str | None:
    # White space inside an argument must not pass for the gap between two.
    spaced = " ".join(["", *(re.sub(r"\s", "_", argument) for argument in arguments), ""])
    for names, needs, why in rows:
        if re.fullmatch(names, name) and re.search(needs, spaced):
            return f"`{name}` {why}"
    return None


def programs(part: ShellPart) -> Iterator[tuple[str, list[str]]]:
    """Yield each program that a command may start, unless it only reads. Git's name includes its sub-command."""
    if not part.concern:
        return
    for name, arguments in wrapped_launches(part.words):
        if arguments not in (["--help"], ["--version"]):
            yield _git_subcommand(arguments) if name == "git" else (name, arguments)


def _git_subcommand(arguments: list[str]) -> tuple[str, list[str]]:
    while arguments and arguments[0].startswith("-"):
        arguments = arguments[2:] if arguments[0] in _GIT_OPTIONS_WITH_VALUE else arguments[1:]
    subcommand = arguments[0] if arguments else ""
    return f"git {subcommand}", arguments[1:]
