"""The loop of plain mode: read a line, act on it, and wait, asking the cards that come up."""

import asyncio
import signal
from collections.abc import Sequence
from contextlib import suppress
from inspect import isawaitable

from agent_tui._config.settings import Config
from agent_tui._frontends.plain.keyboard import Interrupted, Keyboard
from agent_tui._frontends.plain.narrator import Narrator
from agent_tui._frontends.plain.views import VIEWS
from agent_tui._frontends.shared import desktop
from agent_tui._frontends.shared.completion import fuzzy
from agent_tui._frontends.shared.controller import SessionController
from agent_tui._frontends.shared.layout import text_of
from agent_tui._frontends.shared.meter import draw_meter
from agent_tui._frontends.shared.theme import load_palette
from agent_tui._protocol import events
from agent_tui._protocol.commands import Answer, Cancel, Choice
from agent_tui._protocol.errors import AgentError, NoModelError
from agent_tui._protocol.text import one_line
from agent_tui._session.responses import Breakdown, Confirm, Pick, Reopen, Show, SlashResult
from agent_tui._session.session import Session
from agent_tui._session.setup import KEYED_PROVIDERS, connect, local_advice, local_consent, local_offer, set_up_local

_LISTED = 30
_SETTLE_SECONDS, _SILENT_SECONDS = 0.35, 3


def talk(config: Config, prompt: str, demo: bool) -> int:
    async def run() -> None:
        controller, task = SessionController(config, demo), asyncio.current_task()
        assert task
        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        try:
            with suppress(EOFError, Interrupted, asyncio.CancelledError):
                await _Talk(controller).run(prompt)
        finally:
            farewell = controller.farewell()
            await controller.close()
        print(farewell, end="\n" * bool(farewell))

    asyncio.run(run())
    return 0


class _Talk:
    def __init__(self, controller: SessionController) -> None:
        self._controller = controller
        self._narrator, self._keyboard = Narrator(), Keyboard(controller)
        self._news = asyncio.Event()
        self._sent = self._preview_diff = ""
        controller.watchers.append(self._apply)

    @property
    def _session(self) -> Session:
        assert self._controller.session
        return self._controller.session

    def _apply(self, event: events.Event) -> None:
        self._narrator.apply(event)
        match event:
            case events.Asked():
                self._preview_diff = ""
                self._keyboard.give_way()
                self._narrator.card(event.card)
                print(desktop.attention(self._controller.config.settings.notify), end="", flush=True)
            case events.Previewed() if event.preview:
                self._preview_diff = event.preview.diff
            case events.EffectIntended():
                asyncio.get_running_loop().call_later(_SILENT_SECONDS, self._still_running, event.call)
            case events.Activity(busy=True):
                self._keyboard.give_way()
            case events.Done():
                self._meter()
                self._keyboard.draft = self._sent * event.unanswered + self._keyboard.draft
            case events.Rewound() | events.Drafted():
                self._keyboard.draft = event.text
        self._news.set()

    def _still_running(self, call: str) -> None:
        """In place of a spinner."""
        row, session = self._narrator.transcript_model.row(call), self._controller.session
        if row and not row.result and session and session.busy and not session.card:
            self._narrator.say(f"{row.verb} {row.subject} (Esc stops)", "dim")

    def _meter(self) -> None:
        lines = draw_meter(self._controller.session, load_palette(self._controller.config.home, "terminal"), 400)
        parts = (part.strip() for line in lines for part in text_of(line).replace(" · ", "  ").split("  "))
        self._narrator.say(", ".join(filter(None, parts)), "dim")

    async def run(self, prompt: str) -> None:
        await self._open()
        self._narrator.say("/help lists the commands and keys.", "dim")
        offered = self._controller.suggestion()
        while True:
            await self._wait()
            try:
                self._keyboard.draft = self._keyboard.draft.strip() or offered
                text, prompt = prompt or await self._keyboard.line("> ", message=True), ""
            except Interrupted:
                self._narrator.say("Ctrl+D or /quit leaves.")
                continue
            if text.strip():
                offered = self._controller.suggestion(after=text) if text == offered else offered
                self._controller.recall.add(text)
                try:
                    self._sent = text
                    await self._present(self._controller.interpret(text))
                except AgentError as error:
                    self._narrator.say(f"Error: {error}", "red")
                except Interrupted:
                    pass

    async def _open(self, notice: str = "", same: bool = True) -> None:
        while isinstance(problem := await self._controller.open(same), NoModelError):
            self._narrator.say(str(problem))
            await self._set_up()
        if problem:
            raise problem
        self._narrator = Narrator()
        for event in (*self._controller.past(), *[events.Notice(notice)] * bool(notice), *self._session.notices):
            self._narrator.apply(event, past=True)
        await asyncio.wait([self._session.protection])
        self._meter()
        self._session.start()

    async def _set_up(self) -> None:
        ways = [
            *(f"A key for {label}" for label in KEYED_PROVIDERS.values()),
            "A server's address",
            "A model on this machine",
            "The demo",
        ]
        way = await self._choose("Set up a model", ways)
        if not isinstance(way, int):
            raise Interrupted
        if way == len(ways) - 1:
            self._controller.demo = True
            return
        if way == len(ways) - 2:
            await self._set_up_local()
            return
        provider = [*KEYED_PROVIDERS, "compatible"][way]
        address = await self._keyboard.line("Address: ") if provider == "compatible" else ""
        key = await self._keyboard.line("Key: ", secret=True)
        try:
            self._controller.config, said = await connect(self._controller.config, provider, key, address, "")
        except AgentError as error:
            said = f"Error: {error}"
        self._narrator.say(said)

    async def _set_up_local(self) -> None:
        if (offer := local_offer()) is None:
            self._narrator.say(local_advice())
            return
        model, said_tenth = (await self._keyboard.line(f"Model (empty for {offer[1]}): ")).strip() or offer[1], 0
        context = await self._keyboard.line("Context size in tokens (empty for 32768): ")

        def progress(done: int, total: int) -> None:
            nonlocal said_tenth
            if said_tenth < (said_tenth := max(said_tenth, 10 * done // total)):
                self._narrator.say(f"{said_tenth * 10}% downloaded.")

        self._narrator.say(local_consent(offer[0], model))
        if (await self._keyboard.line("Go on? y or n: ")).strip().lower() in ("y", "yes"):
            try:
                self._controller.config, said = await set_up_local(
                    self._controller.config, offer[0], model, context, progress
                )
            except AgentError as error:
                said = f"Error: {error}"
            self._narrator.say(said)

    async def _wait(self) -> None:
        while self._controller.session and (self._session.busy or self._session.card):
            self._news.clear()
            with self._keyboard.watching(lambda: self._session.send(Cancel())):
                if card := self._session.card:  # what is being typed as it appears goes to the draft
                    draft = None
                    while draft != (draft := self._keyboard.draft):
                        await asyncio.sleep(_SETTLE_SECONDS)
                else:
                    await self._news.wait()
            if card and card is self._session.card:
                try:
                    self._session.send(await self._ask(card))
                except Interrupted:
                    self._session.send(Cancel())
                while self._session.card is card:
                    await asyncio.sleep(0.01)

    async def _ask(self, card: events.Card) -> Answer:
        if card.options:
            chosen = await self._choose("Or write an answer of your own", card.options)
            return (
                Answer(card.id, "approve", 0, card.options[chosen])
                if isinstance(chosen, int)
                else Answer(card.id, "decline", 0, chosen)
            )
        ways: list[tuple[str, str, Choice, int]] = [("y", card.yes, "approve", 0), ("n", card.no, "decline", 0)]
        for at, scope in enumerate(card.scopes):
            rules = one_line(", ".join(scope.rules))
            ways.append(("a" * (not at), f"trust {rules} for this session", "trust", at))
            ways += [("p" * (not at), f"save {rules} for this project", "save", at)] * scope.savable
        self._narrator.say(
            "\n".join(f"{at}{f' or {way[0]}' * bool(way[0])}: {way[1]}" for at, way in enumerate(ways, 1))
        )
        while True:
            word, _, note = (
                (await self._keyboard.line("Answer (n may be followed by a note): " if card.call else "Answer: "))
                .strip()
                .partition(" ")
            )
            word = {"yes": "y", "no": "n"}.get(word.lower(), word.lower())
            for at, (key, _, choice, scope_at) in enumerate(ways, 1):
                if word and word in (key, str(at)) and (choice == "decline" or not note):
                    return Answer(card.id, choice, scope_at, note)
            self._narrator.diff(self._preview_diff * (word == "d"))
            self._narrator.say(
                "Answer with one of the numbers or letters." + " d shows the preview's diff." * bool(self._preview_diff)
            )

    async def _choose(self, title: str, labels: Sequence[str]) -> int | str:
        """A position, or the text that matched nothing. Text narrows a list that is too long to show."""
        shown = list(range(len(labels)))
        while True:
            self._narrator.say("\n".join(f"{at + 1}: {one_line(labels[at])}" for at in shown[:_LISTED]))
            self._narrator.say(f"and {len(shown) - _LISTED:,} more; type some text to search" * (len(shown) > _LISTED))
            text = (await self._keyboard.line(f"{one_line(title)}. Number: ")).strip()
            if text.isascii() and text.isdecimal() and 0 < int(text[:9]) <= len(labels):
                return int(text) - 1
            if text in labels:
                return labels.index(text)
            if (
                len(labels) <= 9
                or not text
                or not (shown := [labels.index(each) for each in fuzzy(text, labels, len(labels))])
            ):
                return text

    async def _present(self, outcome: SlashResult) -> None:
        response = await outcome if isawaitable(outcome) else outcome
        match response:
            case None:
                pass
            case Show("quit"):
                raise EOFError
            case Show("setup"):
                self._controller.require_reopenable()
                await self._set_up()
                await self._open()
            case Show():
                await self._present(VIEWS[response.view](self._narrator, self._session, response.argument))
            case events.Notice():
                self._narrator.say(response.text)
            case Breakdown():
                for title, shares in response.groups:
                    self._narrator.say("\n".join([title, *(f"  {share.label}: {share.figure}" for share in shares)]))
                self._narrator.say(response.note)
            case Pick():
                labels = [
                    f"{item.label}{f' ({item.detail})' * bool(item.detail)}{', in use' * item.current}"
                    for item in response.items
                ]
                if isinstance(chosen := await self._choose(response.title, labels), int):
                    await self._present(response.items[chosen].then())
                elif chosen and response.other:
                    await self._present(response.other(chosen))
            case Confirm():
                self._narrator.card(response.card)
                if (await self._ask(response.card)).choice == "approve":
                    await self._present(response.then())
            case Reopen():
                self._controller.require_reopenable()
                self._controller.config = response.config
                await self._open(response.notice, response.same)
            case _:
                self._session.send(response)
