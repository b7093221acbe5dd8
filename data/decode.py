"""The one image decoder: upright, transparency over white, 16 bits scaled."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from scumble.data.faint import FAINT_LEVELS
from scumble.data.locations import describe, read
from scumble.data.pillow_gaps import has_twelve_bits, is_deep_grey, is_negative, refuse_if_misread
from scumble.manifests.errors import ScumbleError
from scumble.manifests.hashes import digest

MAX_PIXELS = 1_000_000_000
# Pillow goes by content, not suffix, and some of its other formats run outside programs.
FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "TIFF", "WEBP", "AVIF", "JPEG2000")
# Pillow gives 16-bit colour as 8-bit, so only the layout that it reads from shows the depth.
SIXTEEN_BIT_LAYOUT = re.compile(r";16[BLN]|'RGB', 65535\)")  # PNG or TIFF, and PPM.


class UnreadableImage(ScumbleError):
    def __init__(self, location: str, reason: str, lasting: bool = True) -> None:
        super().__init__(location, reason, lasting)  # These rebuild it in another process.
        self.location, self.reason = location, reason
        self.lasting = lasting
        """Whether the bytes are at fault, and not a permission, a mount or a lack of memory."""

    def __str__(self) -> str:
        return f"Cannot read {describe(self.location)}: {self.reason}. Replace or remove it."


def decode(location: str, size: int, expected_hash: bytes | None = None) -> NDArray[np.uint8]:
    """The whole image resized, as RGB (size, size, 3)."""
    return decode_and_check(location, size, expected_hash)[0]


def decode_and_check(
    location: str, size: int, expected_hash: bytes | None = None
) -> tuple[NDArray[np.uint8], bool]:
    """What `decode` gives, and whether the image is faint."""
    with _blaming(location):
        content = read(location)
        opened = _open(content)
        if expected_hash is not None and _hash(opened, content).encode() != expected_hash:
            raise ScumbleError(
                f"{describe(location)} changed while this command ran. Run the command again."
            )
        # JPEG's own downscaling aliases a little, so the last factor of two is left to the filter.
        image, faint = _load(opened, at_least=2 * size)
        image = image.resize((size, size), Image.Resampling.BILINEAR)
        return np.array(image.convert("RGB")), faint


def hash_and_check(location: str) -> tuple[str, bool]:
    """The content hash of an image that `decode` can read, and whether it is faint."""
    with _blaming(location):
        content = read(location)
        opened = _open(content)
        return _hash(opened, content), _load(opened, at_least=1)[1]


@contextmanager
def _blaming(location: str) -> Iterator[None]:
    try:
        yield
    except ScumbleError:
        raise
    except UnidentifiedImageError as error:
        raise UnreadableImage(location, "not an image in a supported format") from error
    except Image.DecompressionBombError as error:
        raise UnreadableImage(location, f"over the limit of {MAX_PIXELS:,} pixels") from error
    except MemoryError as error:
        raise UnreadableImage(location, "too large for the free memory", False) from error
    except Exception as error:  # Damaged files make Pillow raise a dozen unrelated types.
        if isinstance(error, OSError) and error.strerror:
            raise UnreadableImage(location, error.strerror.lower(), False) from error
        raise UnreadableImage(location, str(error) or "the file is damaged") from error


@cache
def _formats() -> list[str]:
    """Prepare Pillow, once, and say which of our formats this build of it has."""
    Image.init()
    if Image.MAX_IMAGE_PIXELS is not None:  # Pillow has no limit per call.
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
    warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg)ImagePlugin")
    return [name for name in FORMATS if name in Image.OPEN]


def _open(content: bytes) -> ImageFile.ImageFile:
    if not content:
        raise ValueError("the file is empty")
    image = Image.open(io.BytesIO(content), formats=_formats())
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    refuse_if_misread(image, content)
    if image.format == "PNG" and "transparency" in image.info and image.tile[0].args == "RGB;16B":
        # Pillow cuts the samples to 8 bits, but not the colour that stands for transparent.
        image.info["transparency"] = tuple(value >> 8 for value in image.info["transparency"])
    return image


def _hash(image: Image.Image, content: bytes) -> str:
    """A corrected picture has its own, so that no copy of the uncorrected one stands in for it."""
    corrected = is_negative(image) or has_twelve_bits(image)
    return digest(content + b"corrected" if corrected else content)


def _load(opened: ImageFile.ImageFile, at_least: int) -> tuple[Image.Image, bool]:
    """The image, and whether it is faint.

    It is upright, opaque, in mode L or RGB, and if a JPEG, shrunk to no less than `at_least`.
    """
    deep = any(SIXTEEN_BIT_LAYOUT.search(str(tile.args)) for tile in opened.tile[:1])
    image: Image.Image = opened
    image.draft(None, (at_least, at_least))
    image.load()
    try:
        ImageOps.exif_transpose(image, in_place=True)
    except MemoryError:
        raise
    except Exception:  # Damaged metadata is no reason to lose a good picture.
        pass
    if is_deep_grey(image):
        image, deep = _to_eight_bits(image), True
    if image.has_transparency_data:
        layer = image if image.mode == "RGBA" else image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    elif image.mode not in ("L", "RGB"):
        image = image.convert("L" if image.mode == "1" else "RGB")
    return image, deep and _has_few_levels(image)


def _has_few_levels(image: Image.Image) -> bool:
    """They are counted, since one hot pixel would widen their range."""
    used = np.reshape(image.histogram(), (-1, 256)) > 0
    black_and_white = np.flatnonzero(used.any(axis=0)).tolist() == [0, 255]
    return bool(used.sum(axis=1).max() <= FAINT_LEVELS) and not black_and_white


def _to_eight_bits(image: Image.Image) -> Image.Image:
    values = np.asarray(image)
    low, high, top = values.min(), values.max(), 1 if image.mode == "F" else 65535
    if not 0 <= low <= high <= top:
        raise ValueError(f"its values run from {low:g} to {high:g}, outside 0 to {top}")
    spare_bits = 4 if has_twelve_bits(image) else 8
    grey = (np.rint(values * 255) if image.mode == "F" else values >> spare_bits).astype(np.uint8)
    if is_negative(image):
        grey = 255 - grey
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)
