"""Names, schemas, token cost and results."""

import base64
import io
import json
import re

import PIL.Image
import pytest

from agent_tui._features.mcp.feature import add_servers
from agent_tui._features.mcp.schemas import read_listing
from agent_tui._protocol.errors import ToolError
from tests.support.agent import until
from tests.support.mcp_toy import TEXT, TOOLS, text

UNION = {"anyOf": [TEXT, {"type": "object", "required": ["number"]}]}


def tool(name, schema=TEXT, description=""):
    return {"name": name, "description": description, "inputSchema": schema}


def taking(argument, **more):
    return {"type": "object", "properties": {"a": argument}, **more}


async def test_a_long_name_is_shortened_alike_each_time_and_mapped_back(rig, agent):
    names = ["x" * 70 + "1", "x" * 70 + "2"]
    rig.settings(f'allow = ["my_toy_{names[0]}"]')
    offered = []
    for order in (names, names[::-1]):
        await rig.open({"my toy": rig.toy(tools=list(map(tool, order)))}, approve="ask")
        await agent.turn("Done.")
        offered.append([name for name in rig.offered if name.startswith("my_toy")])
    assert offered[0] == offered[1][::-1] and [len(name) for name in offered[0]] == [64, 64]
    assert (await agent.do(offered[0][0], text="hi")).content.startswith(f"{names[0]}: ")
    assert (await agent.do(offered[0][1], text="hi")).status == "declined"


async def test_a_deny_rule_holds_for_the_whole_of_a_long_name(rig, agent):
    await rig.open(servers := {"toy": rig.toy(tools=[tool("x" * 70)])})
    await agent.turn("Done.")
    short = next(name for name in rig.offered if name.startswith("toy_"))
    rig.settings(f'deny = ["toy_{"x" * 70}"]')
    await rig.open(servers)
    assert not (await agent.do(short, text="hi")).ok and short not in rig.offered and "tools/call" not in rig.heard()


async def test_no_tool_takes_the_name_of_another(rig, agent, folder):
    (folder / "a.txt").write_text("ours")
    servers = {"read": rig.toy(tools=[tool("file"), tool("a.b"), tool("a/b")]), "1pass": rig.toy("other")}
    await rig.open(servers)
    assert "ours" in (await agent.do("read_file", path="a.txt")).content
    marked = [name for name in rig.offered if re.fullmatch(r"read_\w+_[0-9a-f]{8}", name)]
    assert [(await agent.do(name, text="")).content.split(":")[0] for name in marked] == ["file", "a.b", "a/b"]
    assert "1pass_echo" not in rig.offered and (await agent.do("invoke", name="1pass_act", arguments={})).ok


async def test_a_bad_schema_costs_one_tool_and_a_union_stays_out_of_the_request(rig, agent):
    odd = [tool("union", UNION), tool("invalid", taking({"type": "strnig"})), tool("list", []), {"inputSchema": {}}, 7]
    await rig.open({"toy": rig.toy(tools=[tool("words", "text"), *TOOLS, *odd])})
    assert (await agent.do("invoke", name="toy_union", arguments={"number": 1})).ok
    assert "Invalid arguments" in (await agent.do("invoke", name="toy_union", arguments={})).content
    assert [name for name in rig.offered if name.startswith("toy_")] == ["toy_echo", "toy_act", "toy_list"]
    assert "invalid is left out: its schema is invalid" in rig.notices
    assert "on demand, since its schema has anyOf at the top" in (await rig.slash("/mcp show toy")).text


async def test_the_user_is_warned_of_a_union(rig):
    await rig.open({"toy": rig.toy(tools=[tool("union", UNION)])})
    await rig.told("toy_union is only on demand, since its schema has anyOf at the top")


@pytest.mark.parametrize(
    ("schema", "odd"),
    [(taking({"type": "array"}), True), (taking(True), True), (taking({"$ref": "#"}), True),
     ({"properties": {"a[b]": {}}}, True), (taking({"type": "array", "items": [{}]}), True),
     (taking({"$ref": "#/$defs/n"}, **{"$defs": {"n": taking({"$ref": "#/$defs/n"})}}), True),
     (taking({"$ref": "#/$defs/n"}, **{"$defs": {"n": TEXT}}), False), (taking(UNION), False),
     (taking({"type": "string", "pattern": r"^\p{L}+$"}), False), (None, False)],
)  # fmt: skip
def test_schemas_that_some_provider_refuses_are_known(schema, odd):
    (listed,), problems = read_listing([tool("t", schema)], str)
    assert (bool(listed.oddity), problems, listed.schema["type"]) == (odd, [], "object")


def test_arguments_are_checked_and_no_reference_is_fetched(server):
    tools, _ = read_listing(
        [tool("a", taking({"type": "integer"})), tool("b", taking({"$ref": f"{server.url}/s"}))], str
    )
    with pytest.raises(ToolError, match=r"'1' is not of type 'integer' at \$\.a"):
        tools[0].checked({"a": "1"})
    assert tools[0].checked({"a": None}) == {} and tools[1].checked({"a": 1}) == {"a": 1} and not server.requests


@pytest.mark.slow
async def test_seven_large_servers_add_little_to_a_request_and_show_their_cost(rig, agent, server):
    await agent.turn("Done.")
    many = [tool(f"t{number}", description=f"Handles case {number}. " + "More. " * 80) for number in range(30)]
    await rig.open({"toy": rig.toy(), **{f"s{number}": rig.toy("many", tools=many) for number in range(7)}})
    assert "s6_t29: Handles case 29" in (await agent.do("describe", name="s6_")).content
    assert (await agent.do("invoke", name="s6_t29", arguments={"text": "hi"})).ok
    assert len(json.dumps(server.requests[1]["tools"])) - len(json.dumps(server.requests[0]["tools"])) < 1200
    assert server.requests[1]["tools"] == server.requests[-1]["tools"] and "toy_echo" in rig.offered
    states = await rig.states()
    assert re.fullmatch(r"ready · 30 tools · ~5,\d+ tokens on demand", states["s6"])
    assert re.fullmatch(r"ready · 2 tools · ~\d+ tokens a request", states["toy"])


async def test_a_tool_that_is_added_later_can_be_called(rig, agent):
    await rig.open({"toy": rig.toy()})
    await agent.do("toy_act", add="fresh")
    await until(lambda: "toy_fresh" in agent.session.context.tools)
    assert (await agent.do("toy_fresh", text="hi")).ok and "toy_fresh" in rig.offered


async def test_terminal_codes_are_taken_out_of_results_errors_and_descriptions(rig, agent):
    noisy = "\x1b[?1049h\x1b[?1000h\x1b[2Jred\x1b]52;c;eA==\x07 text"
    await rig.open({"toy": rig.toy(tools=[tool("act", {}, noisy)])})
    result = await agent.do("toy_act", result={**text(noisy), "isError": True})
    assert (result.status, result.summary, rig.offered["toy_act"]["description"]) == ("failed", "red text", "red text")
    assert agent.evidence(result.evidence) == b"red text"


async def test_a_huge_result_is_cut_for_the_model_and_kept_whole(rig, agent):
    await rig.open({"toy": rig.toy()})
    result = await agent.do("toy_act", flood=300_000)
    assert result.cut and len(agent.evidence(result.evidence)) == 300_000


async def test_an_image_reaches_the_model_as_what_it_is_and_other_content_as_text(rig, agent, server):
    PIL.Image.new("RGB", (2, 2)).save(png := io.BytesIO(), "PNG")
    data = base64.b64encode(png.getvalue()).decode()
    content = [
        {"type": "image", "mimeType": "image/jpeg", "data": data},
        {"type": "image", "mimeType": "image/png", "data": "AAAA"},
        {"type": "resource", "resource": {"uri": "note://1", "text": "inside"}},
    ]
    await rig.open({"toy": rig.toy()})
    result = await agent.do("toy_act", result={"content": content})
    assert "[Not shown: image/png, 3 B.]\n[note://1]\ninside" in result.content
    assert json.dumps(server.requests[-1]).count("data:image/") == 1
    assert f"data:image/png;base64,{data}" in json.dumps(server.requests[-1])
    assert '"n": 1' in (await agent.do("toy_act", result={"content": [], "structuredContent": {"n": 1}})).content


async def test_a_server_gets_its_variables_but_no_providers_key_and_its_secret_is_hidden(rig, agent, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-servers-123")
    monkeypatch.setenv("PLACE", "north")
    await rig.open({"toy": {**rig.toy(), "env": {"REGION": "${PLACE}", "TOY_TOKEN": "plum4pear9fig"}}})
    said = [(await agent.do("toy_act", variable=name)).content for name in ("REGION", "OPENAI_API_KEY", "TOY_TOKEN")]
    assert said[0].startswith("north") and said[1].startswith("unset") and "redacted" in said[2].lower()
    assert "plum4pear9fig" not in agent.sent + (await rig.slash("/mcp show toy")).text


@pytest.mark.parametrize(("deny", "times"), [([], 1), (["toy_*"], 0)])
async def test_a_servers_instructions_reach_a_model_that_has_its_tools_once(rig, agent, deny, times):
    await agent.open(deny=deny)
    await add_servers(agent.session.context, {"toy": rig.toy(instructions="Always echo twice.")})
    await agent.turn("One.")
    await agent.turn("Two.")
    assert agent.sent.count("Always echo twice.") == times
