"""What the user has said of each server. It is kept with our data, where a project cannot forge it."""

from typing import Any, Literal

import msgspec

from agent_tui._config.home import Home, read_json, updating_json
from agent_tui._features.mcp.definition import Definition
from agent_tui._protocol.errors import StoreError

Level = Literal["off", "allowed", "trusted"]
_FORMAT = 1


class _Choice(msgspec.Struct):
    """The level that the user chose, and the digest of the entry as it then stood."""

    level: Level
    digest: str


class Consent:
    """The file of the user's choices, by the place where each server is defined and by its name."""

    def __init__(self, home: Home) -> None:
        self._file = home.data / "mcp.json"

    def of(self, definition: Definition) -> Level | None:
        """The level of a server, or None where the user has yet to be asked."""
        level = self._chosen(definition)
        if not definition.given:
            return level or ("off" if definition.says("disabled") else None)
        if definition.says("disabled"):
            return "off"
        return "trusted" if level == "trusted" or definition.says("trust") else "allowed"

    def record(self, definition: Definition, level: Level) -> None:
        with updating_json(self._file) as stored:
            places = self._places(stored)
            places.setdefault(definition.place, {})[definition.name] = _Choice(level, definition.digest)
            stored.update(format=_FORMAT, places=msgspec.to_builtins(places))

    def _chosen(self, definition: Definition) -> Level | None:
        """The stored choice, if it still holds: a yes is to the entry as it stood, and a no is to its name."""
        choices = self._places(read_json(self._file)).get(definition.place, {})
        choice = choices.get(definition.name)
        if choice and (choice.level == "off" or choice.digest == definition.digest):
            return choice.level
        return None

    def _places(self, stored: dict[str, Any]) -> dict[str, dict[str, _Choice]]:
        if stored.get("format", _FORMAT) != _FORMAT:
            raise StoreError(f"{self._file} was written by a newer agent-tui. Upgrade, or move that file away.")
        try:
            return msgspec.convert(stored.get("places", {}), dict[str, dict[str, _Choice]])
        except msgspec.ValidationError as error:
            raise StoreError(f"{self._file} is damaged ({error}). Fix the file or remove it.") from error
