"""What the user has granted to a folder. It is kept with our data, where a project cannot forge it."""

from collections.abc import Iterable
from pathlib import Path

from agent_tui._config.home import Home, read_json, updating_json


class Grants:
    """One folder's saved allow rules, and the project settings that the user has trusted there."""

    def __init__(self, home: Home, folder: Path) -> None:
        self._file = home.data / "grants.json"
        self._key = str(folder)

    def rules(self) -> list[str]:
        return list(read_json(self._file).get(self._key, {}).get("rules", []))

    def save(self, rules: Iterable[str]) -> None:
        """Add rules to those that are saved already."""
        with updating_json(self._file) as grants:
            entry = grants.setdefault(self._key, {})
            entry["rules"] = list(dict.fromkeys([*entry.get("rules", []), *rules]))

    def revoke(self, rule: str) -> None:
        with updating_json(self._file) as grants:
            entry = grants.setdefault(self._key, {})
            entry["rules"] = [kept for kept in entry.get("rules", []) if kept != rule]

    def trusts(self, settings: str) -> bool:
        """Whether exactly these settings were trusted. After any change, they have to be trusted again."""
        return bool(read_json(self._file).get(self._key, {}).get("trusted") == settings)

    def trust(self, settings: str | None) -> None:
        """Trust these settings in place of any earlier ones. None withdraws the trust."""
        with updating_json(self._file) as grants:
            grants.setdefault(self._key, {})["trusted"] = settings
