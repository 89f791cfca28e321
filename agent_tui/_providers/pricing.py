"""What a model costs and how much it can hold. Nothing is guessed: an unlisted model has no price."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from agent_tui._config.settings import Price, Settings
from agent_tui._protocol.messages import Usage
from agent_tui._providers.endpoints import Endpoint
from agent_tui._providers.vision import ImageLimits, image_limits, sees_images

_SERVED_BY = {
    "xai/grok-4": "grok-4.3",
    "gemini/gemini-3.5-flash": "gemini-3.6-flash",
    "mistral/mistral-large-latest": "mistral-large-4",
}
"""Names that their vendors now answer with another model than the price list thinks."""


@dataclass(frozen=True)
class Facts:
    """What is known of a model; None stands for unknown. `tools` is whether the server takes native tools for it."""

    price: Callable[[Usage], float | None] = lambda _: None
    window: int | None = None
    tools: bool | None = None
    images: bool | None = None
    image_limits: ImageLimits = field(default_factory=ImageLimits)

    @property
    def has_price(self) -> bool:
        return self.price(Usage()) is not None


def facts_of(endpoint: Endpoint, settings: Settings) -> Facts:
    """A model's price and window, from the user's settings or else from the price list."""
    facts = replace(_listed(endpoint), image_limits=image_limits(endpoint.provider))
    if not endpoint.program:
        facts = replace(facts, images=sees_images(endpoint.model))
    return overruled(facts, str(endpoint), settings)


def overruled(listed: Facts, name: str, settings: Settings) -> Facts:
    """The listed price and window, each replaced by the user's own where the settings have one."""
    window = settings.context_window or listed.window
    own = settings.prices.get(name) or settings.prices.get(name.partition("/")[2])
    if not own:
        return replace(listed, window=window)
    tiers = own if isinstance(own, list) else [own]
    return replace(listed, price=lambda usage: _charge(tiers, usage), window=window)


def _charge(tiers: list[Price], usage: Usage) -> float:
    """The cost in dollars, at the tier that the prompt reaches. A cache class with no rate costs what input does."""
    ordered = sorted(tiers, key=lambda tier: tier.above)
    reached = [tier for tier in ordered if usage.prompt > tier.above]
    tier = reached[-1] if reached else ordered[0]
    write = tier.input if tier.cache_write is None else tier.cache_write
    return (
        usage.input * tier.input
        + usage.output * tier.output
        + usage.cache_read * (tier.input if tier.cache_read is None else tier.cache_read)
        + (usage.cache_write - usage.cache_write_1h) * write
        + usage.cache_write_1h * (write if tier.cache_write_1h is None else tier.cache_write_1h)
    ) / 1e6


def _listed(endpoint: Endpoint) -> Facts:
    catalog = endpoint.preset.catalog
    if catalog is None and not endpoint.url.startswith("https:"):
        return Facts()  # no listed provider is reached like this, and the list is slow to load
    import genai_prices

    try:
        if catalog:
            model = _SERVED_BY.get(str(endpoint), endpoint.model)
            found = genai_prices.calc_price(genai_prices.Usage(), model, provider_id=catalog)
        else:
            found = genai_prices.calc_price(genai_prices.Usage(), endpoint.model, provider_api_url=endpoint.url)
    except LookupError:
        return Facts()

    def price(usage: Usage) -> float | None:
        counts = genai_prices.Usage(
            input_tokens=usage.prompt,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
            cache_write_1h_tokens=min(usage.cache_write_1h, usage.cache_write),
            output_tokens=usage.output,
        )
        return float(found.model.calc_price(counts, found.provider).total_price)

    window = found.model.context_window
    return Facts(window=window) if found.model_price.input_mtok is None else Facts(price, window)
