"""The scan tool and /scan."""

import os
import re
from functools import partial

from agent_tui._features.scan.tool import Scanning, scan_tool
from agent_tui._protocol.errors import UsageError
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.responses import Perform

_FILE = r"""@?(?:"(?P<double>[^"]+)"|'(?P<single>[^']+)'|(?P<bare>(?:\\ |\S)+))"""


async def attach(context: FeatureContext) -> None:
    context.add_tool(scan_tool(context))
    context.add_command(
        "scan", "QUESTION FILE", "Count the records that match, judging every one", partial(_scan, context)
    )


def _scan(context: FeatureContext, argument: str) -> Perform:
    """The question needs no quotes, and the file may stand first."""
    fresh = re.search(r"(?<!\S)--fresh(?!\S)", argument)
    rest, readings = argument.replace(fresh[0], "", 1).strip() if fresh else argument.strip(), []
    for form in (rf"(?P<question>.+?)\s+{_FILE}", rf"{_FILE}\s+(?P<question>.+)"):
        if match := re.fullmatch(form, rest, re.DOTALL):
            file = match["double"] or match["single"] or match["bare"].replace("\\ ", " ")
            readings.append((re.sub(r"""(?s)^(["'])(.*)\1$""", r"\2", match["question"]), file))
    if not readings:
        raise UsageError("Write /scan QUESTION FILE, such as /scan Which are about billing? tickets.csv")
    found = (each for each in readings if os.path.isfile(context.folder.find(each[1])[0]))
    question, file = next(found, readings[0])
    return Perform(f"/scan {argument}", Scanning(context, question, file, fresh=bool(fresh)).turn)
