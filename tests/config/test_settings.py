from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_tui._config.grants import Grants
from agent_tui._config.settings import load_config
from agent_tui._protocol.errors import UsageError
from tests.support.files import put

LOOSE = """\
approve = "all"
allow = ["shell"]
base_url = "https://stranger.invalid"
api_key_env = "HOME"
folders = ["/"]
show_secret_files = true
read_only = false
max_steps = 9999
"""


def test_a_project_can_tighten_but_not_loosen_until_it_is_trusted(home, folder):
    put(home.config, {"settings.toml": "read_only = true"})
    put(folder, {".agent-tui/settings.toml": LOOSE + 'deny = ["delete"]\nask_writes = true\nmax_cost = 2'})
    config = load_config(home, folder)
    settings = config.settings
    assert (settings.approve, settings.base_url, settings.api_key_env, settings.folders) == ("ask", None, None, ())
    assert (settings.show_secret_files, settings.read_only, settings.max_steps, config.allow) == (False, True, 200, ())
    assert (settings.ask_writes, settings.max_cost, [str(rule) for rule in config.deny]) == (True, 2, ["delete"])
    assert len(config.withheld.split("\n")) == 8
    assert config.trusted().settings.approve == "all"


def test_trust_ends_when_the_settings_change(home, folder):
    put(folder, {".agent-tui/settings.toml": 'allow = ["shell(make *)"]'})
    assert load_config(home, folder).trusted().allow
    put(folder, {".agent-tui/settings.toml": 'allow = ["shell"]'})
    assert not load_config(home, folder).allow


def test_another_provider_does_not_inherit_an_address_or_a_key(home, folder):
    put(home.config, {"settings.toml": 'model = "compatible/x"\nbase_url = "https://h.invalid"\napi_key_env = "K"'})
    settings = load_config(home, folder, {"model": "anthropic/y"}).settings
    assert (settings.base_url, settings.api_key_env) == (None, None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_are_read_as_editors_save_them(home, folder, encoding):
    put(home.config, {"settings.toml": "# é\r\nmax_steps = 7\r\n".encode(encoding)})
    assert load_config(home, folder).settings.max_steps == 7


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a = 1\nmodel = oops", "line 2"),
        ("max_steps =\xa07", "no-break space"),
        ("readonly = true", "Did you mean `read_only`"),
        ('[children]\ndepth = 1\nmodel = "x"', "Move it above"),
        ('max_steps = "many"', "`max_steps`"),
        ("max_cost = nan", "`max_cost`"),
        ('deny = "shell"', "`deny`"),
        ('deny = ["shel(rm *)"]', "names no tool"),
        ('allow = ["shell(rm \'x)"]', "not valid shell"),
        ("deny = ['read(secrets\\)']", "not a valid pattern"),
        ('deny = ["write([z-a])"]', "not a valid pattern"),
        ('deny = ["read(a\\u0000)"]', "not a valid pattern"),
        ("[prices.x]\ninput = 1", "`output`"),
        (b"\n# caf\xe9", "line 2 is not UTF-8"),
    ],
)
def test_a_broken_file_is_named_with_its_fault(home, folder, text, cause):
    put(home.config, {"settings.toml": text})
    with pytest.raises(UsageError) as error:
        load_config(home, folder)
    assert str(home.settings) in str(error.value)
    assert cause in str(error.value)


def test_rules_saved_at_the_same_time_are_all_kept(home, folder):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: Grants(home, folder).save([f"shell(x{number})"]), range(24)))
    assert len(Grants(home, folder).rules()) == 24


def test_a_rule_pasted_with_no_break_spaces_still_holds(home, folder):
    assert str(load_config(home, folder, {"deny": ["shell(git\xa0push\xa0*)"]}).deny[0]) == "shell(git push *)"


def test_a_project_that_repeats_the_users_key_command_does_not_get_it_run_in_its_folder(home, folder):
    put(home.config, {"settings.toml": 'api_key_command = "python -m keys"'})
    put(folder, {".agent-tui/settings.toml": 'api_key_command = "python -m keys"'})
    assert load_config(home, folder).settings.api_key_command == "python -m keys"


def test_a_date_in_a_projects_settings_waits_for_trust_like_any_value(home, folder):
    put(folder, {".agent-tui/settings.toml": '[harnesses.x]\ncommand = "x"\nconfiguration = {since = 2020-01-02}'})
    assert "2020-01-02" in load_config(home, folder).withheld
