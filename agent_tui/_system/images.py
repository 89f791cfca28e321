"""Making an image fit what a provider takes. Every image that goes to a model passes through here."""

import base64
import io
import warnings
from typing import TYPE_CHECKING, Literal

from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.messages import Image

if TYPE_CHECKING:
    import PIL.Image

MAX_FILE_BYTES = 50_000_000
_MediaType = Literal["image/png", "image/jpeg", "image/gif", "image/webp"]
_TAKEN: dict[str | None, _MediaType] = {
    "PNG": "image/png",
    "JPEG": "image/jpeg",
    "GIF": "image/gif",
    "WEBP": "image/webp",
}
_READ = (*filter(None, _TAKEN), "BMP", "TIFF", "ICO")
_JPEG_QUALITY = 85
_ORIENTATION = 0x0112


def fitted_image(name: str, content: bytes, *, side: int, size: int) -> tuple[Image, str]:
    """Return an image of at most `side` pixels a side and `size` bytes, and words for its measures.

    One that fits already keeps its bytes. Raises `ToolError` if it cannot be read.
    """
    import PIL.Image
    import PIL.ImageOps

    try:
        with warnings.catch_warnings(action="ignore"):
            picture = PIL.Image.open(io.BytesIO(content), formats=_READ)
            measures = f"{picture.width}×{picture.height}"
            fits = max(picture.size) <= side and len(content) <= size and picture.format in _TAKEN
            # Providers refuse an animation, and take no notice of which way a camera was held.
            if fits and not getattr(picture, "is_animated", False) and picture.getexif().get(_ORIENTATION, 1) == 1:
                picture.load()
                return _image(name, _TAKEN[picture.format], content), measures
            is_photo = picture.format in ("JPEG", "MPO")
            picture.draft("RGB", (side, side))
            upright = PIL.ImageOps.exif_transpose(picture)
            scaled = upright.convert("RGBA" if upright.has_transparency_data else "RGB")
    except PIL.UnidentifiedImageError:
        raise ToolError(f"{name} is not a PNG, JPEG, GIF, WebP, BMP or TIFF image, or is damaged.") from None
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError) as error:
        raise ToolError(f"{name} cannot be read as an image: {error}.") from error
    while True:
        scaled.thumbnail((side, side))
        for kind in ("JPEG",) if is_photo else ("PNG", "JPEG"):
            saved = _saved(scaled, kind)
            if len(saved) <= size:
                return _image(name, _TAKEN[kind], saved), f"{measures}, sent as {scaled.width}×{scaled.height}"
        side = max(scaled.size) * 3 // 4


def _saved(picture: "PIL.Image.Image", kind: str) -> bytes:
    import PIL.Image

    if kind == "JPEG" and picture.mode == "RGBA":
        picture = PIL.Image.alpha_composite(PIL.Image.new("RGBA", picture.size, "white"), picture).convert("RGB")
    file = io.BytesIO()
    picture.save(file, kind, quality=_JPEG_QUALITY)
    return file.getvalue()


def _image(name: str, media_type: _MediaType, content: bytes) -> Image:
    return Image(name, media_type, base64.b64encode(content).decode())
