import sysconfig
from pathlib import Path, PurePath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_tui._frontends.shared.text_views import diff_text
from agent_tui._store.evidence import Evidence
from agent_tui._store.redact import Redactor
from agent_tui._store.secret_files import MARKER
from tests.support.files import put, repository
from tests.support.secret_forms import SECRET_FORMS

# Made up, and put together here so that no scanner takes this file for a leak.
BODY = "Zq3vX9kT7mB2nW5cR8yL1dF4hJ6pS0aGu2Ee"
PRIVATE_KEY = f"-----BEGIN RSA {'PRIVATE'} KEY-----\n{BODY}{BODY}\n{BODY[::-1]}==\n-----END RSA PRIVATE KEY-----\n"
ENV = f'# Local\nNODE_ENV=development\nexport PIN=4711\nDB_PASSWORD="correct horse 9"\nODD={BODY}\nCERT="one\ntwo=2"\n'
VALUES = ("4711", "correct horse", BODY, "two=2")


@pytest.mark.parametrize(
    "template",
    [
        "sk-ant-api03-{}", "key ghp_{} here", "xoxb-1234-{}", "AIza{}", "sk_live_{}", "eyJhbGciOiJI.eyJzdWIiOiIx.{}",
        "Authorization: Bearer {}", "postgres://app:{}@db/x", '{{"password": "{}"}}', '{{"apiKey":"{}"}}',
        "client_secret = '{}'", 'api_key: str = "{}"', "export GITHUB_TOKEN={}", "aws_secret_access_key = {}",
        "GET /x?access_token={}&y=1", "password: {}", r'"{{\"secret\": \"{}\"}}"', "sk-\x1b[1;31mant\x1b[0m-{}",
    ],
)  # fmt: skip
def test_secrets_are_found_by_shape_and_by_field_name(template):
    redacted = Redactor().output(template.format(BODY))
    assert BODY not in redacted
    assert redacted.count(MARKER) == 1
    assert Redactor().output(redacted) == redacted


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.yaml", "password: swordfish"), ("a.json", '{"password": "swordfish"}'), ("a.log", "DB_PASSWORD=swordfish")],
)
def test_a_plain_word_is_hidden_where_it_can_only_be_a_value(name, text):
    assert Redactor().file(text, PurePath(name)) == text.replace("swordfish", MARKER)


SOURCE = """\
def login(user, password: str, api_key: SecretStr | None = None, max_tokens=4096):
    token = lexer.next_token()
    password = getpass("Password: ")
    secret = os.environ["APP_SECRET"]
    client = Client(api_key=api_key, password=password2, token=self.token)
    headers = {"Authorization": f"Bearer {token}", "password": "Password is required"}
    TOKEN = "IDENTIFIER"
    API_KEY = "OPENAI_API_KEY"
    PASSWORD = "password"
    url = f"postgres://{user}:{password}@db"
    if password == "": raise ValueError("task-with-a-very-long-name-2024")
    digest = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"
    if line.startswith("-----BEGIN PRIVATE KEY-----"):
        return
    first_pass = "parse"
    self.password = sha256_digest
    if kind == "password": name = "abcd"
const type = hidden ? "password" : "email", routes = { resetPassword: 'auth/reset', password: "Contraseña" };
{"generate-password": "^1.7.1"} .sk-fading-circle-container-2 { color: red }
interface User { password: string; secret: Uint8Array; accessToken?: Token }
fetch(url, { credentials: "include", secret: "{{secret:NAME}}", apiKey: process.env.API_KEY });
"""


def test_ordinary_source_code_is_left_alone():
    assert Redactor().file(SOURCE, PurePath("a.py")) == SOURCE
    assert Redactor().output(SOURCE) == SOURCE


@pytest.mark.parametrize("name", ["tokenize.py", "netrc.py", "getpass.py", "urllib/request.py", "secrets.py", "ssl.py"])
def test_the_standard_librarys_talk_of_secrets_is_left_alone(name):
    text = Path(sysconfig.get_path("stdlib"), name).read_text()
    changed = set(text.split("\n")) - set(Redactor().output(text).split("\n"))
    assert not {line for line in changed if "geheim" not in line and "joe:password" not in line}


@given(st.lists(st.integers(0, 400), max_size=6))
def test_a_secret_is_found_however_the_output_was_split(cuts):
    data = f"é before\n{PRIVATE_KEY}token ghp_{BODY} after".encode()
    evidence = Evidence(None)
    capture = evidence.create(Redactor().output)
    for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), len(data)], strict=True):
        capture.write(data[start:end])
    capture.close()
    lines = capture.head.decode().split("\n")
    assert (lines[0], lines[2], lines[3], lines[5]) == ("é before", MARKER, MARKER, f"token {MARKER} after")


async def test_a_secret_file_shows_its_names_and_no_value_by_any_tool(agent, home, folder):
    put(folder, {".env": ENV, "api/.env.local": "NESTED=quiet\n", "key.txt": PRIVATE_KEY})
    (folder / "alias").symlink_to(".env")
    await agent.open(approve="all")
    assert "3│export PIN=[REDACTED]" in (await agent.do("read_file", path=".env")).content
    await agent.do("read_file", path="alias", offset=7)
    await agent.do("read_file", path="key.txt", offset=2, limit=1)
    await agent.do("grep", pattern="^.", include_ignored=True)
    assert "No matches" in (await agent.do("grep", pattern="PIN=4", path=".env")).content
    await agent.do("edit_file", path=".env", old_string="export PIN=47", new_string="x")
    await agent.do("edit_file", path=".env", old_string="# Local", new_string="# Mine")
    await agent.run("cat -n .env; grep -r = .; . ./.env; echo $ODD $DB_PASSWORD")
    await agent.do("delete", path=".env")
    stored = b"".join(path.read_bytes() for path in agent.session.store.entry.path.rglob("*") if path.is_file())
    seen = agent.sent + "".join(agent.session.store.diff(effect) for effect in agent.session.store.effects)
    assert [value for value in (*VALUES, "quiet") if value in seen or value.encode() in stored] == []
    await agent.undo("c1", f"t{len(agent.session.store.results)}")
    assert (folder / ".env").read_text() == ENV


async def test_a_setting_shows_secret_files_but_never_the_agents_own_key(agent, folder, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-agents-own-key")
    put(folder, {".env": "PIN=4711\nDB_PASSWORD='horse99x'\nK=the-agents-own-key\n"})
    await agent.open(show_secret_files=True)
    expected = "1│PIN=4711\n2│DB_PASSWORD='horse99x'\n3│K=[REDACTED]\n"
    assert (await agent.do("read_file", path=".env")).content.startswith(expected)


async def test_a_template_is_no_secret_file(agent, folder):
    put(folder, {".env": "PORT=3000\n", ".env.example": "PORT=3000\n"})
    await agent.run("ls")
    assert (await agent.do("read_file", path=".env.example")).content == "1│PORT=3000\n"


@pytest.mark.parametrize("name", [".env", "settings.py"])
async def test_a_marker_is_never_written_over_a_secret(agent, folder, name):
    original = f'DEBUG="yes"\nAPI_KEY="{BODY}"\n'
    put(folder, {name: original})
    await agent.open(approve="all")
    results = [
        await agent.do("write_file", path=name, content=f'DEBUG="no"\nAPI_KEY="{MARKER}"\n'),
        await agent.do("edit_file", path=name, old_string=f'API_KEY="{MARKER}"', new_string=f'KEY="{MARKER}"'),
        await agent.do("edit_file", path=name, old_string="API_KEY=", new_string=f"API_KEY={MARKER} #"),
        await agent.run(f"echo 'API_KEY={MARKER}' > {name}"),
    ]
    assert not any(result.ok for result in results)
    assert (folder / name).read_text() == original


async def test_dropping_or_unmasking_secrets_asks(agent, folder):
    put(folder, {".env": ENV})
    await agent.do("write_file", path=".env", content="NEW=1\n")
    await agent.do("move", source=".env", destination="plain.txt")
    assert ["secret" in card.reason for card in agent.cards] == [True, True]


@pytest.mark.parametrize(
    ("name", "template", "secret"),
    [
        ("run.bat", "set DB_PASSWORD={}", "swordfish"), ("config.yml", "password: {}", "swordfish"),
        ("a.py", 'password = "{}"', "$up3rS3cret!x"), ("a.py", 'password = "{}"', "!Xk29fjw0"),
        ("a.sh", "DB_PASSWORD={}", "Winter.2024xk"), ("a.sh", "SECRET_KEY_BASE={}", BODY),
        ("a.xml", "<password>{}</password>", "swordfish"), ("a.php", "define('DB_PASSWORD', '{}');", "swordfish"),
        ("Dockerfile", "ENV DB_PASSWORD {}", "swordfish"), ("a.sh", "DB_PASSWORD={}", "ab12&cd34"),
        (".env", "# was {}", "hunter2x"),
    ],
)  # fmt: skip
async def test_a_secret_is_hidden_and_safe_whether_it_is_read_or_printed(agent, folder, name, template, secret):
    put(folder, {name: template.format(secret) + "\n"})
    assert template.format(MARKER) in (await agent.do("read_file", path=name)).content
    assert template.format(MARKER) in (await agent.run(f"cat {name}")).content
    assert not (await agent.do("write_file", path=name, content=template.format(MARKER))).ok


async def test_ordinary_files_keep_the_lines_and_words_that_a_secret_file_also_has(agent, folder):
    put(folder, {".env": "DEBUG=true\nCACHE_KEY=user_profile\n", "Makefile": "DEBUG=true user_profile\n"})
    assert "DEBUG=true user_profile" in (await agent.run("cat Makefile")).content


async def test_a_diff_does_not_show_a_secret_files_old_values(agent, folder):
    repository(folder, {".env": "ODD=former\n"})
    put(folder, {".env": "ODD=present\n"})
    assert f"-ODD={MARKER}\n+ODD={MARKER}" in (await agent.run("git diff")).content


async def test_an_edit_that_uncovers_a_secret_asks(agent, folder):
    put(folder, {".env": "PW=swordfish\n"})
    await agent.do("edit_file", path=".env", old_string="PW=", new_string="#")
    assert "no longer be hidden" in agent.cards[0].reason


@pytest.mark.parametrize(("name", "template"), SECRET_FORMS)
def test_a_secret_in_a_usual_format_is_hidden_and_nothing_else_is(name, template):
    secret = BODY if "{long}" in template else "Tr0ub4dor9x"
    text, expected = (template.replace("{long}", "{}").replace("{}", value) for value in (secret, MARKER))
    redactor = Redactor()
    assert redactor.file(text, PurePath(name)) == expected
    assert redactor.output(text) == redactor.output(expected) == expected.replace("\r", "")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("az.json", '{"password": "Pasword", "newPassword": "Salasana", "secret": "秘密鍵を入力"}'),
        ("hi.yml", "password: पासवर्ड\nold_password: Jelszó:"),
        ("README.md", "postgres://USER:PASSWORD@HOST/db, https://user:pass@example.com, curl -u me:$TOKEN x"),
        ("page.json", f'{{"nextPageToken": "{BODY}", "NextToken": "{BODY}", "continuation_token": "{BODY}"}}'),
        ("page.log", f"GET /files?pageToken={BODY} NEXT_PAGE_TOKEN={BODY}"),
        ("pod.yaml", "secret: app-tls-secret\n- name: DB_PASSWORD\n  valueFrom:\n- name: HOST\n  value: db.internal"),
        ("map.yaml", "kind: Secret\ntype: Opaque\n---\nkind: ConfigMap\ndata:\n  colour: purple\n"),
        ("compose.yml", "SECRET_KEY: ${SECRET_KEY:?Variable not set}\nkind: Secret\nstringData:\n  port: '5432'\n"),
        (".env", "MAIL_FROM=info@example.com\nDATABASE_URL=postgresql://app:${PASSWORD}@localhost:5432/app"),
        ("ci.yml", "id-token: write\nsecrets: inherit\npersist-credentials: false\nproxy_pass: backend"),
        ("grammar.js", 'token: \'keyword.control.es6\', "auth": "authenticated"'),
        ("run.sh", 'mysql -u root -p mydatabase; mysql -p"$DB_PASSWORD"; mysql --port=3306; mkdir -p mysql/data'),
        (".env", "PORT=3000\nDEBUG=true\nNODE_ENV=production\nAPI_URL=https://api.example.com/v1\nDB_USER=app"),
        (".env", "API_KEY=your-key-here\nDB_PASSWORD=${PGPASSWORD}\nTOKEN_EXPIRES_IN=15m\nAUTH_ENABLED=false"),
    ],
)
def test_labels_placeholders_cursors_and_plain_settings_stay_visible(name, text):
    redactor = Redactor()
    if name == ".env":
        redactor.learn_file(text)
    assert redactor.file(text, PurePath(name)) == redactor.output(text) == text


@pytest.mark.parametrize(
    "line",
    ["PIN=4711", "FRUIT=plum", "DATABASE_URL=mysql://app:swordfish@db", f"HOOK_URL=https://x.example/{BODY}", "PW=a.b"],
)
def test_a_value_of_a_secret_file_is_hidden_unless_it_is_known_to_be_plain(line):
    assert Redactor().file(line, PurePath(".env")) == f"{line.partition('=')[0]}={MARKER}"


async def test_what_the_user_or_the_model_wrote_stays_visible_after_a_resume_too(agent, folder):
    put(folder, {"old.py": 'password = "users-0wn-one"\nsecret = "never-typ3d"\ntoken = "users-0wn-one-l0nger1"\n'})
    await agent.turn("Noted.", text="The test account's password is users-0wn-one.")
    await agent.do("write_file", path="new.py", content='password = "dummy-pw-123"\n')
    await agent.do("write_file", path=".env", content="DB_PASSWORD=dummy-pw-456\n")
    await agent.resume()
    assert "dummy-pw-123" in (await agent.do("read_file", path="new.py")).content
    printed = (await agent.run("cat old.py new.py .env")).content
    assert all(each in printed for each in ('"users-0wn-one"', "dummy-pw-123", "dummy-pw-456"))
    assert printed.count(MARKER) == 2
    assert "dummy-pw-123" in diff_text(agent.session.store)
    assert "dummy-pw-123" not in "".join(agent.session.store.audit())


async def test_the_agents_own_key_stays_hidden_though_the_user_typed_it(agent, folder, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-agents-own-key")
    put(folder, {"a.txt": "the-agents-own-key\n"})
    await agent.turn("Noted.", text="My key is the-agents-own-key")
    assert (await agent.do("read_file", path="a.txt")).content.startswith(f"1│{MARKER}\n")
