"""The programs that only read, and the options with which they stop doing so. All others are taken to be harmful."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

Arguments = Sequence[str]


@dataclass(frozen=True)
class Program:
    """A program that only reads, and the conditions under which that holds."""

    short: str = ""
    """The short options with which it writes, runs something, follows links or reads files named elsewhere."""
    long: str = ""
    """The long options that do so, separated by spaces."""
    accepts: Callable[[Arguments], bool] = lambda _: True
    """A further test that the arguments must pass."""
    takes_paths: bool = True
    verbatim: bool = False
    """It prints nothing of a file but whole lines, so redaction can hide a secret file's values."""
    recursive: Callable[[Arguments], bool] = lambda _: False
    """It reads the content of all files below the folders that it is given."""
    valued: str = ""
    """The short options that take a value."""

    def objection(self, arguments: Arguments) -> str | None:
        """Return the first option with which it would do more than read."""
        if self.valued:  # what follows a letter that takes a value is no option: -eREADME
            arguments = [re.sub(f"^(-[A-Za-z]*?[{self.valued}]).+", r"\1", each) for each in arguments]
        # `--text` is an option of its own, not short for `--textconv`.
        return find_option([each for each in arguments if each != "--text"], self.short, self.long)


def find_option(arguments: Arguments, short: str, long: str = "") -> str | None:
    """Return the first of these options, also where it stands in a cluster (`-no`) or is abbreviated (`--outp`)."""
    for argument in arguments:
        name = argument.partition("=")[0]
        if name.startswith("--"):
            if name[2:] and any(option.startswith(name[2:]) for option in long.split()):
                return name
        elif argument.startswith("-"):
            for letter in argument[1:]:
                if letter in short:
                    return f"-{letter}"
    return None


def operands(arguments: Arguments) -> list[str]:
    """Return the arguments that are not options."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return [each for each in arguments[:end] if each == "-" or not each.startswith("-")] + [*arguments[end + 1 :]]


# The scripts of sed and awk that can only print. Both languages can also write files and run commands.
_ADDRESS = r"(?:\d+|\$|/(?:[^/\\\[\n]|\\.|\[[^]/\n]+\])*/)"
_SUBSTITUTE = "|".join(
    r"s/(?:[^/\\\[\n]|\\.|\[[^]/\n]+\])*/(?:[^/\\\n]|\\.)*/[gIip\d]*".replace("/", each)
    for each in ("/", r"\|", "#", ",")
)
_SED_SCRIPT = re.compile(rf"(?:(?:{_ADDRESS}(?:,(?:{_ADDRESS}|\+\d+))?)? ?(?:[pdq=]|{_SUBSTITUTE})(?:; ?|$))+")
_AWK_REACHES_OUT = re.compile(r"system|getline|ARG[VC]|SYMTAB|@")
_AWK_STRING = r'"(?:[^"\\\n]|\\.)*"'
_FIND_ACTIONS = ("-exec", "-ok", "-delete", "-fprint", "-fls", "-follow", "-L", "-files0-from")


def _awk_only_prints(script: str) -> bool:
    """Whether an awk program can neither run a command, nor open a file of its own choosing."""
    if _AWK_REACHES_OUT.search(script):
        return False
    if not re.search(r"print.*[>|]", script, re.DOTALL):
        return True
    # It matters where each `print` ends. That is only clear if no pattern or comment can hide a quote or a brace.
    bare = re.sub(_AWK_STRING, "", script)
    return not re.search(r'["/#\\]|print[^;}]*[>|]', bare)


def _script(only_prints: Callable[[str], object], flags: str) -> Callable[[Arguments], bool]:
    """Accept options that match `flags`, then one script that only prints, then files."""

    def accepts(arguments: Arguments) -> bool:
        rest = list(arguments)
        while rest and re.fullmatch(flags, rest[0]):
            rest = rest[2:] if rest[0] in ("-F", "-v") else rest[1:]
        if rest[:1] == ["-e"]:
            del rest[0]
        # To gawk, a file below /inet is a network connection.
        return bool(rest and only_prints(rest[0]) and not any(each.startswith(("-", "/inet")) for each in rest))

    return accepts


def _one_operand(valued: str) -> Callable[[Arguments], bool]:
    """Accept at most one operand, since a second would be written to. A number follows each option in `valued`."""

    def accepts(arguments: Arguments) -> bool:
        rest = list(arguments)
        while re.fullmatch(f"-[{valued}] [0-9]+", " ".join(rest[:2])):
            del rest[:2]
        return len(operands(rest)) <= 1

    return accepts


def _recurses(arguments: Arguments) -> bool:
    return bool(find_option(arguments, "rd", "recursive directories"))


def _only(*options: str) -> Program:
    """A program that only reads when it is given just one of these, with which it prints its version."""
    return Program(accepts=lambda arguments: len(arguments) == 1 and arguments[0] in options, takes_paths=False)


def _no_arguments(arguments: Arguments) -> bool:
    return not arguments


def _always(_: Arguments) -> bool:
    return True


def _plain_printf(arguments: Arguments) -> bool:
    """Refuse `-v` and `%n`, which set a variable."""
    return not any(re.match(r"-v|.*%[^a-zA-Z]*n", each) for each in arguments[:2])


def _only_formats(arguments: Arguments) -> bool:
    """Refuse any operand of `date` but a format, since it would set the clock."""
    return all(each.startswith("+") for each in operands(arguments))


def _no_modules(arguments: Arguments) -> bool:
    """Refuse a jq filter that loads other files."""
    return not any(re.search("import|include", each) for each in arguments)


_WITHOUT_PATHS = (
    "echo pwd true false : whoami id uname nproc uptime basename dirname seq sleep tr which type printenv free "
    "locale exit"
).split()
_GREP = Program("R", "dereference-recursive", verbatim=True, recursive=_recurses, valued="e")
PROGRAMS: dict[str, Program] = {
    **dict.fromkeys(_WITHOUT_PATHS, Program(takes_paths=False)),
    **dict.fromkeys(("cat", "stat", "realpath", "readlink", "df", "head", "tail", "nl", "tac"), Program(verbatim=True)),
    **dict.fromkeys(("cut", "paste", "comm", "cmp", "column", "rev", "fold", "od", "strings", "expand"), Program()),
    **dict.fromkeys(("md5sum", "sha1sum", "sha256sum", "sha512sum", "shasum"), Program("c", "check", verbatim=True)),
    **dict.fromkeys(("grep", "egrep", "fgrep"), _GREP),
    **dict.fromkeys(("python", "python3", "pip", "pip3", "uv", "bash", "cargo", "rustc"), _only("--version", "-V")),
    **dict.fromkeys(("node", "npm", "gcc", "g++", "cc", "clang", "make", "perl"), _only("--version", "-v", "-V")),
    **dict.fromkeys(("java", "javac", "cmake"), _only("--version", "-version")),
    **dict.fromkeys(("ruby", "php"), _only("--version", "-v")),
    "go": _only("version"),
    "ps": Program(accepts=lambda given: bool(re.fullmatch(r"-[efAaux]+|[auxw]*", " ".join(given))), takes_paths=False),
    "cd": Program(accepts=lambda arguments: len(arguments) == 1 and not arguments[0].startswith("-")),
    "env": Program(accepts=_no_arguments),
    "command": Program(accepts=lambda arguments: arguments[:1] in (["-v"], ["-V"]), takes_paths=False),
    "set": Program(accepts=lambda arguments: all(re.fullmatch(r"-[eux]*o?|pipefail", each) for each in arguments)),
    "printf": Program(accepts=_plain_printf, takes_paths=False),
    "test": Program("vR", verbatim=True),
    "date": Program("sf", "set file", accepts=_only_formats, valued="I"),
    "hostname": Program(accepts=_no_arguments),
    "ls": Program("L", "dereference", verbatim=True),
    "du": Program("L", "dereference files0-from", verbatim=True),
    "wc": Program("", "files0-from", verbatim=True),
    "tree": Program("olR", "fromfile", verbatim=True),
    "file": Program("Cfmz", "compile files-from magic-file uncompress", verbatim=True),
    "sort": Program("oT", "output compress-program temporary-directory files0-from", verbatim=True),
    "uniq": Program(accepts=_one_operand("fsw"), verbatim=True),
    "xxd": Program("r", accepts=_one_operand("lsgc")),
    "diff": Program("rl", "recursive paginate"),
    "jq": Program("L", "library-path", accepts=_no_modules),
    "rg": Program("Lz", "pre pre-glob follow hostname-bin search-zip", verbatim=True, recursive=_always),
    "find": Program(accepts=lambda arguments: not any(a.startswith(_FIND_ACTIONS) for a in arguments), verbatim=True),
    "sed": Program(accepts=_script(_SED_SCRIPT.fullmatch, r"-[nEr]+")),
    "awk": Program(accepts=_script(_awk_only_prints, r"-[Fv].*")),
}


def _listing(flags: str) -> Callable[[Arguments], bool]:
    """Accept the forms of `git branch` and `git tag` that list. An operand creates, unless a flag makes it a filter."""
    filters = {"-l", "--list", "--contains", "--merged", "--no-merged", "--points-at"}

    def accepts(arguments: Arguments) -> bool:
        options = {argument.partition("=")[0] for argument in arguments if argument.startswith("-")}
        known = all(
            option in filters or re.fullmatch(f"{flags}|--(no-)?color|--sort|--format", option) for option in options
        )
        return known and (not operands(arguments) or bool(options & filters))

    return accepts


def _starts(*allowed: str) -> Callable[[Arguments], bool]:
    """Accept arguments that begin with one of these words."""
    return lambda arguments: (arguments[0] if arguments else "") in allowed


def _gets_setting(arguments: Arguments) -> bool:
    one_name = len(arguments) == 1 and bool(re.fullmatch(r"\w+\.[\w.]+", arguments[0]))
    return one_name or (bool(arguments) and arguments[0] in ("--get", "--get-all", "--list", "-l", "get", "list"))


_GIT_RISKS = "output ext-diff textconv filters open-files-in-pager help show-signature"
_GIT_QUERIES = (
    "status ls-files ls-tree rev-parse rev-list describe shortlog merge-base show-ref name-rev for-each-ref "
    "check-ignore count-objects --version version"
).split()
GIT: dict[str, Program] = {
    **dict.fromkeys(_GIT_QUERIES, Program(long=_GIT_RISKS, verbatim=True)),
    **dict.fromkeys(("log", "diff", "show", "blame", "cat-file"), Program("", _GIT_RISKS, recursive=_always)),
    "grep": Program("O", _GIT_RISKS, recursive=_always),
    "branch": Program(accepts=_listing("-[arv]+|--all|--remotes|--verbose|--show-current")),
    "tag": Program(accepts=_listing(r"-n\d*")),
    "remote": Program(accepts=lambda arguments: list(arguments) in ([], ["-v"]) or arguments[0] == "get-url"),
    "stash": Program("", _GIT_RISKS, _starts("list", "show"), recursive=_always),
    "worktree": Program(accepts=_starts("list")),
    "reflog": Program("", _GIT_RISKS, lambda arguments: not {"expire", "delete", "drop", "write"} & {*arguments}),
    "config": Program("e", "edit", _gets_setting),
}

DESTROYERS = {
    "rm": "deletes files",
    "rmdir": "deletes folders",
    "unlink": "deletes a file",
    "shred": "destroys files",
    "mv": "can overwrite files",
    "cp": "can overwrite files",
    "dd": "can overwrite files and disks",
    "truncate": "empties files",
    "tee": "overwrites files",
    "ln": "can replace files",
    "rsync": "can delete files",
    "chmod": "changes permissions",
    "chown": "changes owners",
    "kill": "ends processes",
    "pkill": "ends processes",
    "killall": "ends processes",
    "sudo": "runs as another user",
    "curl": "uses the network",
    "wget": "uses the network",
    "ssh": "runs commands elsewhere",
    "scp": "copies files elsewhere",
    "git clean": "deletes untracked files",
    "git reset": "can discard changes",
    "git restore": "can discard changes",
    "git checkout": "can discard changes",
    "git switch": "can discard changes",
    "git push": "changes a remote",
    "git rebase": "rewrites history",
    "git rm": "deletes files",
}
"""Known to be able to destroy something, with what to say of each."""
