"""Reading a TOML file into a typed value, with errors that name the file and the field."""

import codecs
import difflib
import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from agent_tui._protocol.errors import UsageError, describe

T = TypeVar("T", bound=msgspec.Struct)
_MAX_BYTES = 1_000_000


def read_toml(path: Path, shape: type[T]) -> tuple[dict[str, Any], T]:
    """Return the file as written, and as `shape`. A missing file is an empty one."""
    text = ""
    try:
        text = _text(path)
        raw = tomllib.loads(text)
        return raw, msgspec.convert(raw, shape)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {describe(error)}") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        hint = " It holds a no-break space, which TOML does not take for a space." if "\xa0" in text else ""
        raise UsageError(f"{path} is not valid TOML: {error}.{hint} Fix that line, or move the file away.") from error
    except msgspec.ValidationError as error:
        raise UsageError(f"{path}: {_explain(str(error), shape)}") from error


def _text(path: Path) -> str:
    if not path.exists():
        return ""
    if not path.is_file() or path.stat().st_size > _MAX_BYTES:
        raise UsageError(f"{path} is not a plain file of under 1 MB.")
    data = path.read_bytes()
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise UsageError(f"{path}: line {line} is not UTF-8. Save the file as UTF-8.") from error
    return re.sub(r"\r\n?", "\n", text)


def _explain(problem: str, shape: type[msgspec.Struct]) -> str:
    """Reword msgspec's complaint for somebody who edits the file."""
    if unknown := re.fullmatch(r"Object contains unknown field `([^`]*)`", problem):
        close = difflib.get_close_matches(unknown[1].lower(), shape.__struct_fields__, n=1)
        return f"there is no setting `{unknown[1]}`. " + (f"Did you mean `{close[0]}`?" if close else "Remove it.")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)` - at `\$\.(.*)`", problem):
        at_top = unknown[1] in shape.__struct_fields__
        advice = "Move it above the file's first [table]." if at_top else "Check its spelling, or remove it."
        return f"the table [{unknown[2]}] has no setting `{unknown[1]}`. {advice}"
    return problem.replace(" | null", "").replace(" - at `$.", " for `") + ". Fix that value."
