"""A program that turns HTML into Markdown. A large page takes many seconds, and only a process can be stopped.

Its input is the page's address, a line end and the page; its output is the title, a line end and the text.
"""

import gc
import re
import sys
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter

_UNSEEN = {"script", "style", "template", "svg", "title", "nav"}
_CELLS = {"td", "th"}
_ROWS = {"tr", "caption", "colgroup", *_CELLS}
_GROUPS = {"thead", "tbody", *_ROWS}
_ENDS = {
    "li": {"li"},
    "p": {"p"},
    "option": {"option"},
    "dt": {"dt", "dd"},
    "dd": {"dt", "dd"},
    "td": _CELLS,
    "th": _CELLS,
    "tr": _ROWS,
    "thead": _GROUPS,
    "tbody": _GROUPS,
    "tfoot": _GROUPS,
}
"""The open elements that a start tag ends."""
_ENDED_WITH_THEM = {"p", "a", "b", "i", "em", "strong", "span", "code", "font"}
_LINK_ATTRIBUTES = {"a": "href", "img": "src"}


class _Soup(BeautifulSoup):
    """A parser that supplies the end tags which HTML may leave out. In `<li>a<li>b`, Python's would put b inside a."""

    def handle_starttag(self, name: str, *args: Any, **kwargs: Any) -> Tag | None:
        if name in _ENDS:
            for tag in self.tagStack[::-1]:
                if tag.name in _ENDS[name]:
                    self.handle_endtag(tag.name)
                elif tag.name not in _ENDED_WITH_THEM:
                    break
        return super().handle_starttag(name, *args, **kwargs)


def convert(url: str, html: str) -> tuple[str, str]:
    """Return the page's title, and its text as Markdown."""
    soup = _Soup(html.replace("<![", "<!-["), "html.parser")  # the parser rejects a section that it does not know
    title = _title(soup)
    if base := soup.find("base", href=True):
        with suppress(ValueError):
            url = urljoin(url, str(base["href"]))
    _clean(soup, url)
    converter = MarkdownConverter(
        heading_style="ATX",
        bullets="-",
        escape_underscores=False,
        escape_asterisks=False,
        table_infer_header=True,
        code_language_callback=_language,
    )
    try:
        return title, converter.convert_soup(soup).strip()
    except (RecursionError, ValueError):  # tags that are never closed, or a count such as colspan="²"
        return title, soup.get_text("\n").strip()


def _title(soup: BeautifulSoup) -> str:
    for tag in soup("title"):
        if not tag.find_parent("svg"):
            return " ".join(tag.get_text().split())
    return ""


def _clean(soup: BeautifulSoup, url: str) -> None:
    """Empty what a reader would not see, and make links absolute."""
    for tag in reversed(soup.find_all(True)):
        if tag.name in _UNSEEN or "hidden" in tag.attrs or tag.get("aria-hidden") == "true":
            tag.clear()  # to take it out, its place among all its siblings would be searched for
            tag.name = "span"
        elif key := _LINK_ATTRIBUTES.get(tag.name):
            link = str(tag.attrs.pop(key, "#")).strip()
            with suppress(ValueError):
                if not link.startswith(("data:", "javascript:", "#")):
                    tag[key] = urljoin(url, link)


def _language(block: Tag) -> str:
    classes = " ".join(str(tag.get("class", "")) for tag in (block, block.code) if tag)
    found = re.search(r"language-([\w+#-]+)", classes)
    return found[1] if found else ""


if __name__ == "__main__":
    gc.disable()  # the tree lives to the end, and would be searched again and again
    address, _, page = sys.stdin.buffer.read().decode().partition("\n")
    sys.stdout.buffer.write("\n".join(convert(address, page)).encode(errors="replace"))
