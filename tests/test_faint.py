"""12-bit data in 16-bit files, and whatever else leaves few levels in 8 bits."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import scumble
from scumble.data.decode import decode_and_check, hash_and_check
from tests.data.builders import encoded, load, write
from tests.data.test_decode import raw_png
from tests.toy import LOOK, QUICK, cli, cli_json, refusal

DEEP = {
    "png": lambda row: encoded(Image.fromarray(row.astype("<u2"))),
    "tiff": lambda row: encoded(Image.fromarray(row.astype(">u2")), "TIFF"),
    "pgm": lambda row: encoded(Image.fromarray(row.astype("<u2")), "PPM"),
    "float": lambda row: encoded(Image.fromarray((row / 65535).astype("f4")), "TIFF"),
    "colour": lambda row: raw_png(row.size, 1, 16, 2, in_colour(row)),
    "ppm": lambda row: b"P6 %d 1 65535\n" % row.size + in_colour(row),
}


def in_colour(row):
    return row.repeat(3).astype(">u2").tobytes()


def resave(files, bits):
    for file in list(files):
        grey = np.asarray(Image.open(file).convert("L"), np.uint16)
        Image.fromarray(grey << (bits - 8)).save(file)


@pytest.mark.parametrize("kind", DEEP)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(low=st.integers(0, 190), levels=st.integers(2, 64), hot_pixels=st.integers(0, 1))
def test_a_deep_image_is_faint_up_to_32_levels_wherever_they_lie(
    tmp_path, kind, low, levels, hot_pixels
):
    row = 257 * np.array([[*range(low, low + levels), *[255] * hot_pixels]])
    file = str(write(tmp_path / "a", DEEP[kind](row)))
    assert decode_and_check(file, 8)[1] == hash_and_check(file)[1] == (row.size <= 32)


@pytest.mark.parametrize("kind", DEEP)
def test_a_deep_drawing_in_black_and_white_has_lost_nothing(tmp_path, kind):
    assert not hash_and_check(str(write(tmp_path / "a", DEEP[kind](np.array([[0, 65535]])))))[1]


@pytest.mark.parametrize("format", ["PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF"])
def test_a_dark_image_of_eight_bits_has_lost_nothing(tmp_path, format):
    file = write(tmp_path / "a", encoded(Image.new("RGB", (8, 8), (3, 3, 3)), format))
    assert not hash_and_check(str(file))[1]


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("stylize shapes", LOOK),
        ("train shapes --recipe erm --target waves", QUICK),
        ("train shapes --recipe erm --target grain", QUICK),
        ("stylize shapes/waves --paintings shapes/grain", LOOK),
        ("fit-stylizer shapes/grain shapes/waves --out runs/fit --steps 1", {}),
    ],
)
def test_nothing_learns_from_a_faint_domain(shapes, tmp_path, command, options):
    resave(shapes.glob("grain/*/*"), 12)
    message = refusal(*command.split(), **options)
    assert "Faint 16-bit or float images in grain" in message and "high 4095" in message
    assert not (tmp_path / "runs").exists()


def test_stretching_as_the_message_says_is_enough(shapes):
    resave(shapes.glob("grain/*/*"), 12)
    assert load(shapes).faults
    for file in shapes.glob("grain/*/*"):
        Image.fromarray((np.asarray(Image.open(file)) / 4095 * 65535).astype("u2")).save(file)
    assert not load(shapes).faults


def test_faint_training_images_are_not_outvoted_by_test_images(shapes, tmp_path):
    resave(shapes.glob("grain/*/*"), 12)
    (tmp_path / "split").mkdir()
    for domain, split in (("grain", "train"), ("waves", "val"), ("checks", "test")):
        (shapes / domain).rename(tmp_path / "split" / split)
    assert load(tmp_path / "split").faults


def test_a_few_dim_pictures_are_named_and_kept_whatever_the_index_remembers(shapes):
    resave([shapes / "grain/disc/1.png"], 12)
    first, warm = load(shapes), load(shapes)
    (shapes / "grain/disc/0.png").unlink()
    for dataset in (first, warm, load(shapes)):
        [note] = dataset.notes
        assert "in grain: grain/disc/1.png. " in note and not dataset.faults
        assert "grain/disc/1.png" in dataset.domain("grain").paths


def test_a_model_still_answers_for_faint_images_and_says_so(shared, shapes):
    resave(shapes.glob("waves/*/*"), 12)
    assert "and 15 more" in cli_json("inspect", shapes)["notes"][0]
    for command, images in (("predict", shapes / "waves"), ("evaluate", shapes)):
        result = cli(command, shared / "run", images)
        assert result.exit_code == 0 and result.stderr.count("Faint 16-bit") == 1
    assert all(row["label"] for row in scumble.predict(shared / "run", shapes / "waves"))
    assert "Faint" not in cli("predict", shared / "run", shapes / "grain").stderr
