"""The browser tools. Chromium starts at the first call, and Playwright is not imported before."""

import asyncio
import base64
from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any, Literal

from msgspec.structs import replace

from agent_tui._features.web.fetch import UNTRUSTED, visit
from agent_tui._features.web.guard import Guard, host_of, parse_url
from agent_tui._features.web.traffic import Traffic, host_in
from agent_tui._protocol.effects import EffectClass, Intent
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._protocol.messages import Image
from agent_tui._protocol.text import scrub
from agent_tui._session.feature_context import FeatureContext
from agent_tui._system.threads import finish
from agent_tui._tools.define import Arguments, define

if TYPE_CHECKING:
    from agent_tui._features.web.chromium import Chromium

PageAction = Callable[["Chromium"], Awaitable[str | None]]
"""What it returns is the result, in place of a snapshot."""
Gesture = Literal["click", "enter", "other"]
"""What is done to an element, as far as that decides whether a form is sent or a link is followed."""
_OPEN = "Let the browser open {} in this session?"
_OPTIONS_SHOWN = 50
_SUBMIT = " With submit, the user is asked, and the page's scripts may send data."
_SCROLL = """(element, screens) => {
  const scrolls = (it) => it.scrollHeight > it.clientHeight && /auto|scroll/.test(getComputedStyle(it).overflowY);
  while (element && !scrolls(element)) element = element.parentElement;
  const top = screens * (element?.clientHeight ?? innerHeight);
  (element ?? document.scrollingElement).scrollBy({top, behavior: 'instant'});
}"""


# These have no docstrings, which would go into the schemas that the model gets.
class Acting(Arguments, kw_only=True):
    submit: bool = False


class Open(Acting):
    url: str
    new_tab: bool = False


class Click(Acting):
    ref: int


class Type(Click):
    text: str
    enter: bool = False


class Select(Click):
    options: list[str]


class Press(Click):
    key: Literal["Enter", "Escape", "Tab", "ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight", "Backspace"]


class Snapshot(Arguments):
    full: bool = False


class Scroll(Arguments):
    screens: float = 2
    ref: int | None = None


class Tabs(Arguments):
    action: Literal["list", "switch", "close", "back"] = "list"
    tab: int | None = None


class Browser:
    """A session's browser, as tools. Their calls run in the order in which they were made."""

    def __init__(self, context: FeatureContext, guard: Guard) -> None:
        self._context = context
        self._guard = guard
        self._traffic = Traffic(guard=guard, denies=self._denies, admits=self._admits, redacted=context.redacted)
        self._loop = asyncio.get_running_loop()
        self._lock = asyncio.Lock()
        self._chromium: Chromium | None = None

    def tools(self) -> list[Tool]:
        rows: list[tuple[str, str, type[Any], Callable[[Any], Action]]] = [
            ("open", f"Open an address in a real browser, and get a snapshot.{_SUBMIT}", Open, self._open),
            ("snapshot", "The page near the view, or all of it. [N] is an element's ref.", Snapshot, self._snapshot),
            ("click", f"Click an element.{_SUBMIT}", Click, self._click),
            ("type", f"Replace a field's text, and perhaps press Enter.{_SUBMIT}", Type, self._type),
            ("select", f"Choose options of a list, by their labels.{_SUBMIT}", Select, self._select),
            ("press", f"Press a key on an element.{_SUBMIT}", Press, self._press),
            ("scroll", "Scroll the page, or the pane that holds ref. Negative is up.", Scroll, self._scroll),
            ("tabs", "List the tabs; switch to one, close it, or go back in it.", Tabs, self._tabs),
            ("screenshot", "See the view as a picture.", Arguments, self._screenshot),
        ]
        tools = []
        for name, description, shape, prepare in rows:
            # To act on an element counts as a write, so that it is judged on the page as the call before left it.
            effect: EffectClass = "write" if issubclass(shape, Click) else "read"
            tools.append(define(f"browser_{name}", description, effect, shape, prepare, on_demand=True))
        return tools

    async def whole_page(self) -> str:
        """A snapshot of all of the current page, for our own use."""
        async with self._lock:
            chromium = self._running()
            async with chromium.explaining():
                return await chromium.snapshot(full=True)

    async def close(self) -> None:
        if chromium := self._chromium:
            self._chromium = None
            await finish(chromium.close())

    def _open(self, arguments: Open) -> Action:
        url = parse_url(arguments.url)
        self._guard.screen(url)

        async def step(chromium: "Chromium") -> None:
            if arguments.new_tab or not chromium.tabs:
                await chromium.new_tab()
            await chromium.open(str(url))

        intent = visit("browser_open", url, _OPEN, known=host_of(url) in self._traffic.hosts)
        if arguments.submit:
            intent = self._submission(intent, [f"Open {url}"])
        return self._action(intent, step)

    def _click(self, arguments: Click) -> Action:
        return self._on_element("browser_click", arguments, "click", "Click", lambda element: element.click())

    def _type(self, arguments: Type) -> Action:
        async def fill(element: Any) -> None:
            await element.fill(scrub(arguments.text))
            if arguments.enter:
                await element.press("Enter")

        if arguments.enter:
            return self._on_element("browser_type", arguments, "enter", f"Type {arguments.text!r} and Enter into", fill)
        return self._on_element("browser_type", arguments, "other", f"Type {arguments.text!r} into", fill)

    def _select(self, arguments: Select) -> Action:
        async def select(element: Any) -> None:
            known = await element.evaluate("(list) => [...list.options ?? []].flatMap((o) => [o.label, o.value])")
            if missing := [option for option in arguments.options if option not in known]:
                labels = known[::2]
                offered = ", ".join(labels[:_OPTIONS_SHOWN]) or "none; if it is no <select>, click it"
                raise ToolError(f"It has no option {missing[0]!r}. Its options: {offered}.")
            await element.select_option(arguments.options)

        return self._on_element("browser_select", arguments, "other", f"Choose {arguments.options} in", select)

    def _press(self, arguments: Press) -> Action:
        key = arguments.key
        how: Gesture = "enter" if key == "Enter" else "other"
        return self._on_element("browser_press", arguments, how, f"Press {key} on", lambda element: element.press(key))

    def _snapshot(self, arguments: Snapshot) -> Action:
        return self._looking("browser_snapshot", lambda chromium: chromium.snapshot(arguments.full))

    def _scroll(self, arguments: Scroll) -> Action:
        async def step(chromium: "Chromium") -> None:
            if arguments.ref:
                start: Any = await chromium.element(arguments.ref)
            else:
                middle = "document.elementFromPoint(innerWidth / 2, innerHeight / 2)"
                start = await chromium.page.evaluate_handle(middle)
            await start.evaluate(_SCROLL, arguments.screens)

        return self._looking("browser_scroll", step)

    def _tabs(self, arguments: Tabs) -> Action:
        async def step(chromium: "Chromium") -> str | None:
            tabs = dict(enumerate(chromium.tabs, 1))
            current = chromium.page
            if arguments.action == "list":
                rows = []
                for number, tab in tabs.items():
                    mark = " (current)" if tab is current else ""
                    rows.append(f"{number}. {await tab.title()} {tab.url}{mark}")
                return "\n".join(rows)
            page = current if arguments.tab is None else tabs.get(arguments.tab)
            if page is None:
                raise ToolError(f"There is no tab {arguments.tab}. They are numbered from 1 to {len(tabs)}.")
            if arguments.action == "close":
                await page.close()
                return None
            chromium.switch(page)
            if arguments.action == "back":
                await page.go_back(wait_until="domcontentloaded")
            return None

        return self._looking("browser_tabs", step)

    def _screenshot(self, _: Arguments) -> Action:
        async def step(chromium: "Chromium") -> str:
            if self._context.model.facts.images is False:
                raise ToolError("This model takes no images. Use browser_snapshot.")
            data = base64.b64encode(await chromium.page.screenshot(type="jpeg", quality=70)).decode()
            said = f"[The screenshot of {chromium.page.url}. {UNTRUSTED}]"
            self._context.note(said, (Image("screenshot.jpg", "image/jpeg", data),))
            return f"{chromium.page.url}\nThe picture follows."

        return self._looking("browser_screenshot", step)

    def _looking(self, tool: str, step: PageAction) -> Action:
        return self._action(Intent(tool, "read", ""), step)

    def _on_element(
        self, tool: str, arguments: Click, how: Gesture, doing: str, act: Callable[[Any], Coroutine[Any, Any, None]]
    ) -> Action:
        """Prepare an action on an element, by looking at where it would lead. `doing` names it on the card.

        Rules know a submission as `browser_submit`, and a link to a new host as `browser_open`.
        """

        async def look() -> tuple[str, dict[str, Any]]:
            async with self._lock:
                chromium = self._running()
                async with chromium.explaining():
                    return chromium.page.url, await chromium.describe(arguments.ref, how)

        async def step(chromium: "Chromium") -> None:
            await act(await chromium.element(arguments.ref))

        # Calls are prepared in a thread, and Playwright belongs to the event loop.
        here, found = asyncio.run_coroutine_threadsafe(look(), self._loop).result()
        label = self._traffic.brief(" ".join(str(found["label"]).split()), 60)
        intent = Intent(tool, "read", label, target=host_in(here))
        if self._context.policy.judge(intent).action == "deny":
            return self._action(intent, step)
        there = found["url"] if found["url"].startswith(("http:", "https:")) else here
        if found["submits"] or arguments.submit:
            lines = [f"{doing} “{label}” on {here}"]
            if there != here:
                lines.append(f"To: {there}")
            intent = self._submission(replace(intent, target=host_in(there)), [*lines, *found["fields"]])
        elif there != here and host_in(there) not in self._traffic.hosts:
            url = parse_url(there)
            self._guard.screen(url)
            intent = visit("browser_open", url, _OPEN)
        return self._action(replace(intent, target_state=repr((here, found))), step)

    def _submission(self, intent: Intent, lines: list[str]) -> Intent:
        """Turn an intent into one that sends data, with these lines on its card."""
        return replace(
            intent,
            tool="browser_submit",
            effect="destructive",
            subject=f"{intent.subject} ({intent.target})",
            summary="\n".join(self._traffic.brief(line, 2000) for line in lines),
            question=f"Submit to {intent.target}?",
            caution="it sends data to a site",
            permanent=f"what is sent to {intent.target} cannot be taken back",
        )

    def _action(self, intent: Intent, step: PageAction) -> Action:
        async def run(output: Output) -> ToolOutcome:
            async with self._lock:
                if intent.tool in ("browser_open", "browser_submit"):
                    self._traffic.hosts.add(intent.target)
                    await self._start()
                chromium = self._running()
                self._traffic.submitting = intent.tool == "browser_submit"
                try:
                    async with chromium.explaining():
                        text = await step(chromium)
                        if text is None:
                            await chromium.settle()
                            text = await chromium.snapshot()
                        title = await chromium.page.title() if chromium.tabs else ""
                except ToolError as error:
                    raise ToolError(" ".join([*self._traffic.take_notes(), str(error)])) from error
                finally:
                    self._traffic.submitting = False
                notes = [*self._traffic.take_notes(), *chromium.take_errors()]
            output.write("\n".join([*notes, text]) + "\n")
            return ToolOutcome(summary=self._traffic.brief(notes[0] if notes else title), footer=UNTRUSTED)

        return Action(intent, run)

    def _running(self) -> "Chromium":
        if self._chromium is None or not self._chromium.alive:
            raise ToolError("No page is open. Use browser_open.")
        return self._chromium

    async def _start(self) -> None:
        if self._chromium and self._chromium.alive:
            return
        await self.close()
        chromium = await asyncio.to_thread(self._new_chromium)  # importing Playwright would stall the screen
        try:
            async with chromium.explaining():
                await chromium.start()
        except BaseException:
            await finish(chromium.close())
            raise
        self._chromium = chromium

    def _new_chromium(self) -> "Chromium":
        from agent_tui._features.web.chromium import Chromium

        return Chromium(self._context.config.settings.web, self._traffic, self._context.environment)

    def _denies(self, host: str) -> str | None:
        """Why policy closes a host, if it does. Pages outlive the agent that opened them, so it is the main one's."""
        decision = self._context.main_policy.judge(Intent("browser_open", "read", host, target=host))
        return decision.reason if decision.action == "deny" else None

    async def _admits(self, url: str) -> bool:
        """Whether `browser_open` would open this address without asking."""
        try:
            _, decision = await self._context.check("browser_open", {"url": url})
            return decision.action == "allow"
        except ToolError as error:
            self._traffic.note(str(error))
            return False
