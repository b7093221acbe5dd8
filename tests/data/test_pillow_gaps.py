"""Files that Pillow misreads without an error are corrected or refused."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from scumble.data.decode import UnreadableImage, decode, hash_and_check
from scumble.manifests.hashes import digest
from tests.data.builders import encoded, write
from tests.data.test_decode import row_of

WHITE_IS_ZERO, BLACK_IS_ZERO = 0, 1
SAMPLES = {
    8: lambda levels: bytes(levels),
    12: lambda levels: bytes.fromhex("".join(f"{level * 4095 // 255:03x}" for level in levels)),
    16: lambda levels: (257 * np.array(levels)).astype("<u2").tobytes(),
    32: lambda levels: (np.array(levels) / 255).astype("<f4").tobytes(),
}


def raw_tiff(tags, samples):
    """One row, as Pillow cannot write it. Strips are counted from the directory's end."""
    directory = ImageFileDirectory_v2()
    directory.update({257: 1, 278: 1, 273: 0, 279: len(samples)} | tags)
    return b"II*\0\x08\0\0\0" + directory.tobytes(8) + samples


def grey_tiff(levels, bits, zero):
    stored = [255 - level if zero == WHITE_IS_ZERO else level for level in levels]
    tags = {256: len(levels), 258: bits, 262: zero, 339: 3 if bits == 32 else 1}
    return raw_tiff(tags, SAMPLES[bits](stored))


def planar_tiff(bits):
    """One pixel of half red, a channel to a strip."""
    width = bits // 8
    samples = b"".join(value.to_bytes(width, "little") for value in (2 ** (bits - 1), 0, 0))
    strips = {273: (0, width, 2 * width), 279: (width,) * 3}
    return raw_tiff({256: 1, 258: (bits,) * 3, 262: 2, 277: 3, 284: 2} | strips, samples)


@pytest.mark.parametrize(
    ("bits", "zero", "corrected"),
    [
        (8, BLACK_IS_ZERO, False),
        (8, WHITE_IS_ZERO, False),
        (12, BLACK_IS_ZERO, True),
        (16, BLACK_IS_ZERO, False),
        (16, WHITE_IS_ZERO, True),
        (32, BLACK_IS_ZERO, False),
        (32, WHITE_IS_ZERO, True),
    ],
)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(levels=st.lists(st.integers(0, 255), min_size=4, max_size=4))
def test_a_grey_tiff_gives_its_picture_however_it_is_stored(
    tmp_path, bits, zero, corrected, levels
):
    content = grey_tiff(levels, bits, zero)
    file = str(write(tmp_path / "a", content))
    found, _ = hash_and_check(file)
    assert decode(file, 4, found.encode())[0, :, 0].tolist() == levels
    # A cache may hold Pillow's own reading under the hash of the bytes alone.
    assert (found != digest(content)) == corrected


def test_colour_planes_are_read_rightly_or_refused(tmp_path):
    assert row_of(tmp_path, planar_tiff(8), 1) == [[128, 0, 0]]
    with pytest.raises(UnreadableImage, match="save it interleaved"):
        row_of(tmp_path, planar_tiff(16), 1)


def pages(count, tags, mode="L"):
    first, *others = [Image.new(mode, (1, 1), "white")] * count
    return encoded(first, "TIFF", save_all=True, append_images=others, tiffinfo=tags)


def palette_tiff(white):
    return raw_tiff({256: 1, 258: 8, 262: 3, 320: (white,) * 768}, b"\0")


IMAGEJ, OME = {270: "ImageJ=1.54\nimages=3\nchannels=3\n"}, {270: '<Pixels SizeC="3" SizeT="1">'}
PACKED_PLANES = {256: 1, 258: (8,) * 3, 259: 32773, 277: 3, 284: 2, 273: (0, 2, 4), 279: (2,) * 3}
MISREAD = {
    "signed": raw_tiff({256: 1, 258: 8, 262: BLACK_IS_ZERO, 339: 2}, b"\xff"),
    "Lab colours": raw_tiff(PACKED_PLANES | {262: 8}, b"\0a\0b\0c"),
    "palette has 8 bits": palette_tiff(255),
    "thumbnail": pages(2, {254: 1}),
    "3 separate channels": pages(3, IMAGEJ),
    "separate channels": pages(3, OME),
    "channels": raw_tiff(PACKED_PLANES | {262: BLACK_IS_ZERO, 338: (0, 0)}, b"\0a\0b\0c"),
}


@pytest.mark.parametrize("cause", MISREAD)
def test_a_misread_tiff_is_refused_with_its_cause(tmp_path, cause):
    with pytest.raises(UnreadableImage) as caught:
        row_of(tmp_path, MISREAD[cause], 1)
    assert cause in caught.value.reason


def test_tiffs_that_only_resemble_those_are_read(tmp_path):
    one_channel_a_file, overview_alone, stack = pages(1, OME), pages(1, {254: 1}), pages(3, {})
    colour = pages(2, OME, "RGB")
    for content in (one_channel_a_file, overview_alone, stack, colour, palette_tiff(65535)):
        assert row_of(tmp_path, content, 1) == [[255] * 3]


@pytest.mark.parametrize("boxed", [False, True])
@pytest.mark.parametrize(
    ("mode", "bits"), [("L", 1), ("LA", 16), ("RGB", 4), ("RGB", 12), ("RGBA", 16)]
)
def test_jpeg2000_is_refused_at_the_depths_that_pillow_misreads(tmp_path, mode, bits, boxed):
    white = Image.new("RGB", (2, 2), "white").convert(mode)
    content = bytearray(encoded(white, "JPEG2000", no_jp2=not boxed))
    assert row_of(tmp_path, bytes(content), 1) == [[255] * 3]
    content[content.index(b"\x07\x01\x01\xff\x52")] = bits - 1  # The last channel's depth.
    with pytest.raises(UnreadableImage, match=f"{bits}-bit JPEG 2000; save it as PNG"):
        row_of(tmp_path, bytes(content), 1)


def test_deep_grey_jpeg2000_keeps_its_white(tmp_path):
    ramp = Image.fromarray(np.array([[0, 32768, 65535]], "<u2"))
    assert row_of(tmp_path, encoded(ramp, "JPEG2000"), 3) == [[0] * 3, [128] * 3, [255] * 3]
