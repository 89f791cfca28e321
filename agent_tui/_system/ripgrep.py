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
    """Return the path of ripgrep. The copy installed with us comes first, since its version is known."""
    return shutil.which("rg", path=sysconfig.get_path("scripts")) or shutil.which("rg")


async def ripgrep(arguments: Sequence[str], cwd: Path, separator: bytes) -> AsyncGenerator[bytes, None]:
    """Run ripgrep and yield its records. Ignore files count with or without git, and links are not followed."""
    program = find_ripgrep()
    if program is None:
        raise ToolError("ripgrep (rg) is not installed, so files cannot be searched or listed.")
    common = ["--no-config", "--no-messages", "--hidden", "--no-require-git", "--glob=!.git"]
    process = await asyncio.create_subprocess_exec(
        program,
        *common,
        *arguments,
        cwd=cwd,
        limit=_RECORD_BYTES,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    assert process.stdout and process.stderr
    try:
        with suppress(asyncio.IncompleteReadError):
            while True:
                yield (await process.stdout.readuntil(separator))[:-1]
        complaint = (await process.stderr.read()).decode(errors="replace").strip()
        if await process.wait() > 1 and complaint:  # status 1 only means that nothing was found
            raise ToolError(complaint)
    except asyncio.LimitOverrunError:
        raise ToolError("A matching line is longer than 64 MB. Narrow the search with path or glob.") from None
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()
