"""What a command would do, for its card: from a trial where the system allows one, else from its arguments."""

import json
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from agent_tui._protocol.effects import ShellLine
from agent_tui._protocol.events import Preview
from agent_tui._system.folder import outermost, real
from agent_tui._system.process import Collected, Process
from agent_tui._system.sandbox.estimate import estimate
from agent_tui._system.sandbox.helpers import helper
from agent_tui._system.sandbox.preview_text import PreviewWriter, with_outside
from agent_tui._system.sandbox.sandbox import Sandbox
from agent_tui._system.sandbox.tracked import Earlier, TrackedFiles
from agent_tui._system.threads import in_thread

# What a trial may use.
SECONDS = 10
MEMORY_BYTES = 2_000_000_000
DISK_BYTES = 500_000_000

_MAX_ESTIMATED = 50_000
_STOPPED = {
    "time": "it was still running when its time was up",
    "memory": "it reached the limit on memory or processes",
    "disk": "it reached the limit on disk space",
    "count": "it changes more files than are counted",
    "leftover": "it left processes running, which may change more",
}


class Previewer:
    """Previews one shell line. `mask` hides the secrets in a file's text."""

    def __init__(
        self, sandbox: Sandbox, line: ShellLine, mask: Callable[[str, Path], str], earlier: Earlier | None = None
    ) -> None:
        self._sandbox = sandbox
        self._line = line
        self._tracked = TrackedFiles(sandbox.folder.root, earlier)
        self._writer = PreviewWriter(sandbox.folder, self._tracked, mask)

    async def preview(self, command: Sequence[str], environment: Mapping[str, str], confined: bool) -> Preview:
        """Find out what the command would change. `confined` says whether the real run is as cut off as a trial."""
        if not self._sandbox.can.namespaces:
            return await in_thread(lambda: self._from_arguments("this system allows no trial"))
        report = await run_trial(self._sandbox, command, environment)
        if "error" in report:
            return await in_thread(lambda: self._from_arguments(f"the trial failed ({report['error']})"))
        return await in_thread(lambda: self._from_report(report, confined=confined))

    def _from_arguments(self, why_no_trial: str) -> Preview:
        changes = estimate(self._line, self._sandbox.folder.root, self._tracked)
        found = list(dict.fromkeys(islice(changes, _MAX_ESTIMATED)))
        if not found:
            return Preview("failed", caveat=f"What it changes is not known: {why_no_trial}.")
        caveat = f"Only what the arguments of well-known commands match, since {why_no_trial}."
        return self._writer.write("estimate", found, contents={}, caveat=caveat)

    def _from_report(self, report: dict[str, Any], *, confined: bool) -> Preview:
        caveat = ""
        if why := _why_incomplete(report):
            caveat = f"It may do more: {why}."
        elif not confined:
            caveat = "What it does outside the folder is not shown."
        preview = self._writer.write(
            "partial" if caveat else "complete", report["changes"], contents=report["contents"], caveat=caveat
        )
        return with_outside(preview, report["outside"])


async def run_trial(
    sandbox: Sandbox, command: Sequence[str], environment: Mapping[str, str], *, seconds: float | None = None
) -> dict[str, Any]:
    """Run the `trial` helper, and return its report."""
    seconds = seconds or SECONDS
    output = Collected()
    with TemporaryDirectory(prefix="agent-tui-") as scratch:
        request = {
            "scratch": real(scratch),
            "writable": sandbox.writable(),
            "hidden": sandbox.hidden(),
            "temp": sandbox.temp().path,
            "folder": sandbox.folder.root,
            "covered": outermost(sandbox.covered()),  # or some changes would be counted twice
            "seconds": seconds,
            "memory": MEMORY_BYTES,
            "disk": DISK_BYTES,
        }
        arguments = [*helper("linux.trial"), json.dumps(request, default=str), *command]
        process = Process(arguments, sandbox.folder.root, environment, output)
        await process.status_within(seconds + 2 * SECONDS)  # it also has to set up its view, and to compare afterwards
    try:
        return dict(json.loads(output.tail))
    except ValueError:
        return {"error": "it gave no report"}


def _why_incomplete(report: dict[str, Any]) -> str:
    """Say why the real run may change more than the trial did, or return ""."""
    if report["renames"]:
        return "a trial cannot rename a folder"
    if report["stopped"]:
        return _STOPPED[report["stopped"]]
    if report["status"]:
        return f"it exited with status {report['status']}"
    if report["failed_step"]:
        return f"a step of it ended with status {report['failed_step']}, which the real run may not"
    return ""
