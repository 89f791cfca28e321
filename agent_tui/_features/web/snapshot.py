"""A page's accessibility tree, pruned to what a model needs in order to read it and act on it."""

import json
from collections.abc import Callable
from typing import Any

Node = dict[str, Any] | str

_CONTROLS = {
    "link", "button", "textbox", "searchbox", "checkbox", "radio", "combobox", "listbox", "option", "switch", "slider",
    "spinbutton", "tab", "menuitem", "menuitemcheckbox", "menuitemradio", "treeitem",
}  # fmt: skip
_WRAPPERS = {
    "generic", "text", "paragraph", "none", "presentation", "rowgroup", "list", "listitem", "group", "img", "separator",
    "strong", "emphasis", "code", "cell",
}  # fmt: skip
_INLINE = {"text", "strong", "emphasis", "code"}
_STATES = ("checked", "selected", "pressed", "expanded", "disabled", "required", "invalid", "level", "placeholder")


class Pruner:
    """`number` gives the reference under which an element is shown. `span` is the stretch of the page that is kept."""

    def __init__(
        self, number: Callable[[str], int], brief: Callable[[str, int], str], span: tuple[float, float] | None
    ) -> None:
        self._number, self._brief = number, brief
        self._span = span
        self.above = self.below = False
        """Whether something was left out there."""

    def lines(self, nodes: list[Node], framed: bool = False) -> list[str]:
        return [line for node in nodes for line in self._lines(node, framed)]

    def _lines(self, node: Node, framed: bool) -> list[str]:
        if isinstance(node, str):
            return [node]
        role, name, text, children = node["role"], node.get("name"), node.get("text"), node.get("children", [])
        outside = not framed and self._is_outside(node.get("box"))  # a frame's boxes are measured from the frame
        if outside:  # what it holds may still reach into view
            children = [child for child in children if isinstance(child, dict) and child.get("box", {}).get("height")]
            return [] if role == "iframe" else self.lines(children)
        acts = "ref" in node and (role in _CONTROLS or node.get("cursor") == "pointer")
        head = f"[{self._number(node['ref'])}] " if acts else ""
        inner = self.lines(children, framed or role == "iframe")
        if role == "row" and not acts and len(inner) == len(children):
            return [" | ".join(inner)] * bool(inner)
        roles = {child["role"] if isinstance(child, dict) else "text" for child in children}
        if roles <= {*_INLINE, "link"} and roles & _INLINE and len(inner) == len(children):  # one sentence
            inner = [" ".join(inner)]
            name, inner = (inner[0], []) if acts and not name and "link" not in roles else (name, inner)
        if not acts and role in _WRAPPERS and (not name or role == "cell"):
            return inner or [said for said in [text or name] if said]
        head += "clickable" if acts and role == "generic" else role
        head += f" {json.dumps(name, ensure_ascii=False)}" if name else ""
        states = [key if node[key] is True else f"{key}={node[key]}" for key in _STATES if node.get(key)]
        head += f" ({', '.join(states)})" * bool(states) + (f": {text}" if text else "")
        head += f" -> {self._brief(node['url'], 120)}" if node.get("url") else ""
        return [head, *(f"  {line}" for line in inner if line != name)] if acts or name or text or inner else []

    def _is_outside(self, box: dict[str, float] | None) -> bool:
        if not (self._span and box and box["height"]):
            return False
        above, below = box["y"] + box["height"] < self._span[0], box["y"] > self._span[1]
        self.above, self.below = self.above or above, self.below or below
        return above or below
