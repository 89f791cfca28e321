"""When a job is due: once, at intervals, or by a cron line."""

import os
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from msgspec import Struct

from agent_tui._protocol.errors import UsageError

FORMS = "30m, 17:30, tomorrow 9am, 2031-05-04 09:00, every 2h, daily 9am, or a cron line such as '0 9 * * mon-fri'"
_UNITS = {
    name: seconds
    for seconds, names in {
        1: "s sec secs second seconds", 60: "m min mins minute minutes", 3600: "h hr hrs hour hours",
        86_400: "d day days", 604_800: "w week weeks",
    }.items()
    for name in names.split()
}  # fmt: skip
_AMOUNT = r"([0-9]{1,9}(?:\.[0-9]+)?) ?([a-z]+)"
_CLOCK = re.compile(r"(?:(today|tomorrow|\d{4}-\d\d-\d\d) )?(?:at )?(\d\d?)(?::(\d\d))? ?(am|pm)?", re.ASCII)
_CRON = re.compile(r"(?:[\d*/,-]+ ){2}\S+ \S+ \S+")
_NAMED = {
    "hourly": "0 * * * *", "daily": "0 0 * * *", "midnight": "0 0 * * *", "weekly": "0 0 * * 0",
    "monthly": "0 0 1 * *", "yearly": "0 0 1 1 *", "annually": "0 0 1 1 *",
}  # fmt: skip
_DAYS = "monday|tuesday|wednesday|thursday|friday|saturday|sunday"
_ON_DAYS = re.compile(rf"(?:daily|every (?:day|(weekday|{_DAYS}))|(weekday|{_DAYS})s) (?:at )?(\d[\d:]* ?(?:am|pm)?)")
_MORE_TIME = re.compile(
    rf"(?i)(?:(?:at|on|in|every|from|until|next) )?(?:\d\d?(?::\d\d| ?[ap]m)|today|tomorrow|tonight|noon|midnight|"
    rf"(?:weekday|{_DAYS})s?|daily|[ap]m|utc|gmt)(?![\w'])|at \d|every (?:day|hour|week|\d)"
)
_LONGEST = 7
_LATEST = 100 * 366 * 86_400
_GRACE = 60


class NotATime(UsageError):
    """The text has none of the forms. Any other error is about a time that was understood."""


class When(Struct, frozen=True, omit_defaults=True):
    """`first` is the first time. An empty `zone` is the machine's, where that has no name."""

    text: str
    first: float
    zone: str = ""
    every: float = 0
    cron: str = ""

    @property
    def repeats(self) -> bool:
        return bool(self.every or self.cron)

    def after(self, now: float) -> float | None:
        """The next time. All that were missed are passed over."""
        if self.every:
            return self.first + max(0, (now - self.first) // self.every + 1) * self.every
        return _next(self.cron, self.zone, now) if self.cron else None

    def shown(self, moment: float) -> str:
        try:
            zone = _zone(self.zone)
        except UsageError:  # the machine has lost its time zones
            zone = None
        return datetime.fromtimestamp(moment, zone).astimezone(zone).strftime("%Y-%m-%d %H:%M %Z")


def parse_when(text: str, now: float, zone: str = "") -> When:
    text = " ".join(text.split())
    if prefix := re.match(r"(?:CRON_)?TZ=(\S+) ", text):
        zone, text = prefix[1], text[prefix.end() :]
    zone, plain = _spelled(zone) if zone else _own_zone(), text.lower()
    cron = _NAMED.get(plain.removeprefix("@"), "") or _on_days(plain)
    if plain.startswith("every ") and (seconds := _seconds(re.sub(r"^every (?=[a-z])", "every 1", plain)[6:])):
        when = When(text, now + seconds, zone, every=seconds)
    elif seconds := _seconds(re.sub(r"^(?:in |\+)", "", plain)):
        when = When(text, now + seconds, zone)
    elif (moment := _moment(plain.removeprefix("at "), _zone(zone), now)) is not None:
        when = When(text, moment, zone)
    elif cron or _CRON.fullmatch(plain):
        if (first := _next(cron := cron or plain, zone, now)) is None:
            raise UsageError(f"The cron line {text!r} names a day that never comes.")
        when = When(text, first, zone, cron=cron)
    else:
        fields = " A cron line has five fields." * ("*" in text)
        raise NotATime(f"{text!r} is not a time.{fields} Write {FORMS}.")
    if when.first < now - _GRACE:
        raise UsageError(f"{text!r} is in the past: it is now {when.shown(now)}.")
    if when.first > now + _LATEST:
        raise UsageError(f"{text!r} is more than 100 years away.")
    return when


def split_when(text: str, now: float) -> tuple[When, str]:
    """A time, and the prompt after it. The time is what is quoted, or else the most words that make one."""
    if text[0] in "\"'" and text[0] in text[1:]:
        quoted, _, prompt = text[1:].partition(text[0])
        return parse_when(quoted, now), prompt
    words = text.split()
    for length in range(min(len(words), _LONGEST), 0, -1):
        try:
            when = parse_when(" ".join(words[:length]), now)
            break
        except NotATime:
            if length == 1:
                raise
    prompt = [*text.split(None, length), ""][length]
    if more := _MORE_TIME.match(prompt):
        raise UsageError(
            f"Only {when.text!r} is understood as the time, and not {more[0]!r}. If that begins the prompt, put the "
            f"time in quotes. Otherwise write {FORMS}."
        )
    return when, prompt


def _on_days(text: str) -> str:
    """The cron line for such as `every monday at 9am`."""
    if not (found := _ON_DAYS.fullmatch(text)) or (moment := _moment(found[3], UTC, 0)) is None:
        return ""
    day, at = found[1] or found[2] or "*", datetime.fromtimestamp(moment, UTC)
    return f"{at.minute} {at.hour} * * {'mon-fri' if day == 'weekday' else day[:3]}"


def _seconds(text: str) -> float:
    """0 for what is not a span of a second or more."""
    amounts = re.findall(_AMOUNT, text) if re.fullmatch(rf"(?:{_AMOUNT}(?:,? (?:and )?)?)+", text) else []
    if any(unit not in _UNITS for _, unit in amounts):
        return 0
    seconds = sum(float(amount) * _UNITS[unit] for amount, unit in amounts)
    return seconds if seconds >= 1 else 0


def _moment(text: str, zone: tzinfo | None, now: float) -> float | None:
    if text == "now":
        return now
    with suppress(ValueError, OverflowError):
        if (clock := _CLOCK.fullmatch(text)) and (clock[3] or clock[4]):
            hour, today = int(clock[2]), datetime.fromtimestamp(now, zone).date()
            if clock[4] and not 1 <= hour <= 12:
                return None
            at = time(hour % 12 + 12 * (clock[4] == "pm") if clock[4] else hour, int(clock[3] or 0))
            named = {"today": [today], "tomorrow": [today + timedelta(1)], None: [today, today + timedelta(1)]}
            days = named.get(clock[1]) or [date.fromisoformat(clock[1])]
            moments = [datetime.combine(day, at, zone).timestamp() for day in days]
            return next((moment for moment in moments if moment > now), moments[-1])
        if re.match(r"\d{4}-\d\d-\d\d", text):
            written = datetime.fromisoformat(text.upper())
            return written.replace(tzinfo=written.tzinfo or zone).timestamp()
    return None


def _next(cron: str, zone: str, now: float) -> float | None:
    from cronsim import CronSim, CronSimError

    try:
        moments = (each.timestamp() for each in CronSim(cron, datetime.fromtimestamp(now, _zone(zone))))
        return next((moment for moment in moments if moment > now), None)  # an hour comes twice as summer time ends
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


def _spelled(name: str) -> str:
    from zoneinfo import available_timezones

    with suppress(UsageError):
        return str(_zone(name))
    alike = (each for each in available_timezones() if each.lower() == name.lower().replace(" ", "_"))
    return str(_zone(next(alike, name)))


def _own_zone() -> str:
    """By name, since cron runs without the user's TZ."""
    name = os.environ.get("TZ", "").removeprefix(":") or "/etc/localtime"
    name = os.path.realpath(name).partition("/zoneinfo/")[2] if name.startswith("/") else name
    with suppress(UsageError):
        return name if _zone(name) else ""
    return ""
