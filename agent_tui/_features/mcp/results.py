"""A tool's result, as text for the evidence and images for the model."""

import base64
import binascii
import json
from typing import Any, Literal

from agent_tui._protocol.messages import Image
from agent_tui._protocol.text import byte_size, sanitise

_IMAGE_CHARACTERS, _IMAGES = 5_000_000, 8
_KINDS: dict[bytes, Literal["image/png", "image/jpeg", "image/gif", "image/webp"]] = {
    b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif", b"RIFF": "image/webp",
}  # fmt: skip


def read_result(result: dict[str, Any], sees: bool) -> tuple[str, list[Image]]:
    """`sees` says whether the model takes images."""
    texts, images, blocks = [], list[Image](), result.get("content", [])
    for block in blocks:
        inner = block.get("resource", block)
        data = inner.get("data") or inner.get("blob") or ""
        what = ", ".join(filter(None, [inner.get("name"), inner.get("uri"), inner.get("mimeType")]))
        if "text" in inner:
            texts.append(f"[{what}]\n" * (inner is not block) + inner["text"])
        elif block["type"] == "resource_link":
            texts.append(f"[Link: {what}] {inner.get('description', '')}".strip())
        elif block["type"] == "image" and sees and len(images) < _IMAGES and (image := _image(data)):
            images.append(image)
            texts.append(f"[An image ({image.media_type}, {byte_size(len(data) * 3 // 4)}) follows.]")
        else:
            texts.append(f"[Not shown: {what}, {byte_size(len(data) * 3 // 4)}.]")
    if "structuredContent" in result and not any(block["type"] == "text" for block in blocks) and not images:
        texts.append(json.dumps(result["structuredContent"], ensure_ascii=False, indent=1))
    return sanitise("\n".join(texts)), images


def _image(data: str) -> Image | None:
    """By its first bytes, since providers refuse an image that is not of the type that it claims."""
    try:
        content = base64.b64decode(data) if len(data) <= _IMAGE_CHARACTERS else b""
    except (binascii.Error, ValueError):
        return None
    kind = next((kind for start, kind in _KINDS.items() if content.startswith(start)), None)
    return Image("image", kind, base64.b64encode(content).decode()) if kind else None
