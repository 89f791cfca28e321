"""Plain mode's review: one hunk at a time, each followed by a prompt."""

import asyncio
from collections.abc import Awaitable, Callable

from agent_tui._frontends.plain.keyboard import Keyboard
from agent_tui._frontends.plain.narrator import Narrator
from agent_tui._frontends.shared.editor import open_editor
from agent_tui._frontends.shared.hunks import DiffLine, Hunk
from agent_tui._frontends.shared.review import Part, Review, Scope, comment_on, first_change, scope_of
from agent_tui._frontends.shared.searching import next_item
from agent_tui._frontends.shared.text_views import effect_line
from agent_tui._protocol.commands import Revert
from agent_tui._protocol.errors import AgentError, UsageError
from agent_tui._protocol.text import count
from agent_tui._session.session import Session

Stop = tuple[Part, Hunk | None]
"""What is shown at once: a hunk, or a part that has none."""
_PROMPT = "Review (Enter next, u take back, r redo, c comment, q leave, ? more): "
_HELP = (
    "Enter or ] shows the next hunk, and [ the one before. } and { move by file, l lists the files, and a number goes "
    "to one. a prints all the rest. f TEXT finds a hunk. s switches between the turn and the session. "
    "u takes back the hunk, U its file, and r redoes. c TEXT comments on the hunk, and c LINE: TEXT on one line. "
    "e opens your editor there, and o names the call that made it. q or any /command leaves."
)
_MOST_LISTED = 100


class PlainReview:
    """The dialogue of `/diff`. `wait` returns once the session is free, and asks its cards meanwhile."""

    def __init__(
        self, session: Session, narrator: Narrator, keyboard: Keyboard, wait: Callable[[], Awaitable[None]]
    ) -> None:
        self._session = session
        self._narrator = narrator
        self._keyboard = keyboard
        self._wait = wait
        self._review = Review(session.store, Scope())
        self._stops: list[Stop] = []
        self._at = 0
        self._comments: list[str] = []

    async def run(self, argument: str) -> str:
        """Review until the user leaves. Returns the slash command with which they did, if any."""
        scope, line = scope_of(self._session.store, argument)
        await self._load(scope)
        if line:
            self._at = next((at for at, (_, hunk) in enumerate(self._stops) if hunk and line <= hunk.new[1]), 0)
        self._list_files()
        if not self._stops:
            return ""
        self._print_stop()
        try:
            while True:
                text = (await self._keyboard.line(_PROMPT)).strip()
                if text == "q":
                    return ""
                if text.startswith("/"):
                    return text
                try:
                    await self._act(text)
                except AgentError as error:
                    self._narrator.say(f"Error: {error}", "red")
                if self._stops and self._at >= len(self._stops):
                    self._narrator.say("That was the last hunk.")
                    return ""
        finally:
            self._hand_over_comments()

    async def _load(self, scope: Scope) -> None:
        def load() -> Review:
            review = Review.of(self._session.store, scope, self._review)
            review.read(review.parts)
            return review

        self._review = await asyncio.to_thread(load)
        self._stops = [stop for part in self._review.parts for stop in _stops_of(part)]
        self._at = max(0, min(self._at, len(self._stops) - 1))

    async def _act(self, text: str) -> None:
        key, _, rest = text.partition(" ")
        if key == "r":
            await self._revert(Revert("redo"))
        elif key == "s":
            await self._load(self._review.scope.switched(self._session.store))
            self._list_files()
            self._go(0)
        elif not self._stops:
            self._narrator.say("There is nothing left to review. r redoes, and q leaves.")
        elif not self._move(key, rest.strip()):
            await self._act_on_stop(key, rest.strip())

    def _move(self, key: str, rest: str) -> bool:
        """Act on a key that moves, if it is one."""
        file = self._review.parts.index(self._stops[self._at][0])
        match key:
            case "" | "]":
                self._go(self._at + 1)
            case "[":
                self._go(self._at - 1)
            case "}":
                self._go_to_file(file + 1)
            case "{":
                self._go_to_file(max(0, file - 1))
            case "l":
                self._list_files()
            case "a":
                while self._at < len(self._stops):
                    self._go(self._at + 1)
            case "f" if rest:
                texts = [f"{part.name}\n{_text_of(hunk.lines if hunk else [])}" for part, hunk in self._stops]
                found = next_item(texts, rest, self._at, 1)
                self._narrator.say(found.said)
                if found.pattern:
                    self._go(found.position)
            case _ if key.isdecimal() and 0 < int(key[:9]) <= len(self._review.parts):
                self._go_to_file(int(key) - 1)
            case _:
                return False
        return True

    async def _act_on_stop(self, key: str, rest: str) -> None:
        part, hunk = self._stops[self._at]
        line = first_change(hunk) if hunk else None
        match key:
            case "u" if part.group:
                self._narrator.say("This is no hunk. U takes back all of it.")
            case "u" if not rest:
                await self._revert(self._review.undo_of(part, hunk))
            case "U" if not rest:
                await self._revert(self._review.undo_of(part))
            case "c":
                self._comment(part, hunk, rest or (await self._keyboard.line("Comment: ")).strip())
            case "e":
                file = self._session.store.folder.root / part.change.path
                self._narrator.say(open_editor(file, line.new if line else 1))
            case "o":
                effect = self._review.origin(part, hunk, line)
                self._narrator.say(effect_line(effect) if effect else "No call made this.")
            case _:
                self._narrator.say(_HELP)

    def _go(self, position: int) -> None:
        """Go to a stop, and print it. A part counts as viewed once the user moves on from its last stop."""
        if position == self._at + 1:
            part, hunk = self._stops[self._at]
            if hunk is None or hunk is part.hunks[-1]:
                self._review.viewed.add(part.change)
        self._at = max(0, position)
        self._print_stop()

    def _go_to_file(self, index: int) -> None:
        wanted = self._review.parts[index : index + 1]
        self._go(next((at for at, (part, _) in enumerate(self._stops) if part in wanted), len(self._stops)))

    async def _revert(self, request: Revert) -> None:
        self._session.send(request)
        await self._wait()
        await self._load(self._review.scope)
        self._print_stop()

    def _comment(self, part: Part, hunk: Hunk | None, text: str) -> None:
        line = first_change(hunk) if hunk else None
        number, colon, rest = text.partition(":")
        if hunk and colon and number.isdecimal():
            line = next((each for each in hunk.lines if each.sign != "-" and str(each.new) == number), None)
            if line is None:
                raise UsageError(f"This hunk has lines {hunk.new[0] + 1} to {hunk.new[1]}.")
            text = rest.strip()
        if text:
            self._comments.append(comment_on(part, line, text))
            self._narrator.say("The comment will be in your next message.")

    def _hand_over_comments(self) -> None:
        if self._comments:
            self._keyboard.draft = "\n\n".join(filter(None, [self._keyboard.draft, *self._comments]))
            self._narrator.say(f"Your draft has {count(len(self._comments), 'comment')}. Enter sends it.")

    # Printing.

    def _list_files(self) -> None:
        review = self._review
        rows = [f"git: {ref}" for ref in review.refs]
        for number, part in enumerate(review.parts[:_MOST_LISTED], 1):
            viewed = "viewed" if part.change in review.viewed else ""
            rows.append(f"{number}: {', '.join(filter(None, (part.name, part.what, part.figures, viewed)))}")
        if len(review.parts) > _MOST_LISTED:
            rows.append(f"and {len(review.parts) - _MOST_LISTED:,} more")
        self._narrator.say(f"{review.summary}, in {review.title}" if rows else review.nothing, "bold")
        self._narrator.say("\n".join(rows))

    def _print_stop(self) -> None:
        if self._at >= len(self._stops):
            return
        part, hunk = self._stops[self._at]
        remarks = [piece for piece in part.pieces or () if isinstance(piece, str)]
        if hunk is None:
            self._narrator.say(", ".join(filter(None, (part.name, part.what, part.figures))), "bold")
            self._narrator.diff("\n".join(remarks))
            return
        place = f"{part.name}:{first_change(hunk).number}"
        self._narrator.say(f"{place}, hunk {part.hunks.index(hunk) + 1} of {len(part.hunks)}", "bold")
        self._narrator.diff("\n".join([_text_of(hunk.lines), *remarks]))


def _stops_of(part: Part) -> list[Stop]:
    return [(part, hunk) for hunk in part.hunks] or [(part, None)]


def _text_of(lines: list[DiffLine]) -> str:
    return "\n".join(line.sign + line.text for line in lines)
