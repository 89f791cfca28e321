from agent_tui._config import error_log
from agent_tui._config.error_log import error_log_path, logging_errors, traced
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Done
from agent_tui._session.responses import Perform

KEY = "k3y-of-this-session-0123456789"


async def test_a_bug_in_a_turn_names_the_log_which_has_its_traceback_and_no_key(agent, home, monkeypatch):
    async def broken_work():
        raise KeyError(KEY)

    monkeypatch.setenv("MY_KEY", KEY)
    await agent.open(api_key_env="MY_KEY")
    await agent.session.run(Perform("Go.", broken_work))
    (done,) = agent.all(Done)
    log = error_log_path(home)
    assert done.stop == "error" and str(log) in done.detail
    assert "in broken_work" in log.read_text() and "KeyError" in log.read_text()
    assert KEY not in log.read_text() + done.detail
    assert log.stat().st_mode & 0o077 == 0


def test_an_expected_error_is_not_logged(home):
    with logging_errors(home, str):
        assert traced(UsageError("Name a model.")) == "Name a model."
    assert not error_log_path(home).exists()


def test_the_log_is_bounded_and_keeps_the_latest(home, monkeypatch):
    monkeypatch.setattr(error_log, "MAX_BYTES", 1000)
    with logging_errors(home, str):
        for number in range(200):
            traced(ValueError(f"number {number}"))
    assert "number 199" in error_log_path(home).read_text()
    assert sum(file.stat().st_size for file in home.data.iterdir()) < 2300


def test_a_log_that_cannot_be_written_is_not_named(home):
    error_log_path(home).mkdir(parents=True)
    with logging_errors(home, str):
        assert traced(ValueError("odd")) == "ValueError: odd"
