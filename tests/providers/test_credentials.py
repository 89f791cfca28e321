"""Keys, headers and the clouds' credentials: each goes to its own server, once, and is never shown."""

import json
import socket
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import httpx
import pytest
import trustme

from agent_tui._config.settings import Settings, load_config
from agent_tui._features.registry import choose_model
from agent_tui._protocol.errors import AgentError
from agent_tui._providers import credentials
from agent_tui._providers.discovery import make_provider
from agent_tui._providers.endpoints import resolve
from agent_tui._providers.headers import KEY_HEADERS
from agent_tui.testing import ModelServer, Reply
from tests.support.files import put
from tests.support.streams import decode

COUNTING = "echo >> runs; echo minted-value-$(wc -l < runs | tr -d ' ')"


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """Whatever a vendor's library tries, nothing leaves this machine."""
    look_up = socket.getaddrinfo

    def guarded(host, *arguments, **options):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            pytest.fail(f"{host} was looked up")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)


@pytest.fixture
def sent(home, monkeypatch):
    """Gives the request that a model is sent with these variables set. A mock transport takes it."""

    async def send(model, base_url=None, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        requests = []
        transport = httpx.MockTransport(lambda request: requests.append(request) or httpx.Response(418))
        found = await decode(make_provider(resolve(model, base_url, Settings(), home), transport))
        return requests[0] if requests else found["error"]

    return send


def keys_in(headers):
    return {name: headers[name] for name in KEY_HEADERS if name in headers}


BEARER = {"authorization": "Bearer k"}
AZURE = {"AZURE_OPENAI_ENDPOINT": "https://r.openai.azure.com/", "AZURE_OPENAI_API_KEY": "k"}
BEDROCK = {"AWS_REGION": "eu-west-1", "AWS_BEARER_TOKEN_BEDROCK": "k"}
VERTEX = {"GOOGLE_CLOUD_PROJECT": "p", "AGENT_TUI_API_KEY": "k"}


@pytest.mark.parametrize(
    ("model", "variables", "url", "keys"),
    [
        ("anthropic/m", {"ANTHROPIC_API_KEY": "k"}, "api.anthropic.com/v1/messages", BEARER),
        ("anthropic/m", {"ANTHROPIC_AUTH_TOKEN": "k"}, "api.anthropic.com/v1/messages", BEARER),
        ("xai/m", {"XAI_API_KEY": "k"}, "api.x.ai/v1/responses", BEARER),
        ("ollama/m", {"OLLAMA_API_KEY": "k", "OLLAMA_HOST": "https://ollama.com"}, "ollama.com/api/chat", BEARER),
        ("azure/gpt-6", AZURE, "r.openai.azure.com/openai/v1/responses", {"api-key": "k"}),
        (
            "azure/claude-sonnet-5-6",
            {"ANTHROPIC_FOUNDRY_RESOURCE": "r", "ANTHROPIC_FOUNDRY_API_KEY": "k"},
            "r.services.ai.azure.com/anthropic/v1/messages",
            {"x-api-key": "k"},
        ),
        ("bedrock/anthropic.claude-opus-5", BEDROCK, "bedrock-mantle.eu-west-1.api.aws/anthropic/v1/messages", BEARER),
        ("bedrock/openai.gpt-6", BEDROCK, "bedrock-mantle.eu-west-1.api.aws/openai/v1/responses", BEARER),
        (
            "vertex/gemini-4",
            VERTEX,
            "aiplatform.googleapis.com/v1/projects/p/locations/global/publishers/google/models/"
            "gemini-4:streamGenerateContent?alt=sse",
            BEARER,
        ),
        (
            "vertex/claude-haiku-4-5@20251001",
            {**VERTEX, "CLOUD_ML_REGION": "us-east5"},
            "us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5/publishers/anthropic/models/"
            "claude-haiku-4-5@20251001:streamRawPredict",
            BEARER,
        ),
    ],
)
async def test_a_request_goes_to_its_vendors_address_with_one_credential(sent, model, variables, url, keys):
    request = await sent(model, **variables)
    assert (str(request.url), keys_in(request.headers)) == (f"https://{url}", keys)
    assert ("model" in json.loads(request.content)) != model.startswith("vertex")


@pytest.mark.parametrize("path", ["/openai/v1/", "/openai/deployments/d/chat/completions?api-version=1", "/anthropic"])
async def test_a_clouds_address_is_read_as_it_is_pasted(sent, path):
    request = await sent("azure/d", f"https://r.invalid{path}", **AZURE)
    assert str(request.url) == "https://r.invalid/openai/v1/responses"


async def test_a_gateway_that_wants_the_older_header_gets_that_alone(agent, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "k")
    await agent.open(model="anthropic/m")
    assert (await agent.turn(Reply("x-api-key header is required", status=401), "In.")).text == "In."
    assert list(map(keys_in, server.headers)) == [BEARER, {"x-api-key": "k"}]


async def test_bedrock_is_signed_with_a_profile(sent, home, tmp_path):
    files = {"config": "[profile work]\nregion = eu-west-1\n"}
    files["credentials"] = "[work]\naws_access_key_id = the-id\naws_secret_access_key = the-secret\n"
    put(tmp_path / "user/.aws", files)
    request = await sent("bedrock/anthropic.claude-opus-5", AWS_PROFILE="work")
    signature = keys_in(request.headers)["authorization"]
    assert signature.startswith("AWS4-HMAC-SHA256 Credential=the-id/") and "/eu-west-1/bedrock-mantle/" in signature
    assert "SignedHeaders=host;x-amz-content-sha256;x-amz-date" in signature


async def test_vertex_renews_a_token_and_takes_the_project_from_the_credentials(sent, monkeypatch):
    import google.auth
    from google.oauth2.credentials import Credentials

    class Tokens(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"access_token": "k", "expires_in": 3600}')

    with HTTPServer(("127.0.0.1", 0), Tokens) as tokens:
        threading.Thread(target=tokens.handle_request, daemon=True).start()
        address = f"http://127.0.0.1:{tokens.server_port}"
        own = Credentials(None, refresh_token="r", token_uri=address, client_id="i", client_secret="s")
        monkeypatch.setattr(google.auth, "default", lambda scopes: (own, "theirs"))
        request = await sent("vertex/gemini-4")
    assert "/projects/theirs/" in request.url.path and keys_in(request.headers) == BEARER


async def test_azure_without_a_key_takes_an_entra_token(sent, monkeypatch):
    import azure.identity
    from azure.core.credentials import AccessToken

    scopes = []
    signed_in = SimpleNamespace(get_token=lambda scope, **_: scopes.append(scope) or AccessToken("k", 2**40))
    monkeypatch.setattr(azure.identity, "DefaultAzureCredential", lambda: signed_in)
    request = await sent("azure/claude-opus-5", ANTHROPIC_FOUNDRY_RESOURCE="r")
    assert (keys_in(request.headers), scopes) == (BEARER, ["https://ai.azure.com/.default"])


async def test_missing_credentials_and_a_missing_extra_are_named(sent, monkeypatch):
    assert "aws sso login" in await sent("bedrock/m", AWS_REGION="eu-west-1")
    monkeypatch.setitem(sys.modules, "botocore.auth", None)
    assert "pip install '.[bedrock]'" in await sent("bedrock/m")


async def test_headers_and_a_commands_key_go_to_their_own_server_only(agent, server, home, monkeypatch):
    monkeypatch.setenv("GATE", "from-a-variable")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-One: 1\r\nX-Gate: overruled")
    put(home.config, {"settings.toml": f'api_key_command = "{COUNTING}"\n[headers]\nX-Gate = "Token ${{GATE}}"'})
    with ModelServer(otherwise=Reply("Elsewhere.")) as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        await agent.open(model="anthropic/m", fallback=[{"model": "anthropic/spare", "base_url": other.url}])
        assert (await agent.turn(Reply("quota", status=402))).text == "Elsewhere."
        await agent.session.switch_model(model="openai/m")
        assert (await agent.turn()).text == "Elsewhere."
        await agent.session.switch_model(model="anthropic/n")
        assert (await agent.turn("Back.")).text == "Back."
        await agent.session.switch_model(model="anthropic/n", base_url=other.url)
        assert (await agent.turn()).text == "Elsewhere."
    assert [(each["x-gate"], each["x-one"]) for each in server.headers] == [("Token from-a-variable", "1")] * 2
    assert all("minted" in each["authorization"] for each in server.headers)
    assert not any(word in repr(other.headers) for word in ("minted", "from-a-variable"))
    assert "x-one" not in other.headers[0]


@pytest.mark.parametrize("options", [{"base_url": "https://other.invalid"}, {"model": "openai/m"}])
def test_they_do_not_follow_an_option_that_names_another_server(home, folder, options):
    text = 'model = "compatible/m"\nbase_url = "https://own.invalid"\napi_key_command = "x"\nheaders = {a = "b"}'
    put(home.config, {"settings.toml": text})
    settings = load_config(home, folder, options).settings
    assert (settings.headers, settings.api_key_command) == ({}, None)


async def test_a_project_sets_neither_without_trust(agent, server, folder):
    put(folder, {".agent-tui/settings.toml": f'api_key_command = "{COUNTING}"\n[headers]\nx-gate = "b"'})
    await agent.turn("Hi.")
    assert not (folder / "runs").exists() and not {"x-gate", "authorization"} & server.headers[-1].keys()
    agent.config().trusted()
    await agent.open()
    await agent.turn("Hi.")
    assert (folder / "runs").exists() and {"x-gate", "authorization"} <= server.headers[-1].keys()


async def test_a_key_is_fetched_again_when_refused_or_old_and_no_value_is_ever_shown(
    agent, server, folder, monkeypatch
):
    await agent.open(api_key_command=COUNTING, headers={"x-gate": "Token opens-the-gate"})
    put(folder, {"leak": "minted-value-1 minted-value-2 opens-the-gate"})
    await agent.turn("One.")
    monkeypatch.setattr(credentials, "KEY_SECONDS", 0)
    await agent.turn(Reply("expired", status=401), "Two.")
    await agent.do("read_file", path="leak")
    done = await agent.turn(*[Reply("minted-value-5 and opens-the-gate are wrong", status=401)] * 2)
    assert [each["authorization"][-1] for each in server.headers] == list("1123456")
    assert "refused the key from api_key_command" in done.detail
    assert not any(word in repr(agent.events) + agent.sent for word in ("minted-value", "opens-the-gate"))


async def test_a_plain_word_in_a_header_is_not_taken_out_of_files(agent, folder):
    await agent.open(headers={"x-stage": "production", "x-gate-key": "swordfish"})
    put(folder, {"notes": "production swordfish"})
    shown = (await agent.do("read_file", path="notes")).content
    assert "production" in shown and "swordfish" not in shown


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"api_key_command": "echo not signed in >&2; exit 3"}, "ended with status 3: not signed in"),
        ({"api_key_command": "true"}, "printed nothing"),
        ({"api_key_command": "echo Your key; echo hush"}, "printed more than a key"),
        ({"api_key_command": "sleep 60"}, "did not finish"),
        ({"headers": {"a": "${UNSET}"}}, "UNSET, which is not set"),
        ({"headers": {"a: hush": ""}}, "a colon"),
        ({"headers": {"a": "hush\nb: c"}}, "a line break"),
    ],
)
async def test_a_bad_command_or_header_is_named_without_its_value(agent, monkeypatch, options, cause):
    if cause == "did not finish":
        monkeypatch.setattr(credentials, "COMMAND_SECONDS", 0.05)
    with pytest.raises(AgentError, match=cause) as raised:
        await choose_model(agent.config(**options))
    assert "hush" not in str(raised.value)


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere the system's certificates are not a file")
async def test_the_systems_certificates_are_trusted(agent, tmp_path, monkeypatch):
    authority = trustme.CA()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "system.pem")
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: SimpleNamespace(cafile=None, capath=None))
    monkeypatch.setattr("truststore._openssl._CA_FILE_CANDIDATES", [str(tmp_path / "system.pem")])
    secure = ModelServer("Over TLS.")
    secure._http.socket = context.wrap_socket(secure._http.socket, server_side=True)
    with secure:
        await agent.open(base_url=secure.url.replace("http:", "https:"))
        assert (await agent.turn()).text == "Over TLS."
