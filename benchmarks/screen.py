"""The app in a terminal, beside the peers on the PATH. Arguments: stream, shapes, huge, launch, history.

With OTHER_CHECKOUT set to a folder, stream, huge and launch measure the app in that folder too, as "other".
"""

import shutil
import sys
import time
from contextlib import ExitStack
from itertools import pairwise, product
from statistics import median

from agent_tui._config.home import Home
from agent_tui._protocol import events
from agent_tui._protocol.messages import Text, Usage
from agent_tui._store.catalog import SessionEntry
from agent_tui._store.journal import Journal
from benchmarks.agents import OTHER, agent
from benchmarks.answers import END, Model, answers

ANSWERS = answers()
CHECKOUTS = ["ours", "other"] if OTHER else ["ours"]
PEERS = [name for name in ("codex", "pi", "vibe") if shutil.which(name)]
KEYS = "абвгдежзиклмнопрстуфхцчшщэюя"


def echo(pane, number):
    pressed = pane.tell(f"send-keys -l {KEYS[number % len(KEYS)]}")
    return pane.seen(KEYS[number % len(KEYS)], pressed) - pressed


def stream(pane, model, answer):
    """One answer, with a key pressed every second."""
    model.expect(ANSWERS[answer])
    pane.tell("send-keys -l hi")
    time.sleep(0.5)
    before, sent, echoes = pane.cpu(), pane.tell("send-keys Enter"), []
    while not model.ended and time.monotonic() < sent + 120:
        time.sleep(1)
        if model.began and not model.ended:
            echoes.append(echo(pane, len(echoes)))
    lag = max(0, pane.seen(END[-1], model.ended - 0.01) - model.ended)
    time.sleep(0.5)
    # A frame is a burst of writes with some of the answer in it, which a spinner's is too short for.
    times = [moment for moment, line in pane.writes if model.began < moment < model.ended and len(line) > 500]
    frames = sum(later - earlier > 0.01 for earlier, later in pairwise(times)) / (model.ended - model.began)
    cpu = pane.cpu() - before
    pane.tell("send-keys" + " BSpace" * (len(echoes) + 1))
    return {"cpu": cpu, "lag": lag, "frames": frames, "echoes": echoes or [0], "bytes": model.request_bytes}


def streaming(model):
    print("| Agent | CPU, s | Frames/s | Lag, s | Echo, ms (median, worst) | Request, bytes | Idle MB | Idle CPU |")
    for name in (*CHECKOUTS, *PEERS):
        with agent(name, model.url) as pane:
            pane.launch()
            time.sleep(4)
            size = stream(pane, model, "hi")["bytes"]
            time.sleep(2)
            before = pane.cpu()
            time.sleep(10)
            idle = f"{pane.megabytes():.0f} | {(pane.cpu() - before) / 10:.1%}"
            run = stream(pane, model, "long")
            speed = f"{run['cpu']:.2f} | {run['frames']:.0f} | {run['lag']:.3f}"
            echoes = f"{median(run['echoes']) * 1000:.0f}, {max(run['echoes']) * 1000:.0f}"
            print(
                f"| {name} | {speed} | {echoes} | {size:,} | {idle} |",
                flush=True,
            )


def shapes(model):
    costs = {}
    for shape in ("long", "fence", "table", "paragraph"):
        with agent("ours", model.url) as pane:
            pane.launch()
            time.sleep(2)
            run = stream(pane, model, shape)
            costs[shape] = run["cpu"] / len(ANSWERS[shape])
            ratio = costs[shape] / costs["long"]
            print(
                f"{shape}: {run['cpu']:.1f} s, {ratio:.2f} of the long answer's CPU per byte, lag {run['lag']:.2f} s",
                flush=True,
            )


def huge(model):
    """Answers of 0.5 and 2 MB, sent as fast as they are read. The second should cost four times the first."""
    for shape, megabytes, name in product(("long", "fence", "paragraph"), (0.5, 2), CHECKOUTS):
        if name == "other" and (shape, megabytes) != ("long", 0.5):  # an older one may take minutes over the rest
            continue
        with agent(name, model.url) as pane:
            pane.launch()
            time.sleep(2)
            piece = ANSWERS[shape].removesuffix(END)
            model.expect(piece * round(megabytes * 1e6 / len(piece)) + END, delta=20, per_second=1e9)
            before = pane.cpu()
            sent = pane.tell("send-keys hi Enter")
            seconds = pane.seen(END[-1], sent, patience=120) - sent
            print(f"{name}, {shape}, {megabytes} MB: {seconds:.1f} s, {pane.cpu() - before:.1f} CPU-s", flush=True)


def launch(model):
    """Taking turns, so that all meet the same load."""
    with ExitStack() as stack:
        names = ["bare", *CHECKOUTS, *{"pi"} & {*PEERS}]
        panes = {name: stack.enter_context(agent(name, model.url)) for name in names}
        rounds = [{name: (pane.launch(), time.sleep(1))[0] for name, pane in panes.items()} for _ in range(12)][1:]
    for name in panes:
        print(f"{name}: {median(each[name] for each in rounds):.3f} s to typing", flush=True)


def write_session(pane, messages):
    entry = SessionEntry.new(Home.at(pane.home), pane.folder)
    journal, sections = Journal(entry.path / "journal.db"), ANSWERS["long"].split("## ")[1:]
    for turn in range(1, messages // 2 + 1):
        journal.record(events.TurnStarted(turn, f"Question {turn}"))
        journal.record(
            events.Replied((Text(f"## {sections[turn % 100]}Answered."),), "end", Usage(100, 0, 0, 100), None)
        )
        journal.record(events.Done("end", "", Usage(), None, 1))
    journal.close()
    entry.touch("Long")


def history(model):
    for messages in (50, 5000):
        with agent("ours", model.url) as pane:
            write_session(pane, messages)
            pane.launch("--continue")
            resumed = pane.seen("Answered.", pane.started) - pane.started
            time.sleep(2)
            typing = median((echo(pane, number), time.sleep(0.1))[0] for number in range(28))
            pane.tell("send-keys" + " BSpace" * 28)
            pages = []
            for _ in range(12):
                time.sleep(0.2)
                pressed = pane.tell("send-keys PageUp")
                pages.append(pane.seen("step_", pressed) - pressed)
            asked = pane.tell("refresh-client -C 100x38")
            resized = pane.seen("step_", asked) - asked
            first, *later = (stream(pane, model, "short")["cpu"] for _ in range(4))
            figures = f"resume {resumed:.2f} s, typing {typing * 1000:.1f} ms, a page {median(pages) * 1000:.1f} ms"
            streamed = f"streaming 12 KB {first:.2f} CPU-s at first, then {median(later):.2f}"
            print(f"{messages} messages: {figures}, resize {resized:.2f} s, {streamed}", flush=True)


if __name__ == "__main__":
    parts = {"stream": streaming, "shapes": shapes, "huge": huge, "launch": launch, "history": history}
    for part in sys.argv[1:] or parts:
        parts[part](Model())
