"""Attaches scan to a session: its tool, and /scan."""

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
    rest, fresh = re.subn(r"(?<!\S)--fresh(?!\S)", "", argument, count=1)
    question, file = _question_and_file(context, rest.strip())
    return Perform(f"/scan {argument}", Scanning(context, question, file, fresh=bool(fresh)).turn)


def _question_and_file(context: FeatureContext, text: str) -> tuple[str, str]:
    """Split what follows /scan. The question needs no quotes, and the file stands last or, if it exists, first."""
    readings = []
    for form in (rf"(?P<question>.+?)\s+{_FILE}", rf"{_FILE}\s+(?P<question>.+)"):
        if match := re.fullmatch(form, text, re.DOTALL):
            question = re.sub(r"""(?s)^(["'])(.*)\1$""", r"\2", match["question"])
            file = match["double"] or match["single"] or match["bare"].replace("\\ ", " ")
            readings.append((question, file))
    if not readings:
        raise UsageError("Write /scan QUESTION FILE, such as /scan Which are about billing? tickets.csv")
    for question, file in readings:
        path, _ = context.folder.find(file)
        if os.path.isfile(path):
            return question, file
    return readings[0]
