import pickle
import struct
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from scumble.data.decode import MAX_PIXELS, UnreadableImage, decode, hash_and_check
from scumble.manifests.errors import ScumbleError
from scumble.manifests.hashes import digest
from tests.data.builders import encoded, picture, pixels, write

WHITE = [255, 255, 255]
# How a camera stores an upright picture under each orientation.
STORED = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a),
    7: lambda a: a[::-1, ::-1].swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


def raw_png(
    width: int, height: int, depth: int, colour: int, row: bytes, key: bytes = b""
) -> bytes:
    """For the PNGs that Pillow cannot write."""
    chunks = [
        (b"IHDR", struct.pack(">IIBB3x", width, height, depth, colour)),
        *[(b"tRNS", key)] * bool(key),
        (b"IDAT", zlib.compress(b"\0" + row)),
        (b"IEND", b""),
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4)
        for kind, body in chunks
    )


def row_of(tmp_path: Path, content: bytes, width: int) -> list[list[int]]:
    return decode(str(write(tmp_path / "image", content)), width)[0].tolist()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", STORED)
def test_every_orientation_gives_the_upright_picture(tmp_path, orientation, format):
    upright = pixels("blocks")[:2, :3].repeat(16, 0).repeat(16, 1)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = Image.fromarray(STORED[orientation](upright))
    options = {"JPEG": {"quality": 100, "subsampling": 0}, "WEBP": {"lossless": True}}
    file = write(tmp_path / "a", encoded(stored, format, exif=exif, **options.get(format, {})))
    square = np.array(Image.fromarray(upright).resize((48, 48), Image.Resampling.BILINEAR))
    assert np.abs(decode(str(file), 48).astype(int) - square).max() <= 2 * (format == "JPEG")


def test_damaged_exif_does_not_lose_the_picture(tmp_path):
    content = encoded(Image.new("RGB", (8, 8), "white"), "JPEG", exif=b"Exif\0\0nonsense")
    assert row_of(tmp_path, content, 1) == [WHITE]


def test_an_orientation_is_followed_though_its_exif_cannot_be_written_back(tmp_path):
    # Orientation 3, and a resolution that is text where a number belongs.
    tags = struct.pack("<HHIIHHI4s", 274, 3, 1, 3, 282, 2, 4, b"abc\0")
    exif = b"II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    content = encoded(Image.fromarray(np.array([[0, 255]], np.uint8)), exif=exif)
    assert row_of(tmp_path, content, 2) == [WHITE, [0, 0, 0]]


@pytest.mark.parametrize(
    ("mode", "colour", "format", "expected"),
    [
        ("L", 77, "PNG", [77, 77, 77]),
        ("1", 1, "PNG", WHITE),
        ("P", (200, 10, 30), "PNG", [200, 10, 30]),
        ("CMYK", (255, 0, 0, 0), "JPEG", [0, 255, 255]),
        ("CMYK", (0, 255, 0, 0), "TIFF", [255, 0, 255]),
        ("RGBA", (0, 0, 0, 0), "PNG", WHITE),
        ("RGBA", (0, 0, 0, 0), "WEBP", WHITE),
        ("RGBA", (255, 0, 0, 128), "PNG", [255, 127, 127]),
        ("LA", (0, 0), "PNG", WHITE),
        ("F", 0.2, "TIFF", [51, 51, 51]),
    ],
)
def test_every_mode_becomes_rgb_over_white(tmp_path, mode, colour, format, expected):
    assert row_of(tmp_path, encoded(Image.new(mode, (8, 8), colour), format), 1) == [expected]


@pytest.mark.parametrize("format", ["PNG", "GIF"])
def test_a_transparent_palette_entry_is_white(tmp_path, format):
    content = encoded(Image.new("P", (4, 4), (0, 0, 0)), format, transparency=0)
    assert row_of(tmp_path, content, 1) == [WHITE]


@pytest.mark.parametrize(
    ("depth", "colour", "row", "key", "other"),
    [
        (2, 0, bytes([0b01100000]), b"\0\x01", 170),
        (4, 0, b"\x12", b"\0\x01", 34),
        (8, 0, b"\x01\x02", b"\0\x01", 2),
        (16, 0, b"\x10\x01\x20\x00", b"\x10\x01", 32),
        (8, 2, b"\1\1\1\2\2\2", b"\0\1" * 3, 2),
        (16, 2, b"\x10\x20" * 3 + b"\x20\x00" * 3, b"\x10\x20" * 3, 32),
    ],
)
def test_a_transparent_colour_is_white_at_every_depth(tmp_path, depth, colour, row, key, other):
    assert row_of(tmp_path, raw_png(2, 1, depth, colour, row, key), 2) == [WHITE, [other] * 3]


@pytest.mark.parametrize(
    ("format", "dtype"), [("PNG", "<u2"), ("TIFF", "<u2"), ("TIFF", ">u2"), ("PPM", "<u2")]
)
def test_sixteen_bits_are_scaled(tmp_path, format, dtype):
    image = Image.fromarray(np.array([[0, 256, 32768, 65535]], dtype))
    assert row_of(tmp_path, encoded(image, format), 4) == [[v] * 3 for v in (0, 1, 128, 255)]


def test_values_of_unknown_range_are_refused_not_clipped(tmp_path):
    with pytest.raises(UnreadableImage, match="values run from -1000"):
        row_of(tmp_path, encoded(Image.new("F", (2, 2), -1000), "TIFF"), 1)


@pytest.mark.parametrize("shape", [(227, 227), (1, 1), (8000, 50)])
@pytest.mark.parametrize("size", [227, 16])
def test_output_has_exactly_the_requested_size(tmp_path, shape, size):
    file = write(tmp_path / "a.jpg", encoded(Image.new("RGB", shape, "white"), "JPEG"))
    image = decode(str(file), size)
    assert (image.shape, image.dtype, image.min()) == ((size, size, 3), np.uint8, 255)
    assert image.flags.writeable


def test_shrinking_is_antialiased(tmp_path):
    stripes = np.tile(np.array([0, 0, 255], np.uint8), (90, 30))
    assert all(75 < r < 95 for r, _, _ in row_of(tmp_path, encoded(Image.fromarray(stripes)), 7))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF"])
def test_a_truncated_file_is_unreadable(tmp_path, format):
    noise = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    content = encoded(Image.fromarray(noise), format)
    file = str(write(tmp_path / "a", content[: len(content) * 3 // 4]))
    for attempt in (lambda: decode(file, 8), lambda: hash_and_check(file)):
        with pytest.raises(UnreadableImage) as caught:
            attempt()
        assert caught.value.reason and caught.value.lasting


def test_the_error_survives_a_process_boundary(tmp_path):
    with pytest.raises(UnreadableImage) as caught:
        decode(str(tmp_path / "absent.png"), 8)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.lasting) == (str(caught.value), False)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [32_000, 100_000])
def test_an_image_past_the_pixel_limit_is_refused_from_its_header(tmp_path, side):
    with pytest.raises(UnreadableImage, match=f"limit of {MAX_PIXELS:,} pixels"):
        row_of(tmp_path, raw_png(side, side, 8, 2, b""), 1)


def test_a_painting_past_pillows_own_limit_is_accepted(tmp_path):
    content = bytearray(encoded(Image.new("L", (8, 8), 128), "JPEG"))
    # The decoder fills what the data does not cover with the same grey.
    struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, 20_000, 30_000)
    assert row_of(tmp_path, bytes(content), 1) == [[128] * 3]


def test_an_enormous_file_is_refused_unread(tmp_path):
    with (tmp_path / "a.tif").open("wb") as file:
        file.truncate(2**30 + 1)
    tracemalloc.start()
    with pytest.raises(UnreadableImage, match="over the limit"):
        decode(file.name, 8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**24


def test_a_file_edited_since_it_was_hashed_is_refused(tmp_path):
    file, before = write(tmp_path / "a.png", picture("a")), digest(picture("a")).encode()
    assert (decode(str(file), 8, before) == pixels("a")).all()
    write(file, picture("b"))
    with pytest.raises(ScumbleError, match="changed while this command ran"):
        decode(str(file), 8, before)
