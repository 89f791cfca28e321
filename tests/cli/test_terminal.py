"""The app and plain mode, with the bytes that a real terminal sends and gets."""

import os
import re
import signal
import sys
from pathlib import Path

import pytest

from tests.support.agent import call
from tests.support.command import PROGRAM, command, model
from tests.support.files import put
from tests.support.terminal import Terminal

HOSTILE = "safe \x1b]52;c;eA==\a\x1b[?1049l\x1b]0;title\a[/b] end"


@pytest.mark.slow
def test_keys_typed_during_launch_are_kept_and_both_newline_keys_work(folder, server):
    server.add("First.", "Second.")
    with Terminal([*PROGRAM, *model(server)], folder) as app:
        app.type("typed ahead\rand more")
        app.wait_for("First.", "❯ and more")
        app.type("\ntwo\x1b[13;2uthree\r")
        app.wait_for("Second.")
    assert [request["messages"][-1]["content"] for request in server.requests] == [
        "typed ahead",
        "and more\ntwo\nthree",
    ]


@pytest.mark.parametrize(("answer", "ground"), [("ffff/ffff/ffff", "fcfcfa"), ("1010/1010/1010", "14161b")])
def test_the_terminals_background_chooses_the_theme(folder, server, answer, ground):
    with Terminal([*PROGRAM, *model(server)], folder, SSH_CONNECTION="made up") as app:
        app.wait_until(lambda: b"\x1b]11;?" in app.raw)
        app.type(f"\x1b]11;rgb:{answer}\x1b\\\x1b[?62;4c")
        app.wait_for("Ask anything")
        assert app.screen.buffer[5][50].bg == ground


@pytest.mark.slow
def test_no_color_and_the_settings_for_mouse_and_keys_are_honoured(folder, server, home):
    put(home.config, {"settings.toml": "mouse = false\nkitty_keys = false"})
    server.add(call("write_file", path="a.py", content="x = 1\n"), call("shell", command="rm a.py"))
    with Terminal([*PROGRAM, *model(server), "--approve", "ask", "Go"], folder, NO_COLOR="1") as app:
        app.wait_for("+ x = 1", "y approve")
        assert {(cell.fg, cell.bg) for row in app.screen.buffer.values() for cell in row.values()} == {
            ("default", "default")
        }
        assert not re.search(rb"\x1b\[\?100[03]h|\x1b\[>\d+u", app.raw)
        assert b"\a" in app.raw


@pytest.mark.slow
def test_the_draft_goes_through_the_editor_and_a_copy_is_worded_honestly(folder, server):
    server.add(HOSTILE)
    with Terminal([*PROGRAM, *model(server)], folder, EDITOR="sed -i s/draft/edited/") as app:
        app.wait_for("compatible/scripted")
        app.type("my draft")
        app.wait_for("my draft")
        app.type("\x07")
        app.wait_for("my edited")
        app.type("\r")
        app.wait_for("safe [/b] end")
        assert b"\x1b]52" not in app.raw
        app.type("/copy\r")
        app.wait_for("Sent to the terminal's clipboard")
        assert b"\x1b]52;c;c2FmZSBbL2JdIGVuZA==" in app.raw


@pytest.mark.slow
def test_plain_mode_chats_approves_declines_undoes_and_shows_evidence_in_append_only_text(folder, server):
    put(folder, {"a": "A\n", "b": "B\n"})
    server.add(call("shell", command="rm a; echo removed"), call("delete", path="b"), HOSTILE)
    with Terminal([*PROGRAM, "--plain", *model(server)], folder, size=(120, 100)) as app:

        def say(keys, *texts):
            app.wait_until(lambda: re.search(r"(>|:) *$", app.text.rstrip()))
            app.read(0.2)
            app.type(keys)
            app.wait_for(*texts)

        say("Go\r", "Go")
        app.type("yes")
        app.wait_for("Command: rm a", "1 or y: approve", "Answer")
        assert (folder / "a").exists()
        say("1\r", "Ran rm a; echo removed", "Delete b?", "2 or n: decline\n".strip())
        app.wait_until(lambda: app.text.count("Answer (n") == 2)
        say("n keep it\r", "safe [/b] end", "1 file changed", "out 60")
        app.type("\x15")
        say("/und\t\r", "restored a")
        say("/evidence e1 rem\r", "1:removed")
        say("/ledger\r", "c1, turn 1, shell rm a; echo removed (undone)")
        app.read(0.3)
        assert app.leave() == 0
        assert not re.search(rb"\x1b\[\?1049|\x1b\]|\x1b\[2J", app.raw)
        assert not re.search("[─│╭━⠋]", app.text)
    assert "Their note: keep it" in server.requests[-1]["messages"][-1]["content"]


@pytest.mark.slow
def test_plain_mode_takes_its_lines_from_a_pipe_too(folder, server):
    server.add(call("show", kind="choice", title="Which?", items=["tea", "coffee"]), "Noted.")
    said = command(folder, "--plain", *model(server), input=b"Go\n2\n/context\n").out
    assert "Asked Which? (coffee, e1)\nNoted." in said
    assert "your messages" in said


@pytest.mark.slow
def test_in_plain_mode_a_turn_that_begins_by_itself_can_be_answered_and_the_draft_is_kept(folder, server):
    put(folder, {"a": "A\n"})
    job = call("shell", command="until [ -e go ]; do sleep 0.05; done", background=True)
    server.add(job, "It is running.", call("delete", path="a"), "Tidied.")
    harness = f"{sys.executable} {Path(__file__).parents[2] / 'examples/harnesses/tool_loop.py'}"
    with Terminal([*PROGRAM, "--plain", "Go", "--harness", harness, *model(server)], folder, size=(120, 100)) as app:

        def prompted(sign):
            app.wait_until(lambda: app.text.rstrip().endswith(sign))

        app.wait_for("It is running.")
        prompted(">")
        app.type("half a tho")
        prompted("> half a tho")
        (folder / "go").touch()
        app.wait_for("Delete a?")
        prompted("):")
        app.type("y\r")
        app.wait_for("Tidied.")
        prompted("> half a tho")
    assert not (folder / "a").exists()


@pytest.mark.slow
def test_plain_mode_stops_asking_about_a_host_once_the_command_has_given_up(folder, server):
    line = "curl -s http://slow.test/ & until [ -e go ]; do sleep 0.05; done; kill $!"
    server.add(call("shell", command=line), "It gave up.")
    with Terminal([*PROGRAM, "--plain", *model(server)], folder, size=(120, 100)) as app:
        app.wait_until(lambda: app.text.rstrip().endswith(">"))
        if "no sandbox" in app.text:
            pytest.skip("only a sandbox asks about hosts")
        app.read(0.2)
        app.type("Go\r")
        app.wait_for("reach slow.test", "to refuse. Number:")
        (folder / "go").touch()
        app.wait_for("That question is withdrawn", "It gave up.")
        app.wait_until(lambda: app.text.rstrip().endswith(">"))


@pytest.mark.slow
def test_plain_mode_says_that_a_long_command_is_still_running(folder, server):
    server.add(call("shell", command="until [ -e go ]; do sleep 0.05; done; touch a"), "It has ended.")
    with Terminal([*PROGRAM, "--plain", "Go", "--approve", "all", *model(server)], folder) as app:
        app.wait_for("Running until", "(Esc stops, Ctrl+B")
        app.type("\x02")
        app.wait_for("job j1")
        app.wait_for("It has ended.")


@pytest.mark.slow
def test_plain_mode_says_once_how_a_lap_went_and_why_the_turn_ended(folder, server):
    server.add("I cannot.")
    said = command(folder, "--plain", *model(server), input=b"/until --laps 1 false\nn\n").out
    assert "\nLap 1: failed (exit 1)" in said and "Go on with 1 lap more?" in said
    assert said.count("The gate still fails after 1 lap.") == 1


@pytest.mark.slow
@pytest.mark.parametrize("mode", [[], ["--plain"]])
def test_a_paste_is_one_draft_and_never_a_command_and_alt_enter_is_a_new_line(folder, server, mode):
    server.add("First.", "Second.", "Third.")
    with Terminal([*PROGRAM, *mode, *model(server)], folder) as app:
        app.wait_for("compatible/scripted")
        for keys, shown, answer in (
            ("one\rtwo\rthree\r", "three", "First."),
            ("\x1b[200~!touch made\x1b[201~", "!touch made", "Second."),
            ("four\x1b\rfive", "five", "Third."),
        ):
            app.read(0.5)
            app.type(keys)
            app.wait_for(shown)
            app.read(0.3)
            app.type("\r")
            app.wait_for(answer)
    sent = [request["messages"][-1]["content"].strip() for request in server.requests]
    assert sent == ["one\ntwo\nthree", "!touch made", "four\nfive"]


@pytest.mark.slow
def test_ctrl_z_suspends_a_card_is_in_the_title_and_the_last_turn_stays_on_exit(folder, server):
    server.add(call("shell", command="touch a; echo x > a"), "I made it.")
    with Terminal([*PROGRAM, *model(server), "--approve", "ask", "Go"], folder) as app:
        app.wait_until(lambda: app.screen.title.startswith("Waiting for you"))
        app.answer("y")
        app.wait_for("I made it.")
        assert app.screen.title == ""
        app.type("a draft")
        app.wait_for("a draft")
        app.type("\x1a")
        assert os.WIFSTOPPED(os.waitpid(app.process.pid, os.WUNTRACED)[1])
        app.read(0.1)
        app.screen.reset()
        app.process.send_signal(signal.SIGCONT)
        app.wait_for("❯ a draft")
        app.type("\x15")
        assert app.leave() == 0
        left = app.raw.rpartition(b"\x1b[?1049l")[2].decode()
        assert "I made it." in left and "1 file changed +1" in left


@pytest.mark.slow
def test_rows_that_were_scrolled_into_place_match_a_whole_repaint(folder, server):
    server.add("\n\n".join(f"Part {number} has **bold** words." for number in range(40)))
    with Terminal([*PROGRAM, *model(server)], folder, size=(80, 24)) as app:
        app.wait_for("compatible/scripted")
        app.type("Go\r")
        app.wait_for("Part 39", "s · cost unknown")
        app.type("\x1b[5~")
        app.wait_for("more below")
        app.type("\x1b[<65;5;5M")  # the wheel
        app.wait_until(lambda: b"\x1b[r" in app.raw)
        app.read(0.3)
        scrolled = app.screen.display[:18]
        app.type("\x1bOP")
        app.wait_for("Help")
        app.type("q")
        app.wait_for("more below")
        app.read(0.3)
        assert app.screen.display[:18] == scrolled
