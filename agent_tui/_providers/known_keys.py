"""The providers' keys on this machine, which are kept from commands and masked in their output."""

import os

from agent_tui._config.keys import filed_keys
from agent_tui._config.settings import Config
from agent_tui._providers.endpoints import KEY_VARIABLES


def key_variables(config: Config) -> list[str]:
    """The names of the environment variables that may hold a key."""
    return [*KEY_VARIABLES, *filter(None, [config.settings.api_key_env])]


def known_keys(config: Config) -> list[str]:
    """The keys in those variables and in the key file."""
    in_variables = map(os.environ.get, key_variables(config))
    return [key for key in (*in_variables, *filed_keys(config.home)) if key]
