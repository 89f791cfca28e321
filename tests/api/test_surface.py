"""What is listed here is released, and has to go on working. Names may be added."""

import pkgutil
from importlib import import_module

import agent_tui

PUBLIC = {
    "api": "AgentError Attempt Call Event Extension Memory MemoryStore Message Reply Request Result Reverted Session "
    "Tool Totals Turn UsageError open_session tick tool",
    "harness": "Activation HostError serve",
    "testing": "ModelServer Reply replay",
}


def test_the_public_surface_is_just_this():
    modules = [each.name for each in pkgutil.iter_modules(agent_tui.__path__) if not each.name.startswith("_")]
    found = {name: " ".join(sorted(import_module(f"agent_tui.{name}").__all__)) for name in modules}
    assert found == PUBLIC
