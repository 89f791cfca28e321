"""The shell tool's arguments, and the habits that models bring from other agents' shells."""

from typing import Annotated, Any

from msgspec import Meta

from agent_tui._tools.define import Arguments

Seconds = Annotated[float, Meta(gt=0, description="Seconds")]

# These only explain a call, or shape its result. Any other unknown argument might change what should run.
_REMARKS = (
    "description explanation justification reason summary title comment thought intent "
    "login max_output_tokens max_output_length yield_time_ms prefix_rule requires_approval"
).split()
_OTHER_NAMES = {
    "cmd": "command",
    "cwd": "workdir",
    "directory": "workdir",
    "dir_path": "workdir",
    "working_dir": "workdir",
    "working_directory": "workdir",
    "run_in_background": "background",
    "is_background": "background",
    "dangerouslyDisableSandbox": "outside_sandbox",
}
_HOUR = 3600
_DAY = 24 * _HOUR


# The arguments of shell.
class Shell(Arguments):
    command: Annotated[str, Meta(min_length=1)]
    workdir: str = ""
    timeout: Seconds = 120
    background: Annotated[bool, Meta(description="For servers and watchers: return a job id at once")] = False
    outside_sandbox: Annotated[bool, Meta(description="Only if the sandbox stopped it")] = False


def tidied(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments without harmless extras, and under our own names."""
    kept = {name: value for name, value in arguments.items() if name not in _REMARKS and value is not None}
    for theirs, ours in _OTHER_NAMES.items():
        if theirs in kept and ours not in kept:
            kept[ours] = kept.pop(theirs)
    if isinstance(kept.get("timeout_ms"), int | float):
        kept.setdefault("timeout", timeout_argument(kept.pop("timeout_ms") / 1000))
    return kept


def in_seconds(timeout: float) -> tuple[float, str]:
    """Return a timeout in seconds, and a note for the model if it was taken as milliseconds.

    Milliseconds come in whole thousands. Seconds are not more than a day, and above an hour seldom look like that.
    """
    whole_thousands = timeout > _HOUR and timeout % 1000 == 0 and timeout % _HOUR != 0
    if timeout <= _DAY and not whole_thousands:
        return timeout, ""
    seconds = timeout / 1000
    return seconds, f"The timeout was taken as milliseconds ({seconds:g} s); give it in seconds."


def timeout_argument(seconds: float) -> float:
    """Return the `timeout` that `in_seconds` reads as exactly so many seconds, for a time whose unit is known."""
    return seconds if in_seconds(seconds)[0] == seconds else seconds * 1000
