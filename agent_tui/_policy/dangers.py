"""The commands that are known to destroy work, or to act through a service that no sandbox or undo reaches."""

import re
from collections.abc import Iterator, Sequence

from agent_tui._policy.wrappers import launches
from agent_tui._protocol.effects import ShellLine

_Row = tuple[str, str, str]
"""Names; a pattern that the arguments must hold, each with a space on both sides; and what to say."""

_FORCE = r" (-[a-zA-Z]*f[a-zA-Z]*|--force\S*) "
_DESTRUCTIVE: Sequence[_Row] = (
    ("rm|rmdir|unlink|shred|srm|wipe|rimraf|trash|git rm", "", "deletes files"),
    ("truncate", "", "empties files"),
    (r"dd|mkfs(\..*)?|wipefs|fdisk|parted", "", "overwrites files or disks"),
    ("find", " -delete ", "deletes files"),
    ("rsync", " --(del|remove-s)", "deletes files"),
    ("tar|zip", " (--remove-files|--delete|--move) ", "deletes files"),
    ("chmod|chown|chgrp", r" (-[a-zA-Z]*R[a-zA-Z]*|--recursive) ", "changes the permissions of a whole tree"),
    ("git clean", r"^(?!.* (-[dfxX]*n[dfxX]*|--dry-run) )", "deletes untracked files"),
    ("git reset", " --(ha|me|k)", "discards changes"),
    # `git checkout NAME` may name a file as well as a branch.
    ("git checkout", rf"{_FORCE}| -B |^(?! (-q )?(-b|--orphan|--detach|-t|--track|- $))", "can discard changes"),
    ("git switch", rf"{_FORCE}| (-C|--discard-changes) ", "discards changes"),
    ("git restore", r" (-[a-zA-Z]*W|--w)|^(?!.* (-S|--staged) )", "discards changes"),
    ("git stash", " (drop|clear) ", "deletes stashed changes"),
    ("git branch|git tag", rf"{_FORCE}| (-[a-z]*[dDMC][a-z]*|--delete) ", "deletes or replaces a reference"),
    ("git update-ref|git prune|git filter-branch|git filter-repo|git rebase", "", "can discard history"),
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
    ("git push|git send-email", "", "changes a remote"),
    ("npm|pnpm|yarn|cargo|uv|poetry|twine|gem", "^ (publish|unpublish|upload|push|yank) ", "changes a registry"),
    (
        "tmux|screen|zellij|emacsclient|code|xdg-open|open|osascript|xdotool|xclip|wl-copy|pbcopy",
        "",
        "acts through another running program",
    ),
    ("kill|pkill|killall", "", "signals other processes"),
    ("sudo|doas|su|pkexec", "", "runs as another user"),
)
_GIT_OPTIONS_WITH_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")


def destructive(line: ShellLine) -> str | None:
    """Say why a line is known to destroy work. None says nothing of what a script or an unknown program does."""
    return _first_match(line, _DESTRUCTIVE)


def reaches_out(line: ShellLine) -> str | None:
    """Say why a line is known to be able to act outside its own processes and files."""
    if re.search("/dev/(tcp|udp)/", line.command) and line.doubt:
        return "it opens a network connection"
    return _first_match(line, _OUTSIDE)


def _first_match(line: ShellLine, rows: Sequence[_Row]) -> str | None:
    for name, arguments in _programs(line):
        if arguments in (["--help"], ["--version"]):
            continue
        # White space inside an argument must not pass for the gap between two.
        spaced = " ".join(["", *(re.sub(r"\s", "_", argument) for argument in arguments), ""])
        for names, needs, why in rows:
            if re.fullmatch(names, name) and re.search(needs, spaced):
                return f"`{name}` {why}"
    return None


def _programs(line: ShellLine) -> Iterator[tuple[str, list[str]]]:
    """Yield each program that the line may start, other than plain reading. Git's name includes its sub-command."""
    for part in line.parts:
        if not part.concern:
            continue
        for name, arguments in launches(part.words):
            yield _git_subcommand(arguments) if name == "git" else (name, arguments)


def _git_subcommand(arguments: list[str]) -> tuple[str, list[str]]:
    while arguments and arguments[0].startswith("-"):
        arguments = arguments[2:] if arguments[0] in _GIT_OPTIONS_WITH_VALUE else arguments[1:]
    subcommand = arguments[0] if arguments else ""
    return f"git {subcommand}", arguments[1:]
