import pytest

from tests.support.agent import call
from tests.support.command import PROGRAM, model
from tests.support.files import put
from tests.support.terminal import Terminal

BODY = "".join(f"value_{n} = {n}\n" for n in range(1, 41))


@pytest.mark.slow
def test_plain_mode_reviews_by_hunk_takes_one_back_and_sends_a_comment(server, folder):
    put(folder, {"a.py": BODY, "b.py": BODY})
    server.add(call("shell", command="sed -i 's/= 5$/= 500/; s/= 30$/= 3000/' *.py; echo scaled"), "Done.", "Noted.")
    with Terminal([*PROGRAM, *model(server), "--plain", "--approve", "all", "Go"], folder, (100, 200)) as app:

        def say(keys, *texts):
            app.wait_until(lambda: app.text.rstrip().endswith((">", "more):")))
            app.type(keys)
            app.wait_for(*texts)

        app.wait_for("Done.")
        say("/diff\r", "2 files +4 −4", "2: b.py, changed, +2 −2", "a.py:5, hunk 1 of 2", "+value_5 = 500")
        say("\r", "a.py:30, hunk 2 of 2")
        say("u\r", "b.py:5, hunk 1 of 2")
        assert (folder / "a.py").read_text() == BODY.replace("= 5\n", "= 500\n")
        say("c 6: And this one?\r", "in your next message")
        say("q\r", "Your draft has 1 comment", "> b.py:6")
        app.type("\r")
        app.wait_for("Noted.")
        assert "b.py:6\n> value_6 = 6\nAnd this one?" in server.requests[-1]["messages"][-1]["content"]
        say("/evidence SCALED|scaled\r", "e1:1: scaled")
