"""What brain/harness/v1 lets a host send, as closed schemas."""

from jsonschema import Draft202012Validator

TEXT, COUNT, FLAG, NUMBER = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}, {"type": "number"}
SEQUENCE = {"type": "integer", "minimum": 1}
NAME = {"type": "string", "pattern": "^[A-Za-z0-9][A-Za-z0-9._:-]{0,127}$"}
SESSION = {"type": "string", "pattern": "^ses_[A-Za-z0-9]{20,32}$"}


def closed(optional=None, **required):
    properties = {**required, **(optional or {})}
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def many(items, **limits):
    return {"type": "array", "items": items, **limits}


def block(kind, optional=None, **fields):
    return closed(optional, type={"const": kind}, **fields)


MEDIA = [block("image", url=TEXT), block("file", media_type={"const": "application/pdf"}, url=TEXT)]
BLOCKS = [
    *MEDIA, block("text", text=TEXT), block("native", format=TEXT, data={}),
    block("tool_use", id=TEXT, name=TEXT, input={}),
    block("tool_result", {"media": many({"anyOf": MEDIA})}, tool_use_id=TEXT, content={}, is_error=FLAG),
]  # fmt: skip
MESSAGE = closed(role={"enum": ["user", "assistant", "developer"]}, content=many({"anyOf": BLOCKS}))
ORIGIN = closed(kind={"enum": ["agentloop", "tool"]}, sequence=SEQUENCE)
EVENT = closed({"origin": ORIGIN}, sequence=SEQUENCE, recorded_at_ms=COUNT, event_type=NAME, data={})
REFS = many(closed(name=NAME, sequence=SEQUENCE))
TOOL = closed({"environment_refs": REFS}, name=NAME, description=TEXT, input_schema={}, environments=many(NAME))
COST = closed({"cache_read": NUMBER, "cache_write": NUMBER}, input=NUMBER, output=NUMBER)
ABILITIES = dict.fromkeys(("reasoning", "tool_call", "structured_output", "attachment"), FLAG)
MODEL = closed({"context_window_tokens": COUNT, "max_output_tokens": COUNT, "cost": COST, **ABILITIES}, id=TEXT)
SEED = many({"type": "integer", "minimum": 0, "maximum": 255}, minItems=32, maxItems=32)
INPUT = closed(
    {"input": closed({"media": many({"anyOf": MEDIA})}, message={"type": "string", "minLength": 1})},
    transcript=many(MESSAGE), kv={"type": "object"}, events=many(EVENT, maxItems=1000), configuration={}, system=TEXT,
    tools=many(TOOL), runtime=closed(logical_time_ms=COUNT, deterministic_seed=SEED),
)  # fmt: skip
PARAMS = {
    "initialize": closed(protocol={"const": "brain/harness/v1"}, state_directory=TEXT, configuration={}),
    "session/run": closed(session_id=SESSION, sequence=SEQUENCE, model=MODEL, input=INPUT),
    "shutdown": closed(),
    **{f"session/{verb}": closed(session_id=SESSION) for verb in ("open", "cancel", "close", "delete")},
}
TOKENS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
RESULTS = {
    "stop_reason": closed(
        message=MESSAGE,
        stop_reason={"enum": ["end_turn", "tool_use", "max_tokens", "stop_sequence", "refusal", "unknown"]},
        usage=closed({**dict.fromkeys(TOKENS, COUNT), "provider_cost_usd": TEXT}),
    ),
    "finished": closed(call_id=TEXT, sequence=SEQUENCE, events=many(EVENT), finished=FLAG),
    "next_cursor": closed(events=many(EVENT, maxItems=1000), next_cursor=COUNT),
}
ERROR = closed(code={"const": -32000}, message=TEXT, data=closed(code=TEXT, fatal=FLAG))


def check_frames(frames):
    for frame in frames:
        if "method" in frame:
            fields = {"id": COUNT, "method": TEXT, "params": PARAMS[frame["method"]]}
        else:
            fields = {"id": {}, **({"error": ERROR} if "error" in frame else {"result": {}})}
        Draft202012Validator(closed(jsonrpc={"const": "2.0"}, **fields)).validate(frame)
        results = result if isinstance(result := frame.get("result"), list) else [result]
        for each in (each for each in results if isinstance(each, dict)):
            for telling in RESULTS.keys() & each.keys():
                Draft202012Validator(RESULTS[telling]).validate(each)


def said(transcript):
    """Each block in a few words."""
    return [
        (message["role"], each.get("text") or each["type"]) for message in transcript for each in message["content"]
    ]


def result_of(answer):
    return answer["events"][0]["data"]["result"]
