"""A running Chromium: a fresh profile, its tabs, and the references that the model has been shown."""

import asyncio
import os
import re
import shutil
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

from playwright.async_api import ConsoleMessage, Dialog, Error, Locator, Page, Request, WebError, async_playwright

from agent_tui._config.web import Web
from agent_tui._features.web.gateway import Gateway
from agent_tui._features.web.snapshot import Pruner
from agent_tui._features.web.traffic import Traffic
from agent_tui._protocol.errors import ToolError
from agent_tui._system.threads import within

WIDTH = 1280
HEIGHT = 800
_NEAR_THE_VIEW = (-HEIGHT / 2, HEIGHT * 2.5)
"""The stretch of a page that a snapshot keeps, in pixels from the top of the view."""
_PROGRAMS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # What does not go through the gateway can neither look up a name nor send UDP.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
)
_MOST_ERRORS = 10
_POLL_SECONDS = 0.03
_QUIET_SECONDS = 0.25
_BACKGROUND_SECONDS = 3
_DESCRIBE = """(element, how) => {
  const control = element.closest('label')?.control ?? element.closest('button, input, a[href]') ?? element;
  const form = control.form, link = control.closest('a[href]');
  const button = ['submit', 'image'].includes(control.type);
  const submits = form && (button ? how !== 'other' : how === 'enter' && control.tagName === 'INPUT');
  const said = (node) => node.labels?.[0]?.innerText || node.ariaLabel || node.innerText || node.placeholder
    || (['submit', 'button'].includes(node.type) ? node.value : node.name) || node.tagName.toLowerCase();
  // A field named "action" or "elements" hides the form's own property.
  const own = (name) => Object.getOwnPropertyDescriptor(HTMLFormElement.prototype, name).get.call(form);
  const hidden = form ? [...own('elements')].filter((each) => each.type === 'password').map((each) => each.name) : [];
  const fields = form ? [...new FormData(form)].map(([name, value]) =>
    `${name} = ${hidden.includes(name) ? '•'.repeat(value.length) : value.name ?? value}`) : [];
  const action = submits ? (control.hasAttribute('formaction') ? control.formAction : own('action')) : '';
  const leads = how !== 'other' && typeof link?.href === 'string' ? link.href : '';
  return {label: said(control), submits: !!submits, url: action || leads, fields};
}"""


class Chromium:
    """One headless browser, all of whose requests and connections pass through `Traffic`."""

    def __init__(self, settings: Web, traffic: Traffic, environment: Mapping[str, str]) -> None:
        self._settings = settings
        self._traffic = traffic
        self._environment = environment
        self._stack = AsyncExitStack()
        self._current: Page | None = None
        self._numbers: dict[tuple[Page, str], int] = {}
        """The number under which the model knows each element, by its page and Playwright's reference."""
        self._shown: dict[int, tuple[Page, str]] = {}
        """The other way round, for the numbers that were in a snapshot."""
        self._errors: dict[str, None] = {}
        """What the pages have reported since the last result, each once and in order."""
        self._loading: set[Request] = set()
        self._last_activity = 0.0

    async def start(self) -> None:
        program = _find_program(self._settings.chromium)
        gateway = await self._stack.enter_async_context(Gateway(self._traffic.connect))
        playwright = await self._stack.enter_async_context(async_playwright())
        self._browser = await playwright.chromium.launch(
            executable_path=program,
            args=_FLAGS,
            env=dict(self._environment),
            proxy={"server": gateway, "bypass": "<-loopback>"},
            chromium_sandbox=os.geteuid() != 0,  # as root it does not start with one
            handle_sigint=False,
        )
        self._stack.push_async_callback(self._browser.close)
        # Playwright's own routing sees neither redirects nor workers. This sees every request of the browser.
        self._devtools = await self._browser.new_browser_cdp_session()
        self._devtools.on("Fetch.requestPaused", self._judge)
        await self._devtools.send("Fetch.enable")
        self._context = await self._browser.new_context(
            viewport={"width": WIDTH, "height": HEIGHT}, accept_downloads=False, service_workers="block"
        )
        self._context.set_default_timeout(self._settings.timeout * 1000)
        self._context.on("page", self._adopt)
        self._context.on("dialog", self._answer)
        self._context.on("console", self._on_console)
        self._context.on("weberror", self._on_script_error)
        self._context.on("request", self._on_request)
        self._context.on("requestfinished", self._on_request_end)
        self._context.on("requestfailed", self._on_request_end)

    async def close(self) -> None:
        with suppress(Error):
            await self._stack.aclose()

    @property
    def alive(self) -> bool:
        return self._browser.is_connected()

    @property
    def tabs(self) -> list[Page]:
        return self._context.pages

    @property
    def page(self) -> Page:
        if not self.tabs:
            raise ToolError("No page is open. Use browser_open.")
        return self._current if self._current and self._current in self.tabs else self.tabs[-1]

    def switch(self, page: Page) -> None:
        self._current = page

    async def new_tab(self) -> None:
        await self._hear_sockets(await self._context.new_page())

    async def open(self, url: str) -> None:
        page = self.page
        arrived = asyncio.Event()
        page.once("framenavigated", lambda _: arrived.set())
        try:
            response = await page.goto(url, wait_until="domcontentloaded")
        except Error as error:
            if re.search("net::ERR_(?!ABORTED)", error.message):  # its error page would interrupt the next address
                with suppress(TimeoutError):
                    await within(self._settings.timeout, arrived.wait())
            raise
        if response and not response.ok:
            self._traffic.note(f"HTTP {response.status}.")

    async def element(self, number: int) -> Locator:
        """The element that a snapshot showed as [number], if it is still on the current page."""
        page, ref = self._shown.get(number, (None, ""))
        with suppress(Error):
            if page is self.page:
                found = self.page.locator(f"aria-ref={ref}")
                if await found.count():
                    return found
        raise ToolError(f"There is no [{number}] on this page now. Take a browser_snapshot.")

    async def describe(self, number: int, how: str) -> dict[str, Any]:
        """What a `click`, an `enter` or some `other` action on an element would lead to."""
        element = await self.element(number)
        return dict(await element.evaluate(_DESCRIBE, how))

    async def settle(self) -> None:
        """Wait until the page has been quiet for a moment, but not long for reads, which may go on for ever."""
        clock = asyncio.get_running_loop().time
        started = self._last_activity = clock()
        while True:
            waited = clock() - started
            if waited >= self._settings.timeout:
                break
            await asyncio.sleep(_POLL_SECONDS)
            if self.tabs:
                with suppress(Error):  # under load, silence proves nothing until the page has had its turn
                    await self.page.evaluate("new Promise((done) => setTimeout(done))")
            if not self._loading and clock() - self._last_activity > _QUIET_SECONDS:
                break
            awaited = any(each.is_navigation_request() or each.method != "GET" for each in self._loading)
            if waited > _BACKGROUND_SECONDS and not awaited:
                break
        self._loading.clear()

    async def snapshot(self, full: bool = False) -> str:
        """The current page as text: what is near the view, or with `full` all of it."""
        if not self.tabs:
            return "No page is open."
        page = self.page
        shown: dict[int, tuple[Page, str]] = {}

        def number(ref: str) -> int:
            given = self._numbers.setdefault((page, ref), len(self._numbers) + 1)
            shown[given] = (page, ref)
            return given

        pruner = Pruner(number, self._traffic.brief, span=None if full else _NEAR_THE_VIEW)
        lines = pruner.lines(await page.aria_snapshot_json(mode="ai", boxes=not full))
        self._shown |= shown
        if pruner.above:
            lines.insert(0, "(More above.)")
        if pruner.below:
            lines.append("(More below: scroll, or take a full snapshot.)")
        tab = f" (tab {self.tabs.index(page) + 1} of {len(self.tabs)})" if len(self.tabs) > 1 else ""
        return "\n".join([f"{page.url}{tab}", f"Title: {await page.title()}", "", *lines])

    @asynccontextmanager
    async def explaining(self) -> AsyncIterator[None]:
        """Turn Playwright's errors, and a page whose script never returns, into a `ToolError`."""
        try:
            async with asyncio.timeout(self._settings.timeout * 3):
                yield
        except TimeoutError:
            await self.close()
            raise ToolError("The browser stopped answering, and was closed. browser_open starts a new one.") from None
        except Error as error:
            first, *log = re.sub(r"^\w+\.\w+: (Error: )?", "", error.message).split("\n")
            cause = [line.strip(" -") for line in log if re.search("intercepts|is not |did not find|FATAL|ERROR", line)]
            raise ToolError(self._traffic.brief(" ".join([first, *cause[-1:]]), 500)) from error

    async def _judge(self, paused: dict[str, Any]) -> None:
        """Let a paused request go on, or abort it. One that cannot be judged is aborted."""
        passes = False
        try:
            moves_a_tab = await self._moves_a_tab(paused)
            passes = await self._traffic.passes(paused["request"], paused["resourceType"], moves_a_tab)
        finally:
            request = {"requestId": paused["requestId"]}
            with suppress(Error):  # the page has gone meanwhile
                if passes:
                    await self._devtools.send("Fetch.continueRequest", request)
                else:
                    await self._devtools.send("Fetch.failRequest", {**request, "errorReason": "Aborted"})

    async def _moves_a_tab(self, paused: dict[str, Any]) -> bool:
        if paused["resourceType"] == "Document":
            with suppress(Error):  # a frame that shares its page's process is no target
                target = await self._devtools.send("Target.getTargetInfo", {"targetId": paused["frameId"]})
                return bool(target["targetInfo"]["type"] == "page")
        return False

    def _adopt(self, page: Page) -> None:
        self.switch(page)
        page.on("popup", self._hear_sockets)
        page.on("download", lambda download: self._traffic.note(f"Not downloaded: {self._traffic.brief(download.url)}"))

    async def _hear_sockets(self, page: Page) -> None:
        """Learn of a page's WebSockets in time. They are no requests, and Playwright tells only of connected ones."""
        with suppress(Error):
            devtools = await self._context.new_cdp_session(page)
            devtools.on("Network.webSocketCreated", lambda socket: self._traffic.expect(socket["url"]))
            await devtools.send("Network.enable")

    async def _answer(self, dialog: Dialog) -> None:
        accepts = self._traffic.submitting or dialog.type in ("alert", "beforeunload")
        answer = "" if accepts else " It was dismissed; submit=true accepts it."
        self._traffic.note(f"A dialog said: {self._traffic.brief(dialog.message)!r}.{answer}")
        with suppress(Error):
            await (dialog.accept() if accepts else dialog.dismiss())

    def take_errors(self) -> list[str]:
        """The console's errors and the uncaught ones since this was last called."""
        errors = list(self._errors)
        self._errors = {}
        if len(errors) > _MOST_ERRORS:
            return [*errors[:_MOST_ERRORS], "(And more errors.)"]
        return errors

    def _on_console(self, message: ConsoleMessage) -> None:
        place = message.location
        # Chromium asks for an icon by itself, so a missing one is no fault of the page.
        if message.type == "error" and not place["url"].endswith("/favicon.ico"):
            self._keep_error("Console error", message.text, place["url"])

    def _on_script_error(self, report: WebError) -> None:
        error = report.error
        frames = re.findall(r"(?m)^\s+at (.*)", error.stack or "")
        self._keep_error(f"Uncaught {error.name or 'error'}", error.message, frames[0] if frames else "")

    def _keep_error(self, kind: str, text: str, place: str) -> None:
        if len(self._errors) <= _MOST_ERRORS:
            where = f" (at {self._traffic.brief(place, 200)})" if place else ""
            self._errors[f"{kind}: {self._traffic.brief(text, 500)}{where}"] = None

    def _on_request(self, request: Request) -> None:
        self._last_activity = asyncio.get_running_loop().time()
        self._loading.add(request)

    def _on_request_end(self, request: Request) -> None:
        self._last_activity = asyncio.get_running_loop().time()
        self._loading.discard(request)


def _find_program(configured: str | None) -> str:
    names = [os.path.expanduser(configured)] if configured else _PROGRAMS
    for name in names:
        if program := shutil.which(name):
            return program
    raise ToolError(f"{names[0]} was not found. The user can install it, or set chromium under [web].")
