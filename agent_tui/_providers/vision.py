"""Whether a model sees images, and how large its provider lets one be."""

import re
from dataclasses import dataclass

from agent_tui._protocol.messages import Message, UserMessage

_TEXT_ONLY = re.compile(
    r"gpt-oss|gpt-3\.5|\bo[13]-mini|codestral|deepseek-(chat|reasoner|r1|v3|v4-pro)|llama-?3\.[13]\b|qwen3-coder"
)
_SEES = re.compile(r"claude-|gemini-|gpt-(4o|4\.1|[5-9])|grok-[4-9]|mistral-large-4|pixtral")


@dataclass(frozen=True)
class ImageLimits:
    """The largest image to send: its longer side in pixels, and its size before base64.

    The defaults are Anthropic's, for a request with many images. They hold for any server that may stand before Claude.
    """

    side: int = 2000
    size: int = 3_750_000


def sees_images(model: str) -> bool | None:
    """What the name of a hosted model tells. None if it tells nothing."""
    name = model.lower()
    if _TEXT_ONLY.search(name):
        return False
    return True if _SEES.search(name) else None


def without_images(message: Message) -> Message:
    """A message with a note in place of its images."""
    if isinstance(message, UserMessage) and message.images:
        return UserMessage(f"{message.text}\n[An image was attached, which you cannot see.]")
    return message


def image_limits(provider: str) -> ImageLimits:
    if provider == "groq":  # it takes 4 MB of base64
        return ImageLimits(size=3_000_000)
    return ImageLimits()
