"""What a command-line HTTP client is asked to do: whether it only fetches, and whether it stays on this machine."""

import re
from collections.abc import Sequence
from itertools import pairwise

from agent_tui._policy.programs import Program

# The options that send data, or that take further options from a file.
_SENDING = {
    "curl": Program(
        "dFTKQ",
        "data data-ascii data-binary data-raw data-urlencode json form form-string upload-file config quote "
        "unix-socket abstract-unix-socket mail-rcpt expand-data expand-json",
        valued="AbcCDeEHmoruUwxXyYz",
    ),
    "wget": Program("e", "post-data post-file body-data body-file execute config", valued="aoOPU"),
}
_METHOD = re.compile(r"(?:-[a-zA-Z]*?X|--request=?|--method=?)(.*)")
_LOOPBACK = re.compile(r"(?:https?://)?(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\])(?::(\d{1,5}))?(?:[/?#]\S*)?")
_ELSEWHERE = re.compile(r"\w+://.*|[\w@:-]+(\.[\w@:-]+)+([/?].*)?|--(unix-socket|abstract-unix-socket|config).*|-K")
_TAKES_TEXT = re.compile(r"-[a-zA-Z]*[dFHoTbcuw]|--(data.*|json|form|header|output|upload-file|post-.*)")


def only_fetches(name: str, arguments: Sequence[str]) -> bool:
    """Whether it sends no data, and uses no method but GET or HEAD."""
    sending = _SENDING.get(name)
    if sending is None or sending.objection(arguments):
        return False
    for argument, following in pairwise([*arguments, ""]):
        method = _METHOD.fullmatch(argument)
        if method and (method[1] or following).upper() not in ("GET", "HEAD"):
            return False
    return True


def ports_on_this_machine(arguments: Sequence[str]) -> list[int]:
    """Return the ports that it connects to, or none if it may connect to another machine. "" is an unknown word."""
    ports = []
    for before, argument in pairwise(["", *arguments]):
        if local := _LOOPBACK.fullmatch(argument):
            ports.append(int(local[1] or (443 if argument.startswith("https") else 80)))
        elif not _TAKES_TEXT.fullmatch(before) and (not argument or _ELSEWHERE.fullmatch(argument)):
            return []
    return ports
