"""A downloaded page as Markdown."""

import re
import warnings
from contextlib import suppress
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag, UnicodeDammit
from markdownify import MarkdownConverter

from agent_tui._protocol.errors import ToolError
from agent_tui._web.download import Download

_UNSEEN = "script, style, template, svg, title, nav, [hidden], [aria-hidden=true]"
_NOT_TEXT = re.compile(r"(image|audio|video|font)/(?!svg)|application/(pdf|zip|gzip)")
_BOMS = (b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")


def as_markdown(page: Download) -> tuple[str, str]:
    """The title and the text. What is text but not HTML stays as it is."""
    kind = page.response.headers.get("content-type", "").partition(";")[0].strip().lower()
    is_html = "html" in kind or (not kind and page.body.lstrip()[:1] == b"<")
    text = "\0" if _NOT_TEXT.match(kind) else _decoded(page, is_html)
    if "\0" in text[:8000]:
        raise ToolError(f"{page.url} is not text ({kind or 'no type is given'}). To save it, use a command.")
    if not is_html:
        return "", text
    with warnings.catch_warnings(action="ignore"):  # such as that a page looks like XML
        soup = BeautifulSoup(text, "html.parser")
    title = " ".join(soup.title.get_text().split()) if soup.title else ""
    for tag in soup.select(_UNSEEN):
        tag.extract()
    _make_absolute(soup, str(page.url))
    converter = MarkdownConverter(
        heading_style="ATX", bullets="-", escape_underscores=False, escape_asterisks=False, table_infer_header=True,
        code_language_callback=_language,
    )  # fmt: skip
    try:
        text = converter.convert_soup(soup)
    except RecursionError:  # tags that are never closed
        text = soup.get_text("\n")
    return title, text.strip() + "\n"


def _decoded(page: Download, is_html: bool) -> str:
    body, said = page.body, page.response.charset_encoding
    if page.cut:  # half a character at the end would make all of it look like another encoding
        body = re.sub(rb"[\xc0-\xff][\x80-\xbf]{0,3}\Z", b"", body)
    if said and said.lower() in ("iso-8859-1", "latin1"):
        said = "windows-1252"  # as browsers read it
    known = [said] if said and not body.startswith(_BOMS) else []
    return UnicodeDammit(body, known, is_html=is_html, user_encodings=["utf-8"]).unicode_markup or ""


def _make_absolute(soup: BeautifulSoup, url: str) -> None:
    with suppress(ValueError):
        url = urljoin(url, str(base["href"])) if (base := soup.select_one("base[href]")) else url
    for tag in soup.select("a[href], img[src]"):
        key = "href" if tag.name == "a" else "src"
        link = str(tag.attrs.pop(key)).strip()
        with suppress(ValueError):
            if not link.startswith(("data:", "javascript:", "#")):
                tag[key] = urljoin(url, link)


def _language(block: Tag) -> str:
    classes = " ".join(str(tag.get("class", "")) for tag in (block, block.code) if tag)
    return found[1] if (found := re.search(r"language-([\w+#-]+)", classes)) else ""
