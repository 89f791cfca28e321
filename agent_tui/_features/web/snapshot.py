"""A page's accessibility tree, pruned to what a model needs in order to read it and act on it."""

import json
from collections.abc import Callable
from typing import Any

Node = dict[str, Any] | str

_CONTROLS = set(
    "link button textbox searchbox checkbox radio combobox listbox option switch slider spinbutton tab menuitem "
    "menuitemcheckbox menuitemradio treeitem".split()
)
_WRAPPERS = set(
    "generic text paragraph none presentation rowgroup list listitem group img separator strong emphasis code "
    "cell".split()
)
"""Roles that tell a reader nothing, so only what they hold is shown."""
_INLINE = {"text", "strong", "emphasis", "code"}
_LINK_CHARACTERS = 120
_STATES = ("checked", "selected", "pressed", "expanded", "disabled", "required", "invalid", "level", "placeholder")


class Pruner:
    """Writes a tree as indented lines.

    `number` gives the reference under which an element is shown. `span` is the stretch of the page that is kept.
    """

    def __init__(
        self, number: Callable[[str], int], brief: Callable[[str, int], str], span: tuple[float, float] | None
    ) -> None:
        self._number = number
        self._brief = brief
        self._span = span
        self.above = self.below = False
        """Whether something was left out there."""

    def lines(self, nodes: list[Node], framed: bool = False) -> list[str]:
        return [line for node in nodes for line in self._lines(node, framed)]

    def _lines(self, node: Node, framed: bool) -> list[str]:
        if isinstance(node, str):
            return [node]
        role = node["role"]
        name = node.get("name")
        text = node.get("text")
        children = node.get("children", [])
        if not framed and self._is_outside(node.get("box")):  # a frame's boxes are measured from the frame
            # What it holds may still reach into view.
            return [] if role == "iframe" else self.lines(list(filter(_has_height, children)))

        acts = "ref" in node and (role in _CONTROLS or node.get("cursor") == "pointer")
        number = self._number(node["ref"]) if acts else None  # before its children get theirs
        inner = self.lines(children, framed or role == "iframe")
        one_line_each = len(inner) == len(children)
        if role == "row" and not acts and one_line_each:
            return [" | ".join(inner)] if inner else []

        roles = {child["role"] if isinstance(child, dict) else "text" for child in children}
        is_sentence = roles <= {*_INLINE, "link"} and roles & _INLINE and one_line_each
        if is_sentence and acts and not name and "link" not in roles:
            name = " ".join(inner)
            inner = []
        elif is_sentence:
            inner = [" ".join(inner)]

        if not acts and role in _WRAPPERS and (not name or role == "cell"):
            said = text or name
            return inner or ([said] if said else [])
        if not (acts or name or text or inner):
            return []
        return [self._heading(node, number, name), *(f"  {line}" for line in inner if line != name)]

    def _heading(self, node: dict[str, Any], number: int | None, name: str | None) -> str:
        """An element's own line, such as `[1] textbox "Name" (required): Zoë`."""
        line: str = node["role"]
        if number is not None:
            line = f"[{number}] {'clickable' if line == 'generic' else line}"
        if name:
            line += f" {json.dumps(name, ensure_ascii=False)}"
        if states := [key if node[key] is True else f"{key}={node[key]}" for key in _STATES if node.get(key)]:
            line += f" ({', '.join(states)})"
        if node.get("text"):
            line += f": {node['text']}"
        if node.get("url"):
            line += f" -> {self._brief(node['url'], _LINK_CHARACTERS)}"
        return line

    def _is_outside(self, box: dict[str, float] | None) -> bool:
        """Whether a box lies outside the span. If so, `above` or `below` is set."""
        if not (self._span and box and box["height"]):
            return False
        top, bottom = self._span
        above = box["y"] + box["height"] < top
        below = box["y"] > bottom
        self.above |= above
        self.below |= below
        return above or below


def _has_height(node: Node) -> bool:
    return isinstance(node, dict) and bool(node.get("box", {}).get("height"))
