import json
import os

import pytest

from agent_tui._agent.context.project_summary import MAX_BYTES, digest
from agent_tui._protocol.commands import Compact, Rewind
from agent_tui._protocol.events import Compacted, Notice
from agent_tui.testing import Reply
from tests.support.agent import call
from tests.support.files import put, repository
from tests.support.marathon import RULE, Marathon

STEPS = int(os.environ.get("STEPS", "300"))


@pytest.mark.slow
@pytest.mark.parametrize(("provider", "steps", "summarises"), [("compatible", STEPS, True), ("anthropic", 250, False)])
async def test_a_long_turn_never_overflows_keeps_its_instruction_and_is_estimated_well(
    agent, server, folder, provider, steps, summarises
):
    model = Marathon(folder, steps, summarises=summarises)
    estimates = []
    await agent.open(model=f"{provider}/scripted", context_window=16_000, max_steps=2000)
    compactor = agent.session.context.acting_agent().loop.stepper.compactor

    def answer(request):
        del server.requests[:-1]
        if "tools" in request:
            estimates.append(compactor.estimator.estimate(compactor.measure))
        return model(request)

    server.add(*[answer] * 2 * steps)
    await agent.begin(text=f"{RULE} Read everything.")
    await agent.session.idle()
    assert ((await agent.finish()).stop, model.taken, model.overflows, model.forgot) == ("end", steps, 0, False)
    assert (
        max(abs(estimate / real - 1) for estimate, real in list(zip(estimates, model.prompts, strict=True))[3:]) < 0.05
    )
    kinds = [each.shown.split(":")[0].split(".")[0] for each in agent.all(Compacted)]
    assert kinds[0] == "Older results were shrunk to their evidence ids" and "The model's memory ends here" in kinds
    assert ("I read many files." in agent.sent) == summarises
    assert "c1 write_file note2" in agent.sent
    if not summarises:  # the round that made a standing change outlasts those around it
        assert "Step 2." in agent.sent and "Step 3." not in agent.sent
    assert len(kinds) < steps / 4  # the prefix is left alone for long enough to be cached


@pytest.mark.parametrize("words", ["prompt is too long: 9000 tokens > 4000 maximum", "prompt is too long"])
async def test_an_overflow_is_shown_and_the_request_shrinks_and_is_tried_again(agent, folder, words):
    put(folder, {"big": "a line of text\n" * 1500})
    overflow = Reply(words, status=400)
    assert (await agent.turn(call("read_file", path="big"), overflow, "It fits now.")).stop == "end"
    assert "too long" in agent.all(Notice)[0].text
    assert len(agent.sent) < 12_000 and 'retrieve(id=\\"e1\\")' in agent.sent


async def test_many_messages_give_way_but_the_first_the_latest_and_every_rule_stay(agent):
    await agent.open(context_window=4000)
    agent.server.add(*[lambda request: Reply("Fine.", usage=None)] * 80)
    for number in range(40):
        text = {0: "Call me Sam.", 3: "Never use tabs. It is a habit."}.get(
            number, f"Question {number}. " + "Some words. " * 30
        )
        assert (await agent.turn(text=text)).stop == "end"
    assert all(text in agent.sent for text in ("Call me Sam.", "Never use tabs.", "Question 39."))
    assert "Question 5." not in agent.sent


async def test_compacting_is_counted_survives_a_resume_and_is_taken_back_by_a_rewind(agent, folder):
    put(folder, {"a": "alpha"})
    await agent.turn(call("read_file", path="a"), "Read.", text="Read a.")
    await agent.turn("Second answer.", text="Second.")
    agent.server.add("The gist.")
    agent.session.send(Compact("the file's name"))
    await agent.finish()
    assert "Above all, keep: the file's name" in agent.sent
    assert agent.session.meter.session.usage.output == 80
    await agent.resume()
    await agent.turn("On.")
    assert "The gist." in agent.sent and "Read a." in agent.sent and "alpha" not in agent.sent
    agent.session.send(Rewind(2, "conversation"))
    await agent.turn("Again.")
    assert "alpha" in agent.sent and "The gist." not in agent.sent


async def test_the_model_stashes_finished_work_and_restores_it(agent, folder):
    put(folder, {"a": "alpha"})
    await agent.open(model="anthropic/scripted")
    stash = Reply(reasoning="Hm.", calls=[("stash", {"summary": "File a is read."})])
    assert (await agent.turn(call("read_file", path="a"), stash, "Stashed.")).stop == "end"
    assert "File a is read." in agent.sent and "alpha" not in agent.sent
    await agent.resume(model="anthropic/scripted")
    assert "1│alpha" in (await agent.do("stash", restore="s1")).content


def test_the_digest_has_names_and_shapes_and_no_value(folder):
    orders = {"orders": [{"id": 7, "customer": "Ada"}], "refunds": [], "by_user": {"ada@example.invalid": 3}}
    files = {
        "src/a.py": "",
        "Makefile": "test:\n",
        "orders.json": json.dumps(orders),
        "none.jsonl": "",
        "secrets.json": '{"k": 1}',
    }
    repository(
        folder,
        {
            **files,
            "stock.csv": "Stock list\n\nItem;Left\nmug;12\n".encode("utf-16"),
            "names.csv": "Ada,Lyon\nBo,Oslo\n",
        },
    )
    put(folder, {"new": ""})
    assert digest(folder, lambda _: False).split("\n")[2:] == [
        "Languages: Python",
        "Tests probably run with: make test",
        "Git: main; 1 path not committed.",
        "names.csv: 2 columns",
        "none.jsonl: empty, so its shape is unknown",
        "orders.json: {orders: [{id: number, customer: string}], refunds: [empty: item shape unknown], "
        "by_user: {any key: number}}",
        "stock.csv: columns Item, Left",
    ]


@pytest.mark.parametrize(
    ("name", "content", "shape"),
    [
        ("A.JSON", '{"id": 1}', "{id: number}"),
        ("a.csv", "item,left,\nmug,12,\n", "columns item, left"),
        ("a.csv", b"PK\3\4\0\0\0\1", "shape unknown"),
        ("a.csv", "", "empty, so its shape is unknown"),
        ("a.csv", '"",""', "shape unknown"),
    ],
)
def test_the_digest_reads_data_files_as_programs_save_them(folder, name, content, shape):
    put(folder, {name: content})
    assert digest(folder, lambda _: False).split("\n")[-1] == f"{name}: {shape}"


async def test_the_digest_is_bounded_and_stays_as_it_was_on_a_resume(agent, server, folder):
    put(folder, {f"{'é' * 40}{n}/{n}.json": json.dumps({f"key_{k}" * 3: [] for k in range(9)}) for n in range(200)})
    assert len(digest(folder, lambda _: False).encode()) <= MAX_BYTES
    await agent.turn("Hello.", text="hi")
    assert int(server.headers[0]["content-length"]) < 8000
    put(folder, {"a/later.py": ""})
    await agent.resume()
    await agent.turn("Hello.")
    assert server.requests[0]["messages"][0] == server.requests[1]["messages"][0]


async def test_the_task_and_a_buried_rule_outlast_large_results(agent, folder):
    put(folder, {"big": "".join(f"def f{n}(x): return x + {n}  # a line\n" for n in range(270))})
    await agent.open(context_window=16_000, detectors=False)
    await agent.turn(
        Reply("Hello.", usage=None), text="Some background. " * 600 + "Never touch vendor. " + "More of it. " * 600
    )
    await agent.turn(Reply("Shall I?", usage=None), text="Port the parser.")
    reads = iter([Reply(calls=[("read_file", {"path": "big"})], usage=None)] * 10)
    agent.server.add(*[lambda request: next(reads, Reply("Done.")) if "tools" in request else Reply("A gist.")] * 40)
    assert (await agent.turn(text="Yes, go ahead.")).stop == "end"
    assert "cut to save room, but for" in agent.sent
    assert all("Port the parser." in json.dumps(request) for request in agent.server.requests[1:])
    assert "Never touch vendor." in agent.sent


async def test_compact_changes_nothing_when_no_summary_comes(agent):
    await agent.turn("The plan is ALPHA.")
    agent.server.add(Reply("bad key", status=401))
    agent.session.send(Compact("the plan"))
    await agent.session.idle()
    assert agent.all(Notice)[-1].text.startswith("Nothing was compacted.")
    await agent.turn("On.")
    assert "ALPHA" in agent.sent


@pytest.mark.parametrize(
    ("name", "content", "shape"),
    [
        ("a.csv", "alice,london,admin\nbob,paris,user\n", "3 columns"),
        ("a.csv", "Alice Smith,London\nBo O'Neil,Oslo\nCy Lee,Rome\n", "2 columns"),
        ("a.csv", "name,city\nbob,paris\n", "columns name, city"),
        ("a.json", '{"Alice Smith": 9, "Bob Jones": 8}', "{any key: number}"),
        pytest.param("a.json", json.dumps([{"id": 1}] * 50_000), "[{id: number}]", id="long"),
    ],
)
def test_the_digest_tells_keys_from_values(folder, name, content, shape):
    put(folder, {name: content})
    assert digest(folder, lambda _: False).split("\n")[-1] == f"{name}: {shape}"


@pytest.mark.parametrize(
    ("lock_files", "command"),
    [([], "npm test"), (["package-lock.json", "pnpm-lock.yaml"], "pnpm test"), (["web/yarn.lock"], "yarn test")],
)
def test_the_summary_runs_the_tests_with_the_projects_package_manager(folder, lock_files, command):
    repository(folder, {"web/package.json": '{"scripts": {"test": "vitest"}}', **dict.fromkeys(lock_files, "")})
    assert f"Tests probably run with: {command}\n" in digest(folder / "web", lambda _: False)
