"""Attaches scan to a session: its tool, and /scan."""

import os
import re
from functools import partial

from msgspec import structs

from agent_tui._features.scan.query import names_in
from agent_tui._features.scan.tool import Options, Scanning, scan_tool
from agent_tui._protocol.errors import UsageError
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.responses import Perform, leading_options

_FILE = r"""@?(?:"(?P<double>[^"]+)"|'(?P<single>[^']+)'|(?P<bare>(?:\\ |\S)+))"""


async def attach(context: FeatureContext) -> None:
    context.add_tool(scan_tool(context))
    context.add_command("scan", "QUESTION FILE", "Count, group or sum the records that match", partial(_scan, context))


def _scan(context: FeatureContext, argument: str) -> Perform:
    rest, fresh = re.subn(r"(?<!\S)--fresh(?!\S)", "", argument, count=1)
    options, rest = leading_options(rest.strip(), Options)
    categories = names_in(",".join(options.categories))
    options = structs.replace(options, categories=categories, fresh=bool(fresh))
    alone = re.fullmatch(_FILE, rest)
    if options.all and alone:
        question = ""
        file = _file_in(alone)
    else:
        question, file = _question_and_file(context, rest)
    scanning = Scanning(context, question, file, options)
    return Perform(f"/scan {argument}", scanning.turn)


def _file_in(match: re.Match[str]) -> str:
    return match["double"] or match["single"] or match["bare"].replace("\\ ", " ")


def _question_and_file(context: FeatureContext, text: str) -> tuple[str, str]:
    """Split what follows /scan. The question needs no quotes, and the file stands last or, if it exists, first."""
    readings = []
    for form in (rf"(?P<question>.+?)\s+{_FILE}", rf"{_FILE}\s+(?P<question>.+)"):
        if match := re.fullmatch(form, text, re.DOTALL):
            question = re.sub(r"""(?s)^(["'])(.*)\1$""", r"\2", match["question"])
            readings.append((question, _file_in(match)))
    if not readings:
        raise UsageError("Write /scan QUESTION FILE, such as /scan Which are about billing? tickets.csv")
    for question, file in readings:
        path, _ = context.folder.find(file)
        if os.path.exists(path):
            return question, file
    return readings[0]
