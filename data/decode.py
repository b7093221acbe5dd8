"""The one image decoder: upright, transparency over white, 16 bits scaled."""

import io

import numpy as np
from numpy.typing import NDArray

from scumble.manifests.errors import ScumbleError
from scumble.manifests.hashes import digest


class UnreadableImage(ScumbleError):
    def __init__(self, location: str, reason: str) -> None:
        super().__init__(location, reason)
        self.location, self.reason = location, reason

    def __str__(self) -> str:
        return f"Cannot read {self.location}: {self.reason}. Replace the image or remove it."


def image_size(location: str) -> tuple[int, int]:
    from PIL import Image, ImageOps

    return ImageOps.exif_transpose(Image.open(location)).size


def decode(
    location: str, size: int | tuple[int, int], expected_hash: bytes | None = None
) -> NDArray[np.uint8]:
    from PIL import Image, ImageOps

    try:
        with open(location, "rb") as file:
            content = file.read()
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGB")
    except Exception as error:
        raise UnreadableImage(location, str(error)) from error
    if expected_hash is not None and digest(content).encode() != expected_hash:
        raise ScumbleError(f"{location} changed while this command ran. Run it again.")
    shape = (size, size) if isinstance(size, int) else size
    return np.array(image.resize(shape, Image.Resampling.BILINEAR))
