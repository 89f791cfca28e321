"""Textual's terminal driver, with our own reading of the input."""

from textual._xterm_parser import XTermParser
from textual.dom import DOMNode
from textual.drivers.linux_driver import LinuxDriver

from agent_tui._frontends.shared.pastes import TerminalReader

_SAVE_TITLE = "\x1b[22;2t"
_RESTORE_TITLE = "\x1b[23;2t"
_TICK_SECONDS = 0.1
"""How often the parser gets to decide that an Esc was a key, and not the start of a sequence."""


class Driver(LinuxDriver):
    """Passes on several lines that come at once as a paste, and Alt+Enter as a new line."""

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

    def stop_application_mode(self) -> None:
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
