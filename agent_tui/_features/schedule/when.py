"""When a job is due: once, at intervals, or by a cron line."""

import os
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from msgspec import Struct

from agent_tui._protocol.errors import UsageError

FORMS = "30m, 17:30, tomorrow 9am, 2031-05-04 09:00, every 2h, daily 9am, or a cron line such as '0 9 * * mon-fri'"
_SECONDS_IN = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
    **dict.fromkeys(("w", "week", "weeks"), 604_800),
}
_AMOUNT = r"([0-9]{1,9}(?:\.[0-9]+)?) ?([a-z]+)"
_SPAN = rf"(?:{_AMOUNT}(?:,? (?:and )?)?)+"
_CLOCK = re.compile(
    r"(?:(?P<day>today|tomorrow|\d{4}-\d\d-\d\d) )?(?:at )?(?P<hour>\d\d?)(?::(?P<minute>\d\d))? ?(?P<half>am|pm)?",
    re.ASCII,
)
_CRON = re.compile(r"(?:[\d*/,-]+ ){2}\S+ \S+ \S+")
_NAMED_CRON_LINES = {
    "hourly": "0 * * * *",
    "daily": "0 0 * * *",
    "midnight": "0 0 * * *",
    "weekly": "0 0 * * 0",
    "monthly": "0 0 1 * *",
    "yearly": "0 0 1 1 *",
    "annually": "0 0 1 1 *",
}
_DAYS = "monday|tuesday|wednesday|thursday|friday|saturday|sunday"
_ON_DAYS = re.compile(rf"(?:daily|every (?:day|(weekday|{_DAYS}))|(weekday|{_DAYS})s) (?:at )?(\d[\d:]* ?(?:am|pm)?)")
# Words that go on describing a time, and so are unlikely to be the start of a prompt.
_MORE_TIME = re.compile(
    rf"(?i)(?:(?:at|on|in|every|from|until|next) )?(?:\d\d?(?::\d\d| ?[ap]m)|today|tomorrow|tonight|noon|midnight|"
    rf"(?:weekday|{_DAYS})s?|daily|[ap]m|utc|gmt)(?![\w'])|at \d|every (?:day|hour|week|\d)"
)
_MOST_WORDS = 7
_FURTHEST_SECONDS = 100 * 366 * 86_400
_GRACE_SECONDS = 60
"""A time that has only just passed, such as the current minute, still counts."""


class NotATime(UsageError):
    """The text has none of the forms. Any other error is about a time that was understood."""


class When(Struct, frozen=True, omit_defaults=True):
    """The times at which a job is due: `first`, and then at intervals of `every` seconds or by a `cron` line.

    `text` is what the user wrote. An empty `zone` is the machine's, where that has no name.
    """

    text: str
    first: float
    zone: str = ""
    every: float = 0
    cron: str = ""

    @property
    def repeats(self) -> bool:
        return bool(self.every or self.cron)

    def after(self, now: float) -> float | None:
        """The next time after `now`, if there is one. Times that were missed are skipped."""
        if self.every:
            return self.first + max(0, (now - self.first) // self.every + 1) * self.every
        return _next(self.cron, self.zone, now) if self.cron else None

    def shown(self, moment: float) -> str:
        """A moment as text, in this time zone."""
        try:
            zone = _zone(self.zone)
        except UsageError:  # the machine has lost its time zones
            zone = None
        return datetime.fromtimestamp(moment, zone).astimezone(zone).strftime("%Y-%m-%d %H:%M %Z")


def parse_when(text: str, now: float, zone: str = "") -> When:
    """Read a time in one of the `FORMS`. Raises `UsageError` for one that is not, or that is out of range."""
    text = " ".join(text.split())
    if prefix := re.match(r"(?:CRON_)?TZ=(\S+) ", text):
        zone = prefix[1]
        text = text[prefix.end() :]
    when = _parse(text, now, _official_name(zone) if zone else _own_zone())
    if when.first < now - _GRACE_SECONDS:
        raise UsageError(f"{text!r} is in the past: it is now {when.shown(now)}.")
    if when.first > now + _FURTHEST_SECONDS:
        raise UsageError(f"{text!r} is more than 100 years away.")
    return when


def _parse(text: str, now: float, zone: str) -> When:
    plain = text.lower()
    if seconds := _interval(plain):
        return When(text, now + seconds, zone, every=seconds)
    if seconds := _seconds(re.sub(r"^(?:in |\+)", "", plain)):
        return When(text, now + seconds, zone)
    moment = _moment(plain.removeprefix("at "), _zone(zone), now)
    if moment is not None:
        return When(text, moment, zone)
    if cron := _cron_line(plain):
        first = _next(cron, zone, now)
        if first is None:
            raise UsageError(f"The cron line {text!r} names a day that never comes.")
        return When(text, first, zone, cron=cron)
    hint = " A cron line has five fields." if "*" in text else ""
    raise NotATime(f"{text!r} is not a time.{hint} Write {FORMS}.")


def split_when(text: str, now: float) -> tuple[When, str]:
    """Split text into a time and the prompt after it. The time is what is quoted, or the most words that make one."""
    quote = text[0]
    if quote in "\"'" and quote in text[1:]:
        quoted, _, prompt = text[1:].partition(quote)
        return parse_when(quoted, now), prompt
    words = text.split()
    for length in range(min(len(words), _MOST_WORDS), 0, -1):
        try:
            when = parse_when(" ".join(words[:length]), now)
            break
        except NotATime:
            if length == 1:
                raise
    prompt = text.split(maxsplit=length)[length] if len(words) > length else ""
    if more := _MORE_TIME.match(prompt):
        raise UsageError(
            f"Only {when.text!r} is understood as the time, and not {more[0]!r}. If that begins the prompt, put the "
            f"time in quotes. Otherwise write {FORMS}."
        )
    return when, prompt


def _cron_line(text: str) -> str:
    """The cron line that text is or stands for. Empty if there is none."""
    if named := _NAMED_CRON_LINES.get(text.removeprefix("@")):
        return named
    if _CRON.fullmatch(text):
        return text
    return _on_days(text)


def _on_days(text: str) -> str:
    """The cron line for words such as `every monday at 9am`. Empty for any others."""
    found = _ON_DAYS.fullmatch(text)
    if not found:
        return ""
    moment = _moment(found[3], UTC, 0)
    if moment is None:
        return ""
    day = found[1] or found[2] or "*"
    weekdays = "mon-fri" if day == "weekday" else day[:3]
    clock = datetime.fromtimestamp(moment, UTC)
    return f"{clock.minute} {clock.hour} * * {weekdays}"


def _interval(text: str) -> float:
    """The seconds of `every 2h` or `every hour`. 0 for any other text."""
    if not text.startswith("every "):
        return 0
    span = text.removeprefix("every ")
    return _seconds(f"1{span}" if re.match("[a-z]", span) else span)


def _seconds(text: str) -> float:
    """The length of a span such as `1h30m`. 0 for text that is not a span of a second or more."""
    if not re.fullmatch(_SPAN, text):
        return 0
    amounts = re.findall(_AMOUNT, text)
    if any(unit not in _SECONDS_IN for _, unit in amounts):
        return 0
    seconds = sum(float(amount) * _SECONDS_IN[unit] for amount, unit in amounts)
    return seconds if seconds >= 1 else 0


def _moment(text: str, zone: tzinfo | None, now: float) -> float | None:
    """The timestamp of `now`, a time of day or an ISO date. None for any other text."""
    if text == "now":
        return now
    with suppress(ValueError, OverflowError):
        clock = _CLOCK.fullmatch(text)
        if clock and (clock["minute"] or clock["half"]):  # a bare number is no time of day
            return _by_the_clock(clock, zone, now)
        if re.match(r"\d{4}-\d\d-\d\d", text):
            written = datetime.fromisoformat(text.upper())
            return written.replace(tzinfo=written.tzinfo or zone).timestamp()
    return None


def _by_the_clock(clock: re.Match[str], zone: tzinfo | None, now: float) -> float | None:
    """The timestamp of a time of day. With no day named, it is the next time that the clock shows it."""
    hour = int(clock["hour"])
    if clock["half"]:
        if not 1 <= hour <= 12:
            return None
        hour %= 12
        if clock["half"] == "pm":
            hour += 12
    time_of_day = time(hour, int(clock["minute"] or 0))

    def on(day: date) -> float:
        return datetime.combine(day, time_of_day, zone).timestamp()

    today = datetime.fromtimestamp(now, zone).date()
    tomorrow = today + timedelta(days=1)
    match clock["day"]:
        case None:
            return on(today) if on(today) > now else on(tomorrow)
        case "today":
            return on(today)
        case "tomorrow":
            return on(tomorrow)
        case written:
            return on(date.fromisoformat(written))


def _next(cron: str, zone: str, now: float) -> float | None:
    """The first time after `now` that a cron line names, if there is one."""
    from cronsim import CronSim, CronSimError

    try:
        for moment in CronSim(cron, datetime.fromtimestamp(now, _zone(zone))):
            # An hour comes twice as summer time ends, so a later time on the clock may have passed already.
            if moment.timestamp() > now:
                return moment.timestamp()
        return None
    except CronSimError as error:
        raise UsageError(
            f"{cron!r} is not a cron line ({error}). Its fields are minute, hour, day, month, weekday."
        ) from error


def _zone(name: str) -> tzinfo | None:
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name) if name else None
    except (KeyError, ValueError, OSError):
        raise UsageError(f"There is no time zone {name!r} here. Write one such as Europe/Berlin or UTC.") from None


def _official_name(name: str) -> str:
    """The name of a time zone that may be written in any case, or with spaces."""
    from zoneinfo import available_timezones

    with suppress(UsageError):
        return str(_zone(name))
    for known in available_timezones():
        if known.lower() == name.lower().replace(" ", "_"):
            return str(_zone(known))
    return str(_zone(name))  # which raises the error that names it


def _own_zone() -> str:
    """The name of this machine's time zone, or nothing. A job stores it, since cron runs without the user's TZ."""
    name = os.environ.get("TZ", "").removeprefix(":") or "/etc/localtime"
    if name.startswith("/"):
        name = os.path.realpath(name).partition("/zoneinfo/")[2]
    with suppress(UsageError):
        return name if _zone(name) else ""
    return ""
