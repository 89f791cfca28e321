import stat

import httpx
import keyring
import pytest

from agent_tui._config.settings import load_config
from agent_tui._protocol.errors import NoModelError, UsageError
from agent_tui._providers import discovery
from agent_tui._providers.discovery import choose_endpoint
from agent_tui._providers.endpoints import LOCAL, PRESETS, Endpoint, address_of
from agent_tui._providers.pricing import facts_of
from agent_tui._session.setup import connect


def listening_on(port, seen=None):
    def handler(request):
        if seen is not None:
            seen.append(request)
        if request.url.port != port:
            raise httpx.ConnectError("refused")
        return httpx.Response(200, json={"data": [{"id": "nomic-embed-text"}, {"id": "qwen"}]})

    return httpx.MockTransport(handler)


@pytest.fixture
def choose(home, folder, monkeypatch):
    monkeypatch.setattr(discovery, "LOCAL", LOCAL)
    return lambda port=0, seen=None, **options: choose_endpoint(
        load_config(home, folder, options), listening_on(port, seen)
    )


@pytest.mark.parametrize("name", [name for name, preset in PRESETS.items() if preset.model])
async def test_a_key_alone_starts_a_priced_model_of_its_provider(choose, home, folder, monkeypatch, name):
    monkeypatch.setenv(PRESETS[name].key_variables[0], " the-key\r\n")
    seen = []
    endpoint = await choose(seen=seen)
    assert (endpoint.provider, endpoint.key, seen) == (name, "the-key", [])
    assert facts_of(endpoint, load_config(home, folder).settings).has_price


@pytest.mark.parametrize(("port", "name"), [(11434, "ollama"), (8080, "llamacpp"), (1234, "lmstudio")])
async def test_a_local_server_is_found(choose, port, name):
    assert await choose(port) == Endpoint(name, "qwen", f"http://127.0.0.1:{port}/v1")


async def test_with_neither_the_message_names_the_ways_out(choose):
    with pytest.raises(NoModelError, match=r"ANTHROPIC_API_KEY.*demo"):
        await choose()


@pytest.mark.parametrize("model", ["gpt-4o", "nobody/x", "anthropic/"])
async def test_a_model_that_cannot_be_placed_is_never_swapped_for_another(choose, monkeypatch, model):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "k")
    with pytest.raises(UsageError, match="PROVIDER/NAME"):
        await choose(model=model)


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("https://api.groq.com/openai/v1", "groq"),
        ("https://stranger.invalid/v1", None),
        ("http://localhost:9/v1", "openai"),
    ],
)
async def test_a_providers_key_does_not_go_to_a_stranger(choose, monkeypatch, url, key):
    monkeypatch.setenv("OPENAI_API_KEY", "openai")
    monkeypatch.setenv("GROQ_API_KEY", "groq")
    assert (await choose(model="compatible/x", base_url=url)).key == key


@pytest.mark.parametrize(
    ("provider", "typed", "url"),
    [
        ("compatible", " localhost:8080/v1/ ", "http://localhost:8080/v1"),
        ("compatible", "https://h.invalid/v1/chat/completions", "https://h.invalid/v1"),
        ("compatible", "h.invalid/v1", "https://h.invalid/v1"),
        ("anthropic", "https://h.invalid/v1", "https://h.invalid"),
        ("ollama", "0.0.0.0", "http://127.0.0.1:11434/v1"),
    ],
)
def test_addresses_are_read_as_people_type_them(provider, typed, url):
    assert address_of(provider, typed) == url


async def test_with_no_keyring_a_key_goes_to_an_owner_only_file_and_is_used_next_time(choose, home, folder):
    _, note = await connect(load_config(home, folder), "anthropic", "sk-ant-x ", "", "", listening_on(None))
    assert "keys.json" in note
    assert stat.S_IMODE((home.data / "keys.json").stat().st_mode) == 0o600
    assert (await choose()).key == "sk-ant-x"


async def test_with_a_keyring_the_key_is_in_no_file(choose, home, folder, monkeypatch):
    ring = {}
    monkeypatch.setattr(keyring, "set_password", lambda service, name, key: ring.update({name: key}))
    monkeypatch.setattr(keyring, "get_password", lambda service, name: ring.get(name))
    await connect(load_config(home, folder), "anthropic", "sk-ant-x", "", "", listening_on(None))
    assert (await choose()).key == "sk-ant-x"
    assert not any(b"sk-ant-x" in path.read_bytes() for path in home.data.iterdir())


async def test_a_wrong_key_is_not_stored(home, folder):
    refusing = httpx.MockTransport(lambda _: httpx.Response(401, json={"error": "invalid x-api-key"}))
    with pytest.raises(UsageError, match="refused the key"):
        await connect(load_config(home, folder), "anthropic", "sk-ant-x", "", "", refusing)
    assert not home.data.exists()
