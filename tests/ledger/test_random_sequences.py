"""Random work by the agent and the user, against a simple model of the folder. SEQUENCES sets how many are run."""

import os
import random
import shutil
import stat
import subprocess
from contextlib import suppress

import pytest

from agent_tui._protocol.effects import Intent, ShellLine
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.events import EffectRecorded
from tests.support.files import put, tree

SEQUENCES = int(os.environ.get("SEQUENCES", "5"))
AT_A_TIME = 20
HARD_SEEDS = (64, 142, 174, 288, 428, 542, 652, 963, 1002, 2680, 2750, 4392, 4396, 5456, 7066)
NAMES = ["a", "b", "d", "d/a", "d/e", "d/e/b", "é x"]
LINES = [
    "echo {text} > {p}", "echo {text} >> {p}", "rm -rf {p}", "mkdir -p {p}", "mv -T {p} {q}", "cp -rT {p} {q}",
    "ln -sfT {q} {p}", "ln -fT {p} {q}", "chmod 7{mode}0 {p}", "rm -rf {p}; mkdir -p {p}; echo {text} > {p}/a",
    "rm -rf {p}; echo {text} > {p}; false", "sed -i '2s/.*/{text}/' {p}",
]  # fmt: skip
TEXT = "".join(f"{number}\n" for number in range(12))


class Play:
    """One random sequence.

    `standing` and `undone` hold the effects that an undo or a redo must still reproduce exactly, each with the folder
    before and after it.
    """

    def __init__(self, agent, seed):
        self.agent = agent
        self.folder = agent.folder
        self.random = random.Random(seed)
        self.ledger = agent.session.store.ledger
        self.history = [f"seed {seed}"]
        self.standing = []
        self.undone = []
        self.turn = 0

    def transcript(self, report=None):
        return "\n".join([*self.history, report.text() if report else ""])

    def words(self):
        return {
            word for _, content in tree(self.folder).values() if isinstance(content, bytes) for word in content.split()
        }

    async def by_agent(self):
        pick = self.random
        before = tree(self.folder)
        p = pick.choice(NAMES)
        q = pick.choice(NAMES)
        text = f"agent{len(self.history)}"
        self.turn += 1
        first = self.ledger.effect_index.last_effect
        if pick.random() < 0.6:
            line = pick.choice(LINES).format(p=f"'{p}'", q=f"'{q}'", text=text, mode=pick.choice("045"))
            self.history.append(line)
            async with self.ledger.recording(
                "call", self.turn, Intent("shell", "destructive", line, shell=ShellLine(line, ()))
            ):
                subprocess.run(["bash", "-c", line], cwd=self.folder, capture_output=True)
        else:
            name, arguments = pick.choice([
                ("write_file", {"path": p, "content": TEXT + text}), ("delete", {"path": p}),
                ("edit_file", {"path": p, "old_string": "\n4\n", "new_string": f"\n{text}\n"}),
                ("move", {"source": p, "destination": q, "overwrite": True}),
            ])  # fmt: skip
            self.history.append(f"{name} {arguments}")
            await self.file_tool(name, arguments)
        after = tree(self.folder)
        if self.ledger.effect_index.last_effect > first and after != before:
            self.standing.append((f"c{self.ledger.effect_index.last_effect}", before, after))
            self.undone.clear()

    async def file_tool(self, name, arguments):
        with suppress(ToolError, OSError):
            action = self.agent.session.context.acting_agent().loop.tool_runner.tools[name].prepare(arguments)
            async with self.ledger.recording("call", self.turn, action.intent):
                await action.run(self.agent.session.store.evidence.create(str))

    async def by_user(self):
        path = self.folder / self.random.choice(NAMES)
        word = f"user{len(self.history)}"
        self.history.append(f"{word} in {path.name}")
        with suppress(OSError):
            if self.random.random() < 0.2:
                path.unlink()
            else:
                with path.open("a") as file:
                    file.write(f"\n{word}\n")
        self.standing.clear()
        self.undone.clear()

    async def undo(self):
        """Exact where nothing else has happened since. Otherwise it may leave things, and loses nothing."""
        if self.standing and self.random.random() < 0.7:
            await self.undo_latest()
        else:
            await self.undo_any_and_redo()

    async def undo_latest(self):
        self.undone.append(self.standing.pop())
        name, before, _ = self.undone[-1]
        self.history.append(f"undo {name}")
        report = await self.agent.undo(name)
        assert report.complete, self.transcript(report)
        assert tree(self.folder) == before, self.transcript()

    async def undo_any_and_redo(self):
        open_effects = [
            each.id for each in self.ledger.effect_index.effects.values() if each.turn and each.todo("undo")
        ]
        if not open_effects:
            return
        name = self.random.choice(open_effects)
        force = self.random.random() < 0.3
        before = self.words()
        self.history.append(f"undo {name} force={force}, and redo")
        users = {word for word in before if word.startswith(b"user")} - self.written_by(name)
        report = await self.agent.undo(name, force=force)
        assert force or users <= self.words(), self.transcript()
        if any(step.change for step in report.steps):
            await self.agent.redo()
        assert before <= self.words(), self.transcript()
        self.standing.clear()
        self.undone.clear()

    def written_by(self, name):
        """The user's words that an effect copied or moved, which undoing it rightly takes away again."""
        copies = self.agent.session.store.copies
        entries = self.ledger.effect_index.effects[name].entries.values()
        states = [entry.last.after for entry in entries if entry.last.after.kind == "file"]
        return {word for state in states for word in copies.read(state.content).split()}

    async def redo(self):
        if self.undone:
            self.standing.append(self.undone.pop())
            name, _, after = self.standing[-1]
            self.history.append(f"redo {name}")
            report = await self.agent.redo(name)
            assert report.complete, self.transcript(report)
            assert tree(self.folder) == after, self.transcript()


@pytest.mark.parametrize(
    "seeds",
    [*(range(at, min(at + AT_A_TIME, SEQUENCES)) for at in range(0, SEQUENCES, AT_A_TIME)), HARD_SEEDS],
    ids=lambda each: str(each[0]),
)
async def test_nothing_of_the_users_is_lost_and_undoing_all_gives_back_the_original(agent, folder, monkeypatch, seeds):
    for seed in seeds:
        await agent.close()
        for path in folder.iterdir():
            shutil.rmtree(path) if stat.S_ISDIR(path.lstat().st_mode) else path.unlink()
        put(folder, {"a": TEXT + "user0", "d/a": TEXT, "d/e/b": b"\0binary"})
        original = tree(folder)
        await agent.open(approve="all")
        await agent.session.store.ledger.tracker.gaps()
        play = Play(agent, seed)
        index = play.ledger.effect_index
        with_user = seed % 2 == 1
        weights = [6, 2, 1, 2 if with_user else 0]
        for _ in range(12):
            [step] = play.random.choices([play.by_agent, play.undo, play.redo, play.by_user], weights)
            await step()
            assert index.net_changes_quickly() == index.net_changes(), play.transcript()
        assert agent.all(EffectRecorded)
        before = {word for word in play.words() if word.startswith(b"user")}
        moved = {word for name in index.effects for word in play.written_by(name)}
        report = await agent.undo(everything=True)
        if with_user:
            assert before - moved <= play.words(), play.transcript()
            if any(step.change for step in report.steps):
                await agent.redo()
            assert before <= play.words(), play.transcript()
        else:
            assert report.complete, play.transcript(report)
            assert tree(folder) == original, play.transcript()
