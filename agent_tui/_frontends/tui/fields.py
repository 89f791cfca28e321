"""Editing keys that keep their place among letters that come in the same burst, as they do over a slow link."""

from textual import events
from textual.widget import Widget
from textual.widgets import Input

_EDITS = ("cursor_", "delete_", "select_", "home", "end", "cut", "undo", "redo")


async def edit_now(widget: Widget, event: events.Key) -> None:
    """Run the widget's editing action for a key at once.

    Textual runs a binding only once its key has bubbled up to the app, and by then later letters are in the text.
    """
    bindings = widget._bindings.key_to_bindings  # noqa: SLF001  (Textual has no public way)
    for binding in bindings.get(event.key, ()):
        if binding.action.startswith(_EDITS) and await widget.app.run_action(binding.action, widget):
            event.stop()
            event.prevent_default()
            return


class Field(Input):
    """A one-line input whose editing keys act at once."""

    async def _on_key(self, event: events.Key) -> None:
        await edit_now(self, event)
