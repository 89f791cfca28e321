"""What the user has granted to a folder. It is kept with our data, where a project cannot forge it."""

from collections.abc import Iterable
from pathlib import Path

from agent_tui._config.home import Home, read_json, updating_json


class Grants:
    def __init__(self, home: Home, folder: Path) -> None:
        self._file = home.data / "grants.json"
        self._key = str(folder)

    def rules(self) -> list[str]:
        return list(read_json(self._file).get(self._key, {}).get("rules", []))

    def save(self, rules: Iterable[str]) -> None:
        with updating_json(self._file) as grants:
            entry = grants.setdefault(self._key, {})
            entry["rules"] = list(dict.fromkeys([*entry.get("rules", []), *rules]))

    def revoke(self, rule: str) -> None:
        with updating_json(self._file) as grants:
            entry = grants.setdefault(self._key, {})
            entry["rules"] = [kept for kept in entry.get("rules", []) if kept != rule]

    def trusts(self, settings: str) -> bool:
        """Trust is given to settings as they stood, so a later change has to be trusted again."""
        return bool(read_json(self._file).get(self._key, {}).get("trusted") == settings)

    def trust(self, settings: str | None) -> None:
        with updating_json(self._file) as grants:
            grants.setdefault(self._key, {})["trusted"] = settings
