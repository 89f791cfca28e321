"""Finding and running ripgrep."""

import asyncio
import shutil
import sysconfig
from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from pathlib import Path

from agent_tui._protocol.errors import ToolError

_RECORD_BYTES = 64 << 20


def find_ripgrep() -> str | None:
    """The copy installed with us comes first: its version is known."""
    return shutil.which("rg", path=sysconfig.get_path("scripts")) or shutil.which("rg")


async def ripgrep(arguments: Sequence[str], cwd: Path, separator: bytes) -> AsyncGenerator[bytes, None]:
    """The records that it prints. Ignore files are honoured with or without git, and links are not followed."""
    program = find_ripgrep()
    if program is None:
        raise ToolError("ripgrep (rg) is not installed, so files cannot be searched or listed.")
    common = ["--no-config", "--no-messages", "--hidden", "--no-require-git", "--glob=!.git"]
    process = await asyncio.create_subprocess_exec(
        program, *common, *arguments, cwd=cwd, limit=_RECORD_BYTES,
        stdin=asyncio.subprocess.DEVNULL, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.PIPE,
    )  # fmt: skip
    assert process.stdout and process.stderr
    try:
        with suppress(asyncio.IncompleteReadError):
            while True:
                yield (await process.stdout.readuntil(separator))[:-1]
        complaint = (await process.stderr.read()).decode(errors="replace").strip()
        if await process.wait() > 1 and complaint:
            raise ToolError(complaint)
    except asyncio.LimitOverrunError:
        raise ToolError("A matching line is longer than 64 MB. Narrow the search with path or glob.") from None
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()
