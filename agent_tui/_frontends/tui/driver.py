"""Textual's terminal driver, with our own reading of the input, and direct writing to the screen."""

from collections.abc import Mapping

from rich.console import Console
from textual._compositor import CompositorUpdate
from textual._xterm_parser import XTermParser
from textual.dom import DOMNode
from textual.drivers.linux_driver import LinuxDriver
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from agent_tui._frontends.shared.pastes import TerminalReader

_SAVE_TITLE = "\x1b[22;2t"
_RESTORE_TITLE = "\x1b[23;2t"
_TICK_SECONDS = 0.1
"""How often the parser gets to decide that an Esc was a key, and not the start of a sequence."""


class Driver(LinuxDriver):
    """Passes on several lines that come at once as a paste, and Alt+Enter as a new line."""

    is_showing = False
    """Whether the terminal is the app's, and not given back to the shell or to an editor."""
    _has_title = False

    def show_title(self, title: str) -> None:
        """Set the terminal's title or, with none, put back the one that it had."""
        if title and not self._has_title:
            self.write(_SAVE_TITLE)
        if title or self._has_title:
            self.write(f"\x1b]2;{title}\a")
        if self._has_title and not title:
            self.write(_RESTORE_TITLE)
        self._has_title = bool(title)

    def start_application_mode(self) -> None:
        super().start_application_mode()  # type: ignore[no-untyped-call]
        self.is_showing = True

    def stop_application_mode(self) -> None:
        self.is_showing = False
        self.show_title("")
        super().stop_application_mode()

    def run_input_thread(self) -> None:
        reader = TerminalReader(self.fileno)
        parser = XTermParser()
        while not self.exit_event.is_set() and not reader.closed:
            in_conversation = len(self._app.screen_stack) == 1
            if text := reader.read(_TICK_SECONDS, find_pastes=in_conversation):
                for message in parser.feed(text):
                    self.process_message(message)
            for message in parser.tick():
                self.process_message(message)


def driver_of(node: DOMNode) -> Driver | None:
    """The driver, unless the app runs without a terminal."""
    driver = node.app._driver  # noqa: SLF001  (Textual has no public way)
    return driver if isinstance(driver, Driver) else None


class _Rows(CompositorUpdate):
    """Finished rows of a region, by their distance from its top, to be written after it has scrolled up."""

    def __init__(self, region: Region, rows: Mapping[int, Strip], scrolled: int) -> None:
        self._region = region
        self._rows = rows
        self._scrolled = scrolled

    def render_segments(self, console: Console) -> str:
        left, top, _, height = self._region
        text = "".join(f"\x1b[{top + y + 1};{left + 1}H{strip.render(console)}" for y, strip in self._rows.items())
        if not self._scrolled:
            return text
        # Line feeds at the bottom of a scrolling region, which every terminal knows.
        return f"\x1b[{top + 1};{top + height}r\x1b[{top + height};1H" + "\n" * self._scrolled + f"\x1b[r{text}"


def paint(widget: Widget, rows: Mapping[int, Strip], scrolled: int = 0) -> bool:
    """Write rows of a widget straight to the terminal. False if something may cover it, so that it has to `refresh`.

    A widget that is as wide as the screen can first have its content `scrolled` up by some rows.
    Textual's own way takes four messages, a timer and a pass over all widgets, which cost more than the drawing does.
    """
    app = widget.app
    driver = driver_of(widget)
    if not (driver and driver.is_showing and len(app.screen_stack) == 1):
        return False
    if app._batch_count or app._notifications:  # noqa: SLF001  (Textual has no public way)
        return False
    update = _Rows(widget.content_region, rows, scrolled)
    app._display(widget.screen, update)  # type: ignore[arg-type]  # noqa: SLF001
    return True
