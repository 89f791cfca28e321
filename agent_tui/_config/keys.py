"""What the set-up screen stores: the chosen model, and a key for each address."""

from contextlib import suppress

from agent_tui._config.home import Home, read_json, updating_json

_SERVICE = "agent-tui"


def save_key(home: Home, address: str, key: str) -> str:
    """Store a key in the keyring, else in an owner-only file, and say which."""
    import keyring

    in_keyring = False
    with suppress(Exception):  # a missing or locked backend fails in its own way
        keyring.set_password(_SERVICE, address, key)
        in_keyring = keyring.get_password(_SERVICE, address) == key
    with updating_json(home.data / "keys.json") as keys:
        keys[address] = None if in_keyring else key  # None tells `load_key` to ask the keyring
    return "the system keyring" if in_keyring else f"{home.data / 'keys.json'}, which only you can read"


def load_key(home: Home, address: str) -> str | None:
    """Return the key that was stored for an address.

    The keyring is slow to load and may prompt, so it is only asked for an address that is known to be in it.
    """
    keys = read_json(home.data / "keys.json")
    if address not in keys:
        return None
    if keys[address]:
        return str(keys[address])
    import keyring

    with suppress(Exception):
        return keyring.get_password(_SERVICE, address)
    return None


def filed_keys(home: Home) -> list[str]:
    """Return the keys that are stored in the file, and not those in the keyring."""
    return [key for key in read_json(home.data / "keys.json").values() if key]


def save_choice(home: Home, model: str, base_url: str | None) -> None:
    with updating_json(home.data / "choice.json") as choice:
        choice.update(model=model, base_url=base_url)


def load_choice(home: Home) -> tuple[str | None, str | None]:
    """Return the chosen model and its address."""
    choice = read_json(home.data / "choice.json")
    return choice.get("model"), choice.get("base_url")
