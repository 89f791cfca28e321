import pytest

from agent_tui._config.rules import Rule
from agent_tui._policy.hidden import denied_paths
from tests.support.files import put

FILES = ".env app/.env app/a.pem secrets/a secrets/b.pem app/secrets/c node_modules/x/a.pem ../outside/key".split()


@pytest.mark.parametrize(
    ("pattern", "hidden"),
    [
        ("secrets/**", "secrets"),
        ("secrets", "app/secrets secrets"),
        ("**/secrets/**", "app/secrets secrets"),
        ("secrets/*", "secrets/a secrets/b.pem"),
        (".env", ".env app/.env"),
        ("./.env", ".env"),
        ("*.pem", "app/a.pem secrets/b.pem"),
        ("app/**/*.pem", "app/a.pem"),
        ("../outside/*", "../outside/key"),
        ("absent/**", ""),
        ("./", ""),
        ("[Z-a]x", ""),
    ],
)
def test_the_topmost_paths_under_a_deny_rule_are_found(folder, pattern, hidden):
    put(folder, dict.fromkeys(FILES, ""))
    rules = [Rule.parse(text, "a test") for text in (f"read({pattern})", "write(app/**)")]
    assert sorted(denied_paths(rules, folder)) == sorted((folder / name).resolve() for name in hidden.split())
