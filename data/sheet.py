"""Labelled sheets of images, as PNG files."""

import io
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from scumble.data.shards import Pixels
from scumble.manifests.errors import ScumbleError
from scumble.manifests.files import publish

SIDE, CAPTION, TITLE = 160, 26, 40
TILE_GAP, GROUP_GAP, MARGIN = 4, 24, 20
INK, FAINT_INK, EDGE = "#1f2328", "#59636e", "#d1d9e0"
SIGNATURE = {"Software": "scumble"}
"""In every picture of ours, which tells the files we may replace from a user's."""


class Tile(NamedTuple):
    pixels: Pixels
    role: str
    name: str = ""


def picture_path(out: str | Path) -> Path:
    """Check, before any work, that a picture may be written to `out`."""
    path = Path(out).expanduser()
    if path.suffix.lower() != ".png":
        raise ScumbleError(f"{path} would be a PNG picture. Give it a name that ends in .png.")
    if not path.exists() or not path.stat().st_size:
        return path
    with suppress(OSError), Image.open(path, formats=["PNG"]) as image:
        if SIGNATURE.items() <= image.info.items():
            return path
    raise ScumbleError(f"{path} exists and scumble did not draw it. Choose another name.")


def write_sheet(path: Path, title: str, groups: Sequence[Sequence[Tile]], columns: int) -> None:
    """Set groups of equally many tiles in rows of `columns` groups."""
    columns = min(columns, len(groups))
    across = len(groups[0]) * (SIDE + TILE_GAP) - TILE_GAP + GROUP_GAP
    down = SIDE + CAPTION + GROUP_GAP // 2
    width = columns * across - GROUP_GAP + 2 * MARGIN
    height = -(-len(groups) // columns) * down + TITLE + MARGIN
    sheet = Image.new("RGB", (width, height), "white")
    draw, plain, bold = ImageDraw.Draw(sheet), _font("", 13), _font("-Bold", 13)
    heading = _font("-Bold", 17)
    draw.text((MARGIN, MARGIN - 4), _fitted(title, heading, width - 2 * MARGIN), INK, heading)
    for at, group in enumerate(groups):
        top = MARGIN + TITLE - 8 + at // columns * down
        for place, (pixels, role, name) in enumerate(group):
            left = MARGIN + at % columns * across + place * (SIDE + TILE_GAP)
            tile = Image.fromarray(pixels).resize((SIDE, SIDE), Image.Resampling.LANCZOS)
            sheet.paste(tile, (left, top))
            # A sketch on white would have no edge.
            draw.rectangle((left, top, left + SIDE - 1, top + SIDE - 1), outline=EDGE)
            indent, line = plain.getlength(f"{role} "), top + SIDE + 5
            draw.text((left, line), role, FAINT_INK, plain)
            draw.text((left + indent, line), _fitted(name, bold, SIDE - indent), INK, bold)
    notes, content = PngInfo(), io.BytesIO()
    for key, value in SIGNATURE.items():
        notes.add_text(key, value)
    sheet.save(content, "PNG", pnginfo=notes)
    publish(path, content.getvalue())


def printable(name: str) -> str:
    """A user's name for something, without line breaks or bytes that are no text."""
    return "".join(letter if letter.isprintable() else "?" for letter in name)


def _font(weight: str, size: int) -> ImageFont.FreeTypeFont:
    # Pillow's own font has hardly more than ASCII. Finding matplotlib does not import it.
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    folder = Path(spec.origin).with_name("mpl-data") / "fonts" / "ttf"
    return ImageFont.truetype(folder / f"DejaVuSans{weight}.ttf", size)


def _fitted(text: str, font: ImageFont.FreeTypeFont, width: float) -> str:
    """Shortened in the middle, since names that are alike tend to differ at an end."""
    shown = text = printable(text)
    keep = min(len(text) // 2, 100)
    while keep and font.getlength(shown) > width:
        shown, keep = f"{text[:keep]}…{text[-keep:]}", keep - 1
    return shown
