"""Reading what follows /loop."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct, structs

from agent_tui._features.loops import catalog
from agent_tui._features.loops.manifest import find_loops, listing
from agent_tui._features.loops.plan import Overrides
from agent_tui._features.loops.receipts import find_run
from agent_tui._features.loops.turn import LoopTurn
from agent_tui._protocol.errors import UsageError
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.responses import Item, Perform, Pick, first_word, leading_options

_HOW = (
    'Name a loop, or give a gate and a task: /loop --gate "pytest -q" Fix the failing tests. /loop alone lists loops.'
)


class LoopOptions(Struct, frozen=True):
    """The options of /loop, named as on the command line."""

    gate: str | None = None
    runner: str | None = None
    max_iterations: int | None = None
    max_tokens: int | None = None
    max_time: float | None = None

    @property
    def overrides(self) -> Overrides:
        return Overrides(
            runner=self.runner,
            gate=self.gate,
            max_iterations=self.max_iterations,
            max_tokens=self.max_tokens,
            max_wallclock_s=self.max_time,
        )


def respond(context: FeatureContext, argument: str) -> Perform | Pick:
    """Prepare the turn that /loop asks for or, where it names nothing, the list of loops."""
    if not argument.strip():
        return _choices(context)
    options, rest = leading_options(argument, LoopOptions)
    word, after = _leading_name(rest)
    folder = _folder(context, word)
    if word in ("resume", "apply") and not options.gate:
        name = ""
        if not after.startswith("--"):
            name, after = first_word(after)
        return _of_run(context, argument, word, name, _overrides(options, after))
    if folder and (not after or after.startswith("--")):
        found = find_loops(folder)
        if len(found) > 1:
            return Pick(f"Loops in {word}", [_item(context, each, _overrides(options, after)) for each in found])
        return _perform(context, argument, found[0], _overrides(options, after))
    if not (options.gate and rest):
        raise UsageError(f"There is no loop {rest!r} here. {_HOW}" if rest else _HOW)
    overrides = structs.replace(options.overrides, task=rest)
    return _perform(context, argument, context.config.folder, overrides)


def _leading_name(text: str) -> tuple[str, str]:
    """Split off the first word, which may be in quotes."""
    quote = text[:1]
    if quote in ("'", '"') and quote in text[1:]:
        name, _, rest = text[1:].partition(quote)
        return name, rest.strip()
    return first_word(text)


def _folder(context: FeatureContext, name: str) -> Path | None:
    """Return what a word names: a path from the session's folder, or a loop of the catalog."""
    with suppress(OSError, ValueError, RuntimeError):
        path = context.config.folder / Path(name.removeprefix("@")).expanduser()
        if name and path.exists():
            return path
    return catalog.folder() / name if name in catalog.names() else None


def _overrides(options: LoopOptions, after: str) -> Overrides:
    """Join the options before a name with those `after` it."""
    later, rest = leading_options(after, LoopOptions)
    if rest:
        raise UsageError(f"/loop does not understand {rest!r}. {_HOW}")
    return options.overrides.then(later.overrides)


def _perform(context: FeatureContext, argument: str, folder: Path, overrides: Overrides) -> Perform:
    return Perform(f"/loop {argument.strip()}", partial(LoopTurn(context).start, folder, overrides))


def _of_run(context: FeatureContext, argument: str, verb: str, name: str, overrides: Overrides) -> Perform:
    run = find_run(context.config.home, str(_folder(context, name or ".") or name))
    turn = LoopTurn(context)
    work = partial(turn.resume, run, overrides) if verb == "resume" else partial(turn.offer, run)
    return Perform(f"/loop {argument.strip()}", work)


def _item(context: FeatureContext, folder: Path, overrides: Overrides) -> Item:
    row = listing(folder)
    label = folder.name if folder.parent == catalog.folder() else context.folder.name(folder)
    return Item(label, partial(_perform, context, label, folder, overrides), row.get("error") or row["description"])


def _choices(context: FeatureContext) -> Pick:
    own = []
    with suppress(UsageError):
        own = find_loops(context.config.folder)
    folders = dict.fromkeys([*own, *find_loops(catalog.folder())])
    items = [_item(context, folder, Overrides()) for folder in folders]
    return Pick("Run a loop (on your own project: /loop --gate COMMAND TASK)", items)
