"""A session's extensions: those of the program that opened it, and the plug-ins that the settings name."""

from functools import cache

from agent_tui._config.settings import Config
from agent_tui._protocol.errors import UsageError, describe
from agent_tui._protocol.extension import Extension
from agent_tui._protocol.interfaces import Provider
from agent_tui._providers.pricing import Facts, overruled

_GROUP = "agent_tui.plugins"


def extensions_of(config: Config) -> list[Extension]:
    """The plug-ins that the settings name, and then the program's own extensions."""
    return [*map(_plugin, dict.fromkeys(config.settings.plugins)), *config.extensions]


def own_provider(config: Config) -> tuple[Provider, Facts] | None:
    """The provider and facts of the configured model, if an extension provides it."""
    name = config.settings.model or ""
    functions = {prefix: function for each in extensions_of(config) for prefix, function in each.providers.items()}
    function = functions.get(name.partition("/")[0])
    if function is None:
        return None
    from agent_tui._features.plugins.requests import OwnProvider

    return OwnProvider(name, function), overruled(Facts(), name, config.settings)


@cache
def _plugin(name: str) -> Extension:
    """Load an installed plug-in by the name of its entry point."""
    from importlib.metadata import entry_points

    installed = entry_points(group=_GROUP)
    if name not in installed.names:
        known = f"These are: {', '.join(sorted(installed.names))}." if installed else "None is."
        raise UsageError(f"The plug-in {name!r} is not installed beside agent-tui. {known}")
    try:
        extension = installed[name].load()
    except Exception as error:
        raise UsageError(f"The plug-in {name!r} could not be loaded. {describe(error)}") from error
    if not isinstance(extension, Extension):
        raise UsageError(f"The plug-in {name!r} names {installed[name].value}, which is no agent_tui.api.Extension.")
    return extension
