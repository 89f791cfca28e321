"""A downloaded page as Markdown."""

import asyncio
import re
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from agent_tui._features.web.download import Download
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.text import one_line, scrub
from agent_tui._system.process import Collected, Process

_CONVERTER = Path(__file__).with_name("converter.py")
_NOT_TEXT = re.compile(r"(image|audio|video|font)/(?!svg)|application/(pdf|zip|gzip)")
_SNIFFED_CHARACTERS = 8000
_EMPTY = "(The page has no text. It may need scripts, which only a browser runs.)"


async def as_markdown(
    page: Download, environment: Mapping[str, str], seconds: float, fragment: str = ""
) -> tuple[str, str]:
    """Return the page's title and its text, or that of a section. What is text but not HTML stays as it is."""
    kind = page.response.headers.get("content-type", "").partition(";")[0].strip().lower()
    is_html = "html" in kind or (not kind and page.body.lstrip()[:1] == b"<")
    text = None if _NOT_TEXT.match(kind) else await asyncio.to_thread(_decoded, page, is_html)
    if text is None or "\0" in text[:_SNIFFED_CHARACTERS]:
        raise ToolError(f"{page.url} is not text ({kind or 'no type is given'}). To save it, use a command.")
    if not is_html:
        return "", text
    address = page.url.copy_with(fragment=fragment) if fragment else page.url
    converted = await _converted(f"{address}\n{text}", environment, seconds)
    title, _, text = converted.partition("\n")
    return title, f"{text or _EMPTY}\n"


def _decoded(page: Download, is_html: bool) -> str:
    from bs4 import UnicodeDammit

    body = page.body
    declared = page.response.charset_encoding
    if page.cut:  # half a character at the end would make all of it look like another encoding
        body = body[:-4] + re.sub(rb"[\xc0-\xff][\x80-\xbf]{0,3}\Z", b"", body[-4:])
    if declared and declared.lower() in ("iso-8859-1", "latin1"):
        declared = "windows-1252"  # as browsers read it
    likely = [declared, "utf-8"] if declared else ["utf-8"]  # a byte order mark goes before these
    return scrub(UnicodeDammit(body, is_html=is_html, user_encodings=likely).unicode_markup or "")


async def _converted(text: str, environment: Mapping[str, str], seconds: float) -> str:
    """Run the converter on this input, and return its output."""
    command = [sys.executable, "-P", str(_CONVERTER)]
    errors = Collected(4000)
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as result:
        source.write(text.encode())
        source.seek(0)
        process = Process(command, Path("/"), environment, errors, stdin=source, stdout=result)
        status = await process.status_within(seconds)
        if status is None:
            raise ToolError(f"The page was not converted within {seconds:g} s (see timeout and max_mb under [web]).")
        if status:
            cause = errors.tail.decode(errors="replace").strip().rpartition("\n")[2] or f"status {status}"
            raise ToolError(f"The page could not be converted ({one_line(cause)}).")
        result.seek(0)
        return result.read().decode()
