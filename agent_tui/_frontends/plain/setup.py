"""Setting up a model in plain mode: a key, an address, a local model, or the demo."""

from agent_tui._frontends.plain.keyboard import Interrupted, Keyboard
from agent_tui._frontends.plain.narrator import Narrator
from agent_tui._frontends.plain.questions import Questions
from agent_tui._frontends.shared.controller import SessionController
from agent_tui._protocol.errors import AgentError
from agent_tui._session.setup import KEYED_PROVIDERS, connect, local_advice, local_consent, local_offer, set_up_local


async def set_up(controller: SessionController, narrator: Narrator, keyboard: Keyboard) -> None:
    """Ask for a model, and put it in the controller's config. Raises `Interrupted` if none is chosen."""
    ways = {provider: f"A key for {label}" for provider, label in KEYED_PROVIDERS.items()}
    ways |= {"compatible": "A server's address", "local": "A model on this machine", "demo": "The demo"}
    chosen = await Questions(narrator, keyboard).choose("Set up a model", list(ways.values()))
    if not isinstance(chosen, int):
        raise Interrupted
    way = list(ways)[chosen]
    try:
        if way == "demo":
            controller.demo = True
        elif way == "local":
            await _set_up_local(controller, narrator, keyboard)
        else:
            address = await keyboard.line("Address: ") if way == "compatible" else ""
            key = await keyboard.line("Key: ", secret=True)
            config, said = await connect(controller.config, way, key, address, "")
            controller.use_model(config)
            narrator.say(said)
    except AgentError as error:
        narrator.say(f"Error: {error}")


async def _set_up_local(controller: SessionController, narrator: Narrator, keyboard: Keyboard) -> None:
    offer = local_offer()
    if offer is None:
        narrator.say(local_advice())
        return
    provider, suggested = offer
    model = (await keyboard.line(f"Model (empty for {suggested}): ")).strip() or suggested
    context = await keyboard.line("Context size in tokens (empty for 32768): ")
    tenths_said = 0

    def progress(done: int, total: int) -> None:
        nonlocal tenths_said
        tenths = 10 * done // total
        if tenths > tenths_said:
            tenths_said = tenths
            narrator.say(f"{tenths * 10}% downloaded.")

    narrator.say(local_consent(provider, model))
    answer = await keyboard.line("Go on? y or n: ")
    if answer.strip().lower() in ("y", "yes"):
        config, said = await set_up_local(controller.config, provider, model, context, progress)
        controller.use_model(config)
        narrator.say(said)
