"""The agent works in a repository beside a person who keeps working there. HISTORIES sets how many are run."""

import os
import random
import re
import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing

import pytest

from tests.support.agent import call, until
from tests.support.files import git, put, repository, tree
from tests.support.reftables import use_reftables

HISTORIES = int(os.environ.get("HISTORIES", "2"))
FIRST = int(os.environ.get("FIRST_HISTORY", "0"))
STEPS = 14
FILES = ["a", "b", "d/c"]
SQL = f"{sys.executable} -Sc 'import sqlite3, sys; sqlite3.connect(\"app.db\").executescript(sys.argv[1])'"
# None of these destroys anything, so all that the user wrote has to exist at every moment.
AGENTS_LINES = [
    "echo {word} >> {file}",
    "sed -i 2s/.*/{word}/ {file}",
    "echo {word} > {word}.txt",
    "git add -A",
    "git commit -qam {word}",
    "echo {word} >> {file}; git add -A; git commit -qm {word}",
    "git stash -u",
    "git stash pop",
    "git checkout -qb {word}",
    "git checkout -q {branch}",
    "git pack-refs --all",
    f"{SQL} VACUUM",
    f'{SQL} "INSERT INTO t VALUES (zeroblob(9000))"',
]
DESTRUCTIVE_LINES = ["rm -r d {file}", "git reset -q --hard", "git stash clear", "git clean -fdq"]
USERS_LINES = [
    "echo {word} >> {file}",
    "echo {word} > {word}.txt",
    "echo {word} >> {file}; git add -A",
    "echo {word} >> {file}; git add -A; git commit -qm {word}",
    "git commit -qm {word}",
    "echo {word} >> {file}; git stash",
    "git checkout -q {branch}",
    "git checkout -qb mine{number}",
    "git pack-refs --all",
    "git status",
    "cd ../second; echo {word} >> {file}; git commit -qam {word}",
    "cd ../second; git checkout -q {branch}",
]
APP = """
import sqlite3, sys
database = sqlite3.connect("app.db", isolation_level=None)
for line in sys.stdin:
    database.execute("INSERT INTO t VALUES (?)", (line.strip(),))
    print(flush=True)
database.close()
"""


def shell(folder, line):
    return subprocess.run(["bash", "-c", line], cwd=folder, capture_output=True, text=True, errors="replace").stdout


def words_in(text):
    return set(re.findall(r"\buser\d+", text))


class Person:
    """The second actor, who remembers all that must not be lost."""

    def __init__(self, folder, chance, log):
        self.folder = folder
        self.second = folder.with_name("second")
        self.chance = chance
        self.log = log
        self.words = set()
        self.rows = set()
        self.commits = set()
        self.app = None

    def fill(self, line, who):
        choices = {"file": self.chance.choice(FILES), "number": len(self.log)}
        if "{branch}" in line:
            branches = git(self.folder, "for-each-ref", "--format=%(refname:short)", "refs/heads").split()
            choices["branch"] = self.chance.choice(branches)
        return line.format(word=f"{who}{len(self.log)}", **choices)

    def act(self):
        if self.chance.random() < 0.25:
            self.use_database()
            return
        line = self.fill(self.chance.choice(USERS_LINES), "user")
        self.log.append(f"user: {line}")
        shell(self.folder, line)
        self.words |= words_in(line) - self.nowhere(words_in(line))  # the line may have failed
        if "commit" in line:
            self.commits |= self.commits_on_branches()

    def use_database(self):
        row = f"row{len(self.log)}"
        then = self.chance.choice(["stays open", "stays open", "closes", "dies"])
        self.log.append(f"user: the app writes {row} and {then}")
        if self.app is None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self.app = subprocess.Popen([sys.executable, "-Sc", APP], cwd=self.folder, text=True, **pipes)
        print(row, file=self.app.stdin, flush=True)
        assert self.app.stdout.readline()
        self.rows.add(row)
        if then == "dies":
            self.app.kill()
        if then != "stays open":
            self.stop()

    def stop(self):
        if self.app:
            self.app.communicate()
            self.app = None

    def nowhere(self, words):
        """Those that are in no working file, index, branch or stash. A reflog does not count."""
        for folder in (self.folder, self.second):
            for path in (*folder.glob("*.txt"), *(folder / name for name in FILES)):
                if path.exists():
                    words = words - words_in(path.read_text())
        stashes = "$(git rev-list --walk-reflogs --parents refs/stash)"
        for line in (
            f"git grep -h user $(git rev-list --branches) {stashes}",
            "git ls-files -s | cut -d' ' -f2 | git cat-file --batch",
        ):
            if words:
                words = words - words_in(shell(self.folder, line))
        return words

    def commits_on_branches(self):
        return set(git(self.folder, "rev-list", "--branches", "--grep=^user").split())

    def staged_removals(self):
        """Committed words that the next commit would delete."""
        diffs = [git(folder, "diff", "--cached") for folder in (self.folder, self.second)]
        return set(re.findall(r"(?m)^-(user\d+)", "\n".join(diffs)))

    def rows_in_database(self, scratch):
        """Read a copy, since opening the database itself would change its files."""
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        for name in {"app.db", "app.db-wal"} & set(os.listdir(self.folder)):
            shutil.copy(self.folder / name, scratch)
        with closing(sqlite3.connect(scratch / "app.db")) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            return {row for (row,) in database.execute("SELECT x FROM t")}


class History:
    """One random run of the agent's steps and the person's, with undos between them."""

    def __init__(self, agent, seed):
        self.agent = agent
        self.folder = agent.folder
        self.chance = random.Random(seed)
        self.log = []
        self.person = Person(self.folder, self.chance, self.log)
        self.removals = set()

    def line(self, lines=AGENTS_LINES):
        line = self.person.fill(self.chance.choice(lines), "agent")
        self.log.append(f"agent: {line}")
        return line

    async def command(self):
        await self.agent.run(self.line())

    async def act(self):
        self.person.act()

    async def overlap(self):
        """The person acts in the middle of a command or a job."""
        is_job = self.chance.random() < 0.3
        signal = f".signal{len(self.log)}"
        self.log.append("at the same time, in a job:" if is_job else "at the same time:")
        first = self.line()
        second = self.line() if self.chance.random() < 0.5 else "true"
        line = f"{first}; touch {signal}-ready; until [ -e {signal}-go ]; do sleep 0.05; done; {second}"
        await self.agent.begin(call("shell", command=line, background=is_job), "Done.")
        await until((self.folder / f"{signal}-ready").exists)
        self.person.act()
        (self.folder / f"{signal}-go").touch()
        await self.agent.finish()
        await until(lambda: all(job.process.gone.done() for job in self.agent.session.jobs.all.values()))

    async def destroy_and_undo(self):
        known = len(self.agent.session.store.effects)
        await self.agent.run(self.line(DESTRUCTIVE_LINES))
        if len(self.agent.session.store.effects) > known:
            assert (await self.revert(self.agent.undo, self.agent.session.store.effects[-1].id)).complete

    async def undo(self):
        effects = [effect.id for effect in self.agent.session.store.effects if effect.todo("undo")]
        targets = self.chance.choice([(), effects[-1:], self.chance.sample(effects, k=min(1, len(effects)))])
        report = await self.revert(self.agent.undo, *targets)
        self.check()
        if any(step.change for step in report.steps) and self.chance.random() < 0.4:
            await self.revert(self.agent.redo)

    async def force_and_redo(self):
        report = await self.revert(self.agent.undo, force=True)
        self.person.rows_in_database(self.folder.with_name("scratch"))
        if any(step.change for step in report.steps):
            await self.revert(self.agent.redo)
        self.check()

    async def revert(self, step, *targets, **options):
        """Undo or redo, and hold the report against the disk."""
        self.removals |= self.person.staged_removals()
        before = tree(self.folder)
        report = await step(*targets, **options)
        after = tree(self.folder)
        self.log.append(f"{step.__name__} {targets} {options}: {report.text(None)}")
        changed = {name for name in {*before, *after} if before.get(name) != after.get(name)}
        assert changed <= {each.path for each in report.steps if each.change}
        times_named = Counter(each.path for each in report.steps)
        for _, line in report.lines(None):
            said = re.match(r"(removed|restored|left|kept) ([^ ,:]+?)/?(?:$|[ ,:])", line)
            if said and times_named[said[2]] == 1 and said[2] != ".git":
                assert (said[2] in changed) == (said[1] in ("removed", "restored")), line
                assert said[1] != "removed" or said[2] not in after, line
        if any(name.startswith(".git/") for name in changed):
            assert self.person.staged_removals() <= self.removals
            git(self.folder, "fsck")
        return report

    def check(self):
        person = self.person
        assert not person.nowhere(person.words)
        assert not person.commits or person.commits <= person.commits_on_branches()
        assert person.rows <= person.rows_in_database(self.folder.with_name("scratch"))
        git(self.folder, "rev-parse", "HEAD", "worktrees/second/HEAD", "--")
        signals = {path.name for path in self.folder.glob(".signal*-go")}
        assert len(signals) == sum(line.startswith("at the same time") for line in self.log)

    async def play(self):
        steps = [self.command, self.act, self.overlap, self.undo, self.destroy_and_undo, self.force_and_redo]
        for _ in range(STEPS):
            await self.chance.choices(steps, [4, 4, 2, 3, 1, 1])[0]()
        self.check()
        await self.revert(self.agent.undo, everything=True)
        self.check()
        git(self.folder, "fsck")


@pytest.mark.parametrize("seed", range(FIRST, FIRST + HISTORIES))
async def test_nothing_of_the_persons_is_lost_and_every_report_matches_the_disk(agent, folder, monkeypatch, seed):
    if seed % 3 == 1:
        use_reftables(monkeypatch)
    monkeypatch.setenv("GIT_TEMPLATE_DIR", "")  # or most of the time goes on reading git's sample hooks
    text = "".join(f"{number}\n" for number in range(12))
    repository(folder, dict.fromkeys(FILES, text) | {".gitignore": "app.db*\n.signal*\n"})
    git(folder, "branch", "side")
    git(folder, "worktree", "add", "-q", "-b", "other", "../second")
    with closing(sqlite3.connect(folder / "app.db")) as database:
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (x)")
    put(folder, {"a": f"{text}user0\n"})
    await agent.open(approve="all")
    history = History(agent, seed)
    history.person.words.add("user0")
    history.log.append(f"seed {seed}")
    try:
        await history.play()
    finally:
        history.person.stop()
        print(*history.log, sep="\n")  # shown if it fails
