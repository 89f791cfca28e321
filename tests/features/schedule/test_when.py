from datetime import datetime

import pytest

from agent_tui._features.schedule.when import parse_when, split_when
from agent_tui._protocol.errors import UsageError


def at(text):
    return datetime.fromisoformat(text).timestamp()


NOW = at("2031-03-28T10:00+01:00")  # a Friday, two days before Berlin's summer time


@pytest.mark.parametrize(
    ("text", "first", "then"),
    [
        ("30m", "03-28T10:30+01:00", None),
        (" In 1 Hour and 30 minutes ", "03-28T11:30+01:00", None),
        ("+1h30m", "03-28T11:30+01:00", None),
        ("1.5d", "03-29T22:00+01:00", None),
        ("now", "03-28T10:00+01:00", None),
        ("17:30", "03-28T17:30+01:00", None),
        ("at 9am", "03-29T09:00+01:00", None),
        ("tomorrow at 12:15 AM", "03-29T00:15+01:00", None),
        ("2031-05-04 9:00", "05-04T09:00+02:00", None),
        ("2031-05-04T09:00:00Z", "05-04T09:00+00:00", None),
        ("every 2h", "03-28T12:00+01:00", "03-28T14:00+01:00"),
        ("every hour", "03-28T11:00+01:00", "03-28T12:00+01:00"),
        ("@daily", "03-29T00:00+01:00", "03-30T00:00+01:00"),
        ("0 11  * * MON-fri", "03-28T11:00+01:00", "03-31T11:00+02:00"),
        ("30 2 * * *", "03-29T02:30+01:00", "03-30T03:00+02:00"),
        ("CRON_TZ=asia/tokyo 0 9 * * *", "03-29T09:00+09:00", "03-30T09:00+09:00"),
    ],
)
def test_a_time_is_read_as_people_write_it(text, first, then):
    when = parse_when(text, NOW, "Europe/Berlin")
    assert (when.first, when.after(when.first)) == (at(f"2031-{first}"), then and at(f"2031-{then}"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *((text, "is not a time") for text in ("", "30", "0m", "-5m", "2 months", "25:00", "13pm", "04/05/2031")),
        ("* * * * * *", "five fields"),
        ("61 * * * *", "Bad minute"),
        ("0 0 30 2 *", "day"),
        ("2031-01-01", "in the past"),
        ("999999999w", "100 years"),
        ("TZ=Mars/Base 30m", "no time zone"),
        ("TZ=../../etc 30m", "no time zone"),
    ],
)
def test_what_is_no_time_is_refused_with_the_cause(text, cause):
    with pytest.raises(UsageError, match=cause):
        parse_when(text, NOW)


def test_the_hour_that_comes_twice_runs_once():
    when = parse_when("30 2 * * *", NOW, "Europe/Berlin")
    assert when.after(at("2031-10-26T02:10+01:00")) == at("2031-10-27T02:30+01:00")


def test_missed_intervals_are_passed_over_and_the_beat_is_kept():
    assert parse_when("every 1h", NOW).after(NOW + 10.5 * 3600) == NOW + 11 * 3600


def test_a_job_keeps_the_zone_in_which_it_was_added(monkeypatch):
    monkeypatch.setenv("TZ", "America/New_York")
    when = parse_when("0 9 * * *", NOW)
    monkeypatch.delenv("TZ")
    assert when.shown(when.after(when.first)) == "2031-03-29 09:00 EDT"


@pytest.mark.parametrize(
    ("typed", "cron"),
    [
        ("every day at 9am", "0 9 * * *"),
        ("daily 00:00", "0 0 * * *"),
        ("Every Monday 5:30 pm", "30 17 * * mon"),
        ("weekdays at 08:15", "15 8 * * mon-fri"),
        ("0 9 * * *", "0 9 * * *"),
    ],
)
def test_days_and_a_time_of_day_are_all_taken_for_the_time(typed, cron):
    when, prompt = split_when(f"{typed} Today's news", 0)
    assert (when.cron, prompt) == (cron, "Today's news")


@pytest.mark.parametrize("typed", ["9am tomorrow", "5pm on friday", "every day at 9", "9:00 UTC", "9am every day"])
def test_a_time_that_is_half_understood_is_refused(typed):
    with pytest.raises(UsageError, match="is understood as the time"):
        split_when(f"{typed} Go", 0)
