import gc
import os
import random
import resource
import signal
import weakref
from dataclasses import dataclass

import pytest

from agent_tui._config.settings import Start
from agent_tui._protocol.events import Delegated, Notice, ToolCalled
from agent_tui._store.journal import Journal
from agent_tui._store.paged import PagedDict, PagedList, _File
from tests.support.agent import Agent, call


@dataclass
class Box:
    value: object


@pytest.mark.parametrize("seed", range(10))
def test_a_paged_list_is_a_list(seed):
    chance = random.Random(seed)
    paged = PagedList(page=1 + seed % 4, stays=lambda box: box.value % 7 == 0)
    plain = []
    for step in range(600):
        at = chance.randrange(len(plain) or 1)
        roll = chance.random()
        if roll < 0.7 or not plain:
            paged.append(Box(step))
            plain.append(Box(step))
        elif roll < 0.8:
            paged.edit(at).value = plain[at].value = -step
        elif roll < 0.9:
            paged[at], plain[at] = Box(step), Box(step)
        elif roll < 0.92:
            paged.truncate(at)
            del plain[at:]
        else:
            assert (paged[at], paged[-1 - at], paged[at : at + 9]) == (plain[at], plain[-1 - at], plain[at : at + 9])
    assert (list(paged), list(reversed(paged)), len(paged)) == (plain, plain[::-1], len(plain))


@pytest.mark.parametrize("seed", range(10))
def test_a_paged_dict_is_a_dict(seed):
    chance = random.Random(seed)
    paged = PagedDict()
    plain = {}
    for step in range(900):
        key = f"\udcff{chance.randrange(300)}"
        roll = chance.random()
        assert paged.get(key) == plain.get(key)
        if roll < 0.7:
            paged[key], plain[key] = Box(step), Box(step)
        elif key not in plain:
            assert paged.edit(key) is None
        elif roll < 0.85:
            paged.edit(key).value = plain[key].value = -step
        else:
            del paged[key], plain[key]
    assert (list(paged.items()), len(paged)) == (list(plain.items()), len(plain))
    assert list(paged.scan(backwards=True)) == list(plain.values())[::-1]


def test_old_items_leave_memory_but_one_that_is_held_stays_the_same_object():
    paged = PagedList(page=10)
    alive = []
    for number in range(1000):
        box = Box(number)
        paged.append(box)
        alive.append(weakref.ref(box))
    assert sum(each() is not None for each in alive) <= 50
    held = paged[3]
    assert sum(box.value for box in paged) == 499_500
    paged.edit(3).value = "changed"
    assert held.value == "changed"


def test_lists_share_one_file_which_goes_with_them():
    gc.collect()
    before = len(os.listdir("/dev/fd"))
    lists = [PagedList(page=1) for _ in range(5)]
    for number in range(100):
        lists[number % 5].append(number)
    assert len(os.listdir("/dev/fd")) <= before + 1
    del lists
    assert len(os.listdir("/dev/fd")) <= before


def test_nothing_is_lost_while_the_file_cannot_grow():
    paged = PagedList(page=2)
    items = [os.urandom(200) for _ in range(300)]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        for item in items[:200]:
            paged.append(item)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    for item in items[200:]:
        paged.append(item)
    assert list(paged) == items


@pytest.fixture
def written_out(monkeypatch):
    """All that goes to the paging file, as text."""
    pages = []
    write = _File.write

    def watched(self, items):
        pages.append(repr(items))
        return write(self, items)

    monkeypatch.setattr(_File, "write", watched)
    return pages


def test_a_container_that_stays_in_memory_does_not_stop_others_from_paging(written_out):
    private_list = PagedList(in_memory=True)
    private_dict = PagedDict(in_memory=True)
    ordinary = PagedList()
    for number in range(20):
        private_list.append("private")
        private_dict[f"private {number}"] = "private"
        ordinary.append("ordinary")
    assert set(written_out) == {"['ordinary']"}
    assert len(private_list) == len(private_dict) == 20


async def test_an_ephemeral_session_writes_nothing_out_and_does_not_stop_another_from_paging(agent, written_out):
    def writes(name):
        return [call("write_file", path=f"{name}-{number}", content="") for number in range(8)]

    await agent.open(start=Start(ephemeral=True))
    await agent.turn(*writes("own"), call("delegate", tasks=["Write."]), *writes("child"), "Written.", "Done.")
    assert len(agent.session.store.effects) == 16
    assert agent.all(Delegated)
    assert not written_out

    saved = await Agent(agent.home, agent.folder, agent.server).open()
    try:
        await saved.turn(*writes("saved"), "Done.")
    finally:
        await saved.close()
    for paged_out in ("Effect(", "Result(", saved.all(ToolCalled)[0].id):
        assert any(paged_out in page for page in written_out)


def test_a_long_journal_is_read_whole_and_without_what_is_added_meanwhile():
    journal = Journal(None)
    for number in range(1200):
        journal.record(Notice(str(number)))
    texts = []
    for _, _, record in journal.read():
        texts.append(record.text)
        journal.record(Notice("later"))
    assert texts == [str(number) for number in range(1200)]
    assert [seq for seq, _, _ in journal.read(100, 501)] == list(range(101, 602))
    journal.close()
