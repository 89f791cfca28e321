"""A tool's result, as text for the evidence and images for the model."""

import base64
import json
from typing import Any, Literal

from agent_tui._protocol.messages import Image
from agent_tui._protocol.text import byte_size, sanitise

_MAX_IMAGE_CHARACTERS = 20_000_000
_MAX_IMAGES = 8
_SIGNATURES: dict[bytes, Literal["image/png", "image/jpeg", "image/gif", "image/webp"]] = {
    b"\x89PNG": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF8": "image/gif",
    b"RIFF": "image/webp",
}


def read_result(result: dict[str, Any], takes_images: bool) -> tuple[str, list[Image]]:
    """Split a result into text and images. The text mentions each block that the model is not shown."""
    texts: list[str] = []
    images: list[Image] = []
    blocks = result.get("content", [])
    for block in blocks:
        text, image = _read_block(block, wants_image=takes_images and len(images) < _MAX_IMAGES)
        texts.append(text)
        if image:
            images.append(image)
    if "structuredContent" in result and not any(block["type"] == "text" for block in blocks) and not images:
        texts.append(json.dumps(result["structuredContent"], ensure_ascii=False, indent=1))
    return sanitise("\n".join(texts)), images


def _read_block(block: dict[str, Any], wants_image: bool) -> tuple[str, Image | None]:
    inner = block.get("resource", block)
    what = ", ".join(filter(None, [inner.get("name"), inner.get("uri"), inner.get("mimeType")]))
    if "text" in inner:
        heading = "" if inner is block else f"[{what}]\n"
        return heading + inner["text"], None
    if block["type"] == "resource_link":
        return f"[Link: {what}] {inner.get('description', '')}".strip(), None
    data = inner.get("data") or inner.get("blob") or ""
    size = byte_size(len(data) * 3 // 4)  # base64 has four characters for three bytes
    image = _image(data) if block["type"] == "image" and wants_image else None
    if image:
        return f"[An image ({image.media_type}, {size}) follows.]", image
    return f"[Not shown: {what}, {size}.]", None


def _image(data: str) -> Image | None:
    """Decode an image. Its first bytes give its type, since providers refuse one that is not what it claims."""
    if len(data) > _MAX_IMAGE_CHARACTERS:
        return None
    try:
        content = base64.b64decode(data)
    except ValueError:
        return None
    for signature, media_type in _SIGNATURES.items():
        if content.startswith(signature):
            return Image("image", media_type, base64.b64encode(content).decode())
    return None
