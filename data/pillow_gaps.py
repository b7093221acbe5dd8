"""Files of which Pillow gives a wrong picture and no error, told by their headers."""

import struct

from PIL import Image, ImageFile
from PIL.TiffImagePlugin import (
    BITSPERSAMPLE,
    PHOTOMETRIC_INTERPRETATION,
    PLANAR_CONFIGURATION,
    SAMPLEFORMAT,
    TiffImageFile,
)

WHITE_IS_ZERO, SEPARATE_PLANES, SIGNED = 0, 2, 2
JPEG2000_START = b"\xff\x4f\xff\x51"


def is_deep_grey(image: Image.Image) -> bool:
    return image.mode == "F" or image.mode.startswith("I")


def is_negative(image: Image.Image) -> bool:
    """Where 0 is white, as in many X-rays, Pillow inverts only images of 8 bits or fewer."""
    return is_deep_grey(image) and _tag(image, PHOTOMETRIC_INTERPRETATION) == WHITE_IS_ZERO


def has_twelve_bits(image: Image.Image) -> bool:
    """Pillow calls these 16-bit, and leaves their values as they are."""
    return _tag(image, BITSPERSAMPLE) == (12,)


def refuse_if_misread(image: ImageFile.ImageFile, content: bytes) -> None:
    if isinstance(image, TiffImageFile):
        _check_tiff(image)
    elif image.format == "JPEG2000" and not is_deep_grey(image):
        _check_jpeg2000(content)


def _tag(image: Image.Image, number: int) -> object:
    return image.tag_v2.get(number) if isinstance(image, TiffImageFile) else None


def _check_tiff(image: TiffImageFile) -> None:
    planes = _tag(image, PLANAR_CONFIGURATION) == SEPARATE_PLANES and len(image.getbands()) > 1
    if planes and max(image.tag_v2[BITSPERSAMPLE]) > 8 and image.tile[0].codec_name == "raw":
        # Without libtiff, each plane is taken for 8 bits and gives noise.
        raise ValueError("its 16-bit colours lie in planes; save it interleaved, or with LZW")
    if image.mode == "L" and SIGNED in image.tag_v2.get(SAMPLEFORMAT, ()):
        # Negative values would be the brightest.
        raise ValueError("its bytes are signed; save them unsigned")


def _check_jpeg2000(content: bytes) -> None:
    # The first segment ends with a count of channels, and three bytes for each.
    at = content.index(JPEG2000_START) + 40
    (channels,) = struct.unpack_from(">H", content, at)
    depths = {(byte & 0x7F) + 1 for byte in content[at + 2 : at + 2 + 3 * channels : 3]}
    if others := depths - {8}:
        # With more bits white wraps round to black, and opaque to clear. With fewer it is grey.
        raise ValueError(f"it is {max(others)}-bit JPEG 2000; save it as PNG or TIFF")
