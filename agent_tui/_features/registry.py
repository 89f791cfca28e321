"""The list of features, and opening a session that has them all."""

from collections.abc import Sequence

from agent_tui._config.settings import Config
from agent_tui._features.checks import feature as checks
from agent_tui._features.claude import feature as claude
from agent_tui._features.delegate import feature as delegate
from agent_tui._features.harness import feature as harness
from agent_tui._features.hooks import feature as hooks
from agent_tui._features.loops import feature as loops
from agent_tui._features.mcp import feature as mcp
from agent_tui._features.memory import feature as memory
from agent_tui._features.plans import feature as plans
from agent_tui._features.plugins import feature as plugins
from agent_tui._features.plugins.plugins import own_provider
from agent_tui._features.recurse import feature as recurse
from agent_tui._features.scan import feature as scan
from agent_tui._features.schedule import feature as schedule
from agent_tui._features.skills import feature as skills
from agent_tui._features.undo_handlers import undo_handlers
from agent_tui._features.web import feature as web
from agent_tui._session import opening
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.models import Model, configured_model
from agent_tui._session.opening import Extender, Features
from agent_tui._session.session import Session

# Skills come after those that take names of commands. Claude Code's set-up is looked over once all is found.
_FEATURES = (
    checks,
    plans,
    delegate,
    scan,
    recurse,
    loops,
    memory,
    schedule,
    web,
    mcp,
    hooks,
    harness,
    plugins,
    skills,
    claude,
)


async def choose_model(config: Config) -> Model:
    """Open the model that the settings name, which may be a plug-in's."""
    if own := own_provider(config):
        return Model(config.settings.model or "", *own)
    return await configured_model(config)


async def open_session(
    config: Config, model: Model | None = None, *, attended: bool, extensions: Sequence[Extender] = ()
) -> Session:
    """Open a session with every feature. Without `model`, it talks to the one that the settings name.

    `attended` says whether there is somebody to answer cards. `extensions` are called after the features.
    """
    features = Features(_attach, undo_handlers(config.home), choose_model, open_session)
    model = model or await choose_model(config)
    return await opening.open_session(config, model, features, attended=attended, extensions=extensions)


async def _attach(context: FeatureContext) -> None:
    for feature in _FEATURES:
        await feature.attach(context)
