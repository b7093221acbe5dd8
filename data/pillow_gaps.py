"""Files of which Pillow gives a wrong picture and no error, told by their headers."""

import re
import struct

from PIL import Image, ImageFile
from PIL.TiffImagePlugin import (
    BITSPERSAMPLE,
    COLORMAP,
    IMAGEDESCRIPTION,
    PHOTOMETRIC_INTERPRETATION,
    PLANAR_CONFIGURATION,
    SAMPLEFORMAT,
    SAMPLESPERPIXEL,
    TiffImageFile,
)

WHITE_IS_ZERO, SEPARATE_PLANES, SIGNED = 0, 2, 2
SUBFILE_TYPE, THUMBNAIL = 254, 1
CHANNEL_COUNT = re.compile(r'(?:\nchannels=|\sSizeC=")(\d+)')  # ImageJ's, and OME's.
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
    tags, bands = image.tag_v2, len(image.getbands())
    if tags.get(PLANAR_CONFIGURATION) == SEPARATE_PLANES and bands > 1:
        if image.mode == "LAB":
            raise ValueError("its Lab colours lie in planes; save it as RGB")
        if max(tags[BITSPERSAMPLE]) > 8 and image.tile[0].codec_name == "raw":
            # Without libtiff, each plane is taken for 8 bits and gives noise.
            raise ValueError("its 16-bit colours lie in planes; save it interleaved, or with LZW")
    if image.mode == "L" and SIGNED in tags.get(SAMPLEFORMAT, ()):
        # Negative values would be the brightest.
        raise ValueError("its bytes are signed; save them unsigned")
    if image.mode in ("P", "PA") and 0 < max(tags[COLORMAP]) < 256:
        raise ValueError("its palette has 8 bits, not TIFF's 16; save it as RGB")
    if image.is_animated and tags.get(SUBFILE_TYPE, 0) & THUMBNAIL:
        raise ValueError("its first page is a thumbnail; save the full picture alone")
    if bands == 1 and (count := _channels(image)) > 1:
        raise ValueError(f"it has {count} separate channels; save it as RGB, or one of them alone")


def _channels(image: TiffImageFile) -> int:
    """Microscopes give each channel a page, or else a file that describes the others too."""
    stated = CHANNEL_COUNT.search(str(image.tag_v2.get(IMAGEDESCRIPTION)))
    pages = int(stated[1]) if stated and image.is_animated else 1
    return max(pages, int(image.tag_v2.get(SAMPLESPERPIXEL, 1)))


def _check_jpeg2000(content: bytes) -> None:
    # The first segment ends with a count of channels, and three bytes for each.
    at = content.index(JPEG2000_START) + 40
    (channels,) = struct.unpack_from(">H", content, at)
    depths = {(byte & 0x7F) + 1 for byte in content[at + 2 : at + 2 + 3 * channels : 3]}
    if others := depths - {8}:
        # With more bits white wraps round to black, and opaque to clear. With fewer it is grey.
        raise ValueError(f"it is {max(others)}-bit JPEG 2000; save it as PNG or TIFF")
