"""Reading what people have: long files, long lines, images, PDFs and notebooks."""

import base64
import io
import json
import random
import re

import PIL.Image
import pypdf
import pytest
from pypdf.generic import ContentStream, DictionaryObject, NameObject

from agent_tui._protocol.commands import Send
from agent_tui._protocol.messages import Image
from agent_tui._system.images import fitted_image
from tests.support.files import put


async def test_a_long_file_comes_from_its_start_with_where_to_go_on(agent, folder):
    lines = [f"line {number} {'é' * 30}" for number in range(1, 1501)]
    put(folder, {"f": "\n".join(lines)})
    seen = []
    onward = [None, "1"]
    while onward:
        content = (await agent.do("read_file", path="f", offset=int(onward[1]))).content
        assert len(content) <= 24_000
        seen += re.findall(r"(?m)^\d+│(.*)", content)
        onward = re.search(r"read it with offset=(\d+)", content)
    assert seen == lines


@pytest.mark.slow
async def test_long_lines_are_clipped_before_short_ones_are_lost(agent, folder):
    put(folder, {"a.js": "hit" + "a" * 400_000 + "\n", "b.js": "the short hit\n", "c.js": "c" * 400_000 + "hit\n"})
    content = (await agent.run("grep hit a.js b.js c.js")).content
    assert "b.js:the short hit\n" in content and "2 long lines" in content
    assert 20_000 < len(content) <= 24_000
    put(folder, {"all": "".join((folder / f"{name}.js").read_text() for name in "abc")})
    assert "\n2│the short hit\n" in (await agent.do("read_file", path="all")).content
    put(folder, {"numbers": "".join(f"{number}\n" for number in range(1, 20_001))})
    many = (await agent.run("cat a.js numbers c.js")).content
    assert "\n1000\n" in many and "\n19000\n" in many
    first, last = map(int, re.search(r"lines (\d+) to (\d+) are missing", many).groups())
    assert f"\n{first - 2}\n[Cut" in many and f"]\n{last}\n" in many


def picture(size, kind="PNG", **options):
    file = io.BytesIO()
    PIL.Image.new("RGB", size, "red").save(file, kind, **options)
    return file.getvalue()


def sent_sizes(agent):
    found = re.findall(r"data:image/\w+;base64,([\w+/=]+)", json.dumps(agent.server.requests[-1]))
    return [PIL.Image.open(io.BytesIO(base64.b64decode(data))).size for data in found]


async def test_an_image_is_scaled_to_the_providers_limits_whether_it_is_read_or_attached(agent, folder):
    put(folder, {"wide.png": picture((4000, 100)), "scan": picture((9, 9), "JPEG"), "cut.png": picture((99, 99))[:60]})
    assert "4000×100, sent as 2000×50" in (await agent.do("read_file", path="wide.png")).content
    assert (await agent.do("read_file", path="scan")).ok
    assert "cannot be read as an image" in (await agent.do("read_file", path="cut.png")).content
    agent.server.add("Seen.")
    tall = Image("tall.png", "image/png", base64.b64encode(picture((100, 4000))).decode())
    await agent.session.run(Send("And this?", (tall,)))
    assert sent_sizes(agent) == [(2000, 50), (9, 9), (50, 2000)]


async def test_a_model_that_cannot_see_is_told_so(agent, folder):
    put(folder, {"a.png": picture((9, 9))})
    await agent.open(model="compatible/gpt-oss-120b")
    assert "cannot see images" in (await agent.do("read_file", path="a.png")).content
    assert sent_sizes(agent) == []


def test_an_image_is_turned_upright_and_brought_under_the_size_limit():
    sideways = PIL.Image.Exif()
    sideways[0x0112] = 6
    assert fitted_image("a", picture((30, 10), "JPEG", exif=sideways), side=99, size=9999)[1].endswith("10×30")
    noise = io.BytesIO()
    PIL.Image.frombytes("RGBA", (200, 200), random.Random(0).randbytes(160_000)).save(noise, "PNG")
    image, _ = fitted_image("a", noise.getvalue(), side=999, size=5000)
    assert len(base64.b64decode(image.data)) <= 5000


def pdf(*pages, password=None):
    writer = pypdf.PdfWriter()
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(key): NameObject(value) for key, value in font.items()})
    for text in pages:
        page = writer.add_blank_page(200, 200)
        fonts = DictionaryObject({NameObject("/F"): font})
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
        content = ContentStream(None, None)
        content.set_data(f"BT /F 9 Tf ({text}) Tj ET".encode())
        page.replace_contents(content)
    if password:
        writer.encrypt(password)
    file = io.BytesIO()
    writer.write(file)
    return file.getvalue()


async def test_a_pdf_comes_as_text_by_page(agent, folder):
    put(
        folder,
        {"a.pdf": pdf("First", "", "x " * 11_000, "Last"), "shut.pdf": pdf("a", password="b"), "cut.pdf": "%PDF-1"},
    )
    content = (await agent.do("read_file", path="a.pdf")).content
    assert content.startswith("=== page 1 of 4 ===\nFirst\n=== page 2 of 4 ===\n[No text") and "offset=3" in content
    assert (await agent.do("read_file", path="a.pdf", offset=4)).content == "=== page 4 of 4 ===\nLast\n"
    assert "needs a password" in (await agent.do("read_file", path="shut.pdf")).content
    assert "cannot be read as a PDF" in (await agent.do("read_file", path="cut.pdf")).content


def code(name, *source, outputs=()):
    cell = {"cell_type": "code", "execution_count": 1, "id": name, "metadata": {}}
    return {**cell, "outputs": list(outputs), "source": list(source)}


PLOT = {"output_type": "display_data", "data": {"image/png": "QUJD" * 9000, "text/plain": ["<Figure>"]}}
CELLS = [code("a", 'x = "é"\n', "plot(x)", outputs=[PLOT]), code("b", "print(1)\n", outputs=[{"text": ["1\n"]}])]
NOTEBOOK = {"cells": CELLS, "metadata": {"kernel": "old"}, "nbformat": 4, "nbformat_minor": 5}


@pytest.mark.parametrize("layout", [{"indent": 1, "ensure_ascii": False}, {"indent": 2}, {"separators": (",", ":")}])
async def test_a_notebook_is_read_and_edited_as_cells_and_keeps_its_layout(agent, folder, layout):
    put(folder, {"a.ipynb": json.dumps(NOTEBOOK, **layout) + "\n"})
    content = (await agent.do("read_file", path="a.ipynb")).content
    assert content.startswith(
        '1│=== cell 1: code ===\n2│x = "é"\n3│plot(x)\nout│<Figure>\nout│[image/png, not shown]\n'
    )
    result = await agent.do("edit_file", path="a.ipynb", old_string="print(1)", new_string='print("2")\nx')
    assert '+print("2")\n+x' in result.diff
    edited = {**code("b", 'print("2")\n', "x\n"), "execution_count": None}
    assert (folder / "a.ipynb").read_text() == json.dumps({**NOTEBOOK, "cells": [CELLS[0], edited]}, **layout) + "\n"


async def test_cells_are_added_and_removed_and_a_notebook_stays_valid(agent, folder):
    async def edit(old, new):
        result = await agent.do("edit_file", path="a.ipynb", old_string=old, new_string=new)
        return result.ok and json.loads((folder / "a.ipynb").read_text())

    put(folder, {"a.ipynb": json.dumps(NOTEBOOK, indent=1)})
    added = await edit("=== cell 2: code ===", "=== cell 2: markdown ===\n# Title\n=== cell 3: code ===")
    first, title, last = added["cells"]
    assert [first, last] == CELLS and title.pop("id") not in ("a", "b")
    assert title == {"cell_type": "markdown", "metadata": {}, "source": ["# Title"]}
    assert (await edit("=== cell 2: markdown ===\n# Title\n", ""))["cells"] == CELLS
    assert (await edit('"kernel": "old"', '"kernel": "new"'))["metadata"] == {"kernel": "new"}
    assert not await edit('"kernel": "new"', '"kernel": new')
    await agent.do("write_file", path="b.ipynb", content="=== cell: code ===\nx = 1\n")
    assert json.loads((folder / "b.ipynb").read_text())["cells"][0]["source"] == ["x = 1"]
