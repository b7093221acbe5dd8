"""The bytes behind a location: a file, a member of a zip, or a row of a parquet or HDF5 file.

No file stays open between reads, so threads and forked processes have nothing to share.
"""

import io
import os
import struct
import zipfile

import numpy as np

from scumble.data.row_groups import read_cell
from scumble.manifests.errors import ScumbleError

SEPARATOR = "\0"  # The one character that no path can hold.
MAX_BYTES = 2**30
ZIP_FIELDS = ("header_offset", "compress_type", "compress_size", "file_size", "CRC")
ZIP_HEADER = struct.Struct("<26xHH")


def zip_location(path: str, member: zipfile.ZipInfo) -> str:
    """Carries the member's directory entry, which every worker would otherwise parse and hold."""
    entry = " ".join(str(getattr(member, name)) for name in ZIP_FIELDS)
    return SEPARATOR.join((path, member.filename, "zip", entry))


def parquet_location(path: str, row: int, column: str, group: int, offset: int) -> str:
    return SEPARATOR.join((path, f"row {row}", "parquet", f"{group} {offset} {column}"))


def hdf5_location(path: str, row: int, bgr: bool) -> str:
    return SEPARATOR.join((path, f"row {row}", "hdf5", f"{row} {-1 if bgr else 1}"))


def describe(location: str) -> str:
    """A location in words, for messages."""
    path, *member = location.split(SEPARATOR)
    return f"{member[0]} of {path}" if member else path


def read(location: str) -> bytes:
    """The encoded file at a location."""
    if SEPARATOR not in location:
        with open(location, "rb") as file:
            _check_length(os.fstat(file.fileno()).st_size)
            return file.read()
    path, _, kind, address = location.split(SEPARATOR)
    return {"zip": _read_zip, "parquet": _read_parquet, "hdf5": _read_hdf5}[kind](path, address)


def read_text(location: str) -> str:
    try:
        return read(location).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ScumbleError(
            f"{describe(location)} is not UTF-8 text. Save it as UTF-8 "
            '("CSV UTF-8" in a spreadsheet).'
        ) from None
    except Exception as error:
        raise ScumbleError(f"Cannot read {describe(location)}: {error}. Replace it.") from error


def _check_length(length: int) -> None:
    if length > MAX_BYTES:
        raise ValueError(f"{length:,} bytes is over the limit of {MAX_BYTES:,}")


def _read_zip(path: str, address: str) -> bytes:
    member = zipfile.ZipInfo()
    for name, value in zip(ZIP_FIELDS, address.split(), strict=True):
        setattr(member, name, int(value))
    _check_length(member.file_size)
    with open(path, "rb") as file:
        file.seek(member.header_offset)
        file.seek(sum(ZIP_HEADER.unpack(file.read(ZIP_HEADER.size))), io.SEEK_CUR)
        # One more than its length reaches the end, where the CRC is checked, and no further.
        return zipfile.ZipExtFile(file, "r", member).read(member.file_size + 1)


def _read_hdf5(path: str, address: str) -> bytes:
    import h5py

    row, channel_step = map(int, address.split())
    with h5py.File(path, "r", locking=False) as file:
        pixels = file["images"][row][..., ::channel_step]
    low, high = float(pixels.min()), float(pixels.max())
    # Masks and values from 0 to 1 would be black. Resizing takes the latter a little past 1.
    if not 0 <= low <= high <= 255 or 0 < high < 2:
        raise ValueError(f"its values run from {low:g} to {high:g}, not from 0 to 255")
    height, width, _ = pixels.shape
    rgb = np.rint(pixels).astype(np.uint8)
    return b"P6 %d %d 255\n" % (width, height) + bytes(rgb.tobytes())


def _read_parquet(path: str, address: str) -> bytes:
    group, offset, column = address.split(" ", 2)
    cell = read_cell(path, int(group), column, int(offset))
    return (cell["bytes"] if isinstance(cell, dict) else cell) or b""
