"""A program that turns HTML into Markdown. A large page takes many seconds, and only a process can be stopped.

Its input is the page's address, a line end and the page; its output is the title, a line end and the text.
"""

import gc
import re
import sys
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin

from bs4 import BeautifulSoup, Tag
from bs4.element import PageElement
from markdownify import MarkdownConverter

_UNSEEN = {"script", "style", "template", "svg", "title", "nav"}
_NAVIGATION_ROLES = {"navigation", "search", "menubar"}
_HEADING = re.compile(r"h[1-6]$")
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
    """Return the page's title, and its text as Markdown: the section that the address names, or the main part."""
    html = html.replace("<![", "<!-[")  # the parser rejects a marked section that it does not know
    soup: BeautifulSoup = _Soup(html, "html.parser")
    title = _title(soup)
    fragment = urldefrag(url).fragment
    section = _section(soup, fragment) if fragment else None
    remark = ""
    if section:
        remark = f"(Only the section #{fragment}. Without that, the address gives the whole page.)\n\n"
    elif fragment:
        remark = f"(The page has no section #{fragment}, so this is all of it.)\n\n"
    if base := soup.find("base", href=True):
        with suppress(ValueError):
            url = urljoin(url, str(base["href"]))
    soup = _only(section or _main_part(soup), soup)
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
        return title, remark + converter.convert_soup(soup).strip()
    except (RecursionError, ValueError):  # tags that are never closed, or a count such as colspan="²"
        return title, remark + soup.get_text("\n").strip()


def _title(soup: BeautifulSoup) -> str:
    for tag in soup("title"):
        if not tag.find_parent("svg"):
            return " ".join(tag.get_text().split())
    return ""


def _main_part(soup: BeautifulSoup) -> list[PageElement]:
    """What the page itself marks as its content, if it marks one part so."""
    marked = [tag for tag in soup.find_all(True) if tag.name == "main" or tag.get("role") == "main"]
    outermost = [tag for tag in marked if not any(parent is marked[0] for parent in tag.parents)]
    return [outermost[0]] if len(outermost) == 1 and outermost[0].get_text(strip=True) else []


def _section(soup: BeautifulSoup, fragment: str) -> list[PageElement] | None:
    """The elements that a fragment stands for."""
    names = [fragment, unquote(fragment), f"user-content-{fragment}"]  # The last is how GitHub names its headings.
    target = soup.find(id=names) or soup.find("a", attrs={"name": names})
    if target is None:
        return None
    if target.name == "dt":  # A term of an API's reference, with its description.
        return [target, *target.find_next_siblings("dd", limit=1)]
    heading = target if _HEADING.match(target.name) else target.find_parent(_HEADING)
    if heading is None and not target.get_text(strip=True):  # A bare anchor stands beside its heading.
        beside = target.find_previous_sibling(True)
        heading = beside if beside and _HEADING.match(beside.name) else target.find_next(_HEADING)
        if heading is None:
            return None
    return _under(heading) if heading else [target]


def _under(heading: Tag) -> list[PageElement]:
    """A heading with all that follows it, up to the next one that is no lower."""
    start = heading
    while start.parent and start.parent.get_text(strip=True) == heading.get_text(strip=True):
        start = start.parent  # Some sites wrap each heading.
    as_high = re.compile(f"h[1-{heading.name[1]}]$")
    found: list[PageElement] = [start]
    for sibling in start.next_siblings:
        if isinstance(sibling, Tag) and (as_high.match(sibling.name) or sibling.find(as_high)):
            break
        found.append(sibling)
    return found


def _only(elements: list[PageElement], soup: BeautifulSoup) -> BeautifulSoup:
    """A page of just these elements, or with none the page as it is."""
    if not elements:
        return soup
    part = _Soup("", "html.parser")
    part.extend(elements)
    return part


def _is_unseen(tag: Tag) -> bool:
    if tag.name in _UNSEEN or tag.get("role") in _NAVIGATION_ROLES:
        return True
    is_permalink = "headerlink" in tag.get_attribute_list("class")
    return is_permalink or "hidden" in tag.attrs or tag.get("aria-hidden") == "true"


def _clean(soup: BeautifulSoup, url: str) -> None:
    """Empty what a reader would not see, and make links absolute."""
    for tag in reversed(soup.find_all(True)):
        if _is_unseen(tag):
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
