import pytest

from agent_tui._protocol.errors import UsageError
from agent_tui._system.front_matter import read_front_matter

TEXT = "---\nname: café\ndescription: Brew it.\n---\n\n# Steps\n\n---\nBoil.\n"


def read(tmp_path, data):
    (tmp_path / "a.md").write_bytes(data.encode() if isinstance(data, str) else data)
    return read_front_matter(tmp_path / "a.md")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "  \n"])
def test_any_encoding_and_line_ending_gives_the_same(tmp_path, encoding, ending):
    fields, body = read(tmp_path, ("\n" + TEXT).replace("\n", ending).encode(encoding))
    assert fields == {"name": "café", "description": "Brew it."}
    assert body.replace("  \n", "\n") == "# Steps\n\n---\nBoil."


def test_a_no_break_space_after_the_dashes_hides_no_field(tmp_path):
    assert read(tmp_path, "---\xa0\nread_only: true\n---\xa0\nReview.") == ({"read_only": "true"}, "Review.")


@pytest.mark.parametrize("beside", ["", "tools: [a, b]\n"])
@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Use when: it's late", "Use when: it's late"),
        ('"Quoted: yes"', "Quoted: yes"),
        ('"Slides" and decks', '"Slides" and decks'),
        (">-\n  Two\n  lines", "Two lines"),
        ("Two: parts\n  and lines", "Two: parts and lines"),
        ("[file] [what]", "[file] [what]"),
        ("`code` first", "`code` first"),
        ("no", "no"),
        ("2048 # a comment", "2048"),
        ("\n\t- a\n\t- b", ["a", "b"]),
    ],
)
def test_a_value_is_read_as_its_writer_meant_it(tmp_path, written, meant, beside):
    fields, _ = read(tmp_path, f"---\ndescription: {written}\n{beside}---\n")
    assert fields == {"description": meant} | ({"tools": ["a", "b"]} if beside else {})


@pytest.mark.parametrize("text", ["Just text.\n", "---\n---\nJust text.", "---\n# nothing\n---\nJust text."])
def test_front_matter_may_be_missing_or_empty(tmp_path, text):
    assert read(tmp_path, text) == ({}, "Just text.")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("---\nname: a\n", "no closing line"),
        ("---\nname: a\n]\n---\n", "line 3"),
        ("---\n- a\n---\n", "name: value"),
        (b"\0\1\2\xff" * 9, "not text"),
        pytest.param("x" * 1_000_001, "larger than", id="large"),
    ],
)
def test_an_error_names_the_file_and_the_cause(tmp_path, data, cause):
    with pytest.raises(UsageError, match=rf"a\.md.*{cause}"):
        read(tmp_path, data)


def test_fields_that_were_pasted_from_a_page_or_a_terminal_are_read(tmp_path):
    assert read(tmp_path, "---\nname:\xa0a\xa0b\n\x1b[32mtools: [c]\x1b[0m\n---\n")[0] == {
        "name": "a b",
        "tools": ["c"],
    }
