"""scan and recurse."""

import os
import re

from agent_tui._host.responses import Perform, Slash, leading_options
from agent_tui._host.session import Session
from agent_tui._protocol.errors import UsageError
from agent_tui._recurse.tool import Options, Recursing, recurse_tool
from agent_tui._scan.tool import Scanning, scan_tool

_FILE = r"""@?(?:"(?P<double>[^"]+)"|'(?P<single>[^']+)'|(?P<bare>(?:\\ |\S)+))"""


async def attach(session: Session) -> None:
    session.kit.add(scan_tool(session.kit), recurse_tool(session.kit, session.family))
    session.offer(
        Slash("scan", "QUESTION FILE", "Count the records that match, judging every one", _scan),
        Slash("recurse", "[--file FILE] TASK", "Split a big task among agents, and verify the whole", _recurse),
    )


def _recurse(session: Session, argument: str) -> Perform:
    options, task = leading_options(argument, Options)
    if not task.strip():
        raise UsageError("Write /recurse TASK, such as /recurse --count 3 Review each package for unused code.")
    return Perform(f"/recurse {argument}", Recursing(session.kit, session.family, options.job(task)).turn)


def _scan(session: Session, argument: str) -> Perform:
    """The question needs no quotes, and the file may stand first."""
    fresh = re.search(r"(?<!\S)--fresh(?!\S)", argument)
    rest, readings = argument.replace(fresh[0], "", 1).strip() if fresh else argument.strip(), []
    for form in (rf"(?P<question>.+?)\s+{_FILE}", rf"{_FILE}\s+(?P<question>.+)"):
        if match := re.fullmatch(form, rest, re.DOTALL):
            file = match["double"] or match["single"] or match["bare"].replace("\\ ", " ")
            readings.append((re.sub(r"""(?s)^(["'])(.*)\1$""", r"\2", match["question"]), file))
    if not readings:
        raise UsageError("Write /scan QUESTION FILE, such as /scan Which are about billing? tickets.csv")
    found = (each for each in readings if os.path.isfile(session.kit.bench.folder.find(each[1])[0]))
    question, file = next(found, readings[0])
    return Perform(f"/scan {argument}", Scanning(session.kit, question, file, fresh=bool(fresh)).turn)
