from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from safetensors.torch import load_file

from scumble.data.demo import draw
from scumble.data.pairs import stylizer_files
from scumble.manifests.errors import ScumbleError
from scumble.pipeline import fitter
from scumble.pipeline.fit_loss import Loss, rebuilt_count
from scumble.pipeline.fit_options import FitConfig
from scumble.pipeline.fit_stylizer import fit_stylizer
from scumble.pipeline.weights import load_stylizer
from tests.toy import LOOK, cli, cli_json, refusal

TINY = {"start": "small", "steps": 3, "batch_size": 2, "crop": 16, "device": "cpu"}
CPU = torch.device("cpu")


@pytest.fixture
def folders(shapes):
    return shapes / "grain", shapes / "stripes"


def changed_halves(weights, start):
    before, after = load_file(stylizer_files(start)[0]), load_file(weights)
    assert before.keys() == after.keys()
    return {key.partition(".")[0] for key in before if not before[key].equal(after[key])}


def test_distilled_weights_load_as_a_stylizer(shapes, folders):
    result = cli_json("fit-stylizer", *folders, out="fit", teacher="base", **TINY)
    assert changed_halves(result["weights"], "small") == {"encoder", "decoder"}
    assert result["losses"]["teacher"] > 0 and Path(result["preview"]).is_file()
    assert cli_json("preview", shapes, **LOOK | {"stylizer": result["weights"]})["examples"]


def test_base_from_scratch_keeps_vgg_and_says_when_it_is_not_usable_yet(folders):
    options = TINY | {"start": "base", "from_scratch": True, "steps": 1}
    result = cli("fit-stylizer", *folders, out="fit", **options)
    assert result.exit_code == 1 and "more --steps" in result.stdout
    assert changed_halves("fit/stylizer.safetensors", "base") == {"decoder"}


def test_stopped_fit_goes_on_to_the_same_weights(folders, monkeypatch):
    whole, learn = fit_stylizer(*folders, "whole", **TINY), fitter.Fitter.learn

    def stop_at_two(self, pixels):
        if self.step == 2:
            raise KeyboardInterrupt
        learn(self, pixels)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fitter.Fitter, "learn", stop_at_two)
        fit_stylizer(*folders, "cut", checkpoint_seconds=0, **TINY)
    assert not Path("cut/stylizer.safetensors").exists()
    resumed = fit_stylizer(*folders, "cut", **TINY)
    assert resumed["resumed_from_step"] == 2 and resumed["losses"] == whole["losses"]
    assert Path(resumed["weights"]).read_bytes() == Path(whole["weights"]).read_bytes()

    assert "differs in: seed" in refusal("fit-stylizer", *folders, out="cut", seed=1, **TINY)
    Path("cut/checkpoint.safetensors").write_bytes(b"half a file")
    assert "is damaged" in refusal("fit-stylizer", *folders, out="cut", **TINY)


def test_loss_that_is_not_finite_stops_the_fit_with_no_weights(folders):
    assert "not finite" in refusal("fit-stylizer", *folders, out="fit", lr=1e9, **TINY)
    assert not list(Path("fit").glob("*.safetensors"))


def test_exact_and_near_duplicates_of_a_benchmark_are_dropped(folders):
    noise = torch.rand(5, 6, 6, generator=torch.Generator().manual_seed(0)).mul(255).byte()
    first, second, *others = (Image.fromarray(n.numpy()).resize((64, 64)) for n in noise)
    blank = Image.new("L", (8, 8))
    files = {"bench/a.png": first, "bench/b.png": second, "bench/c.png": blank}
    files |= {"art/a.jpg": first.resize((90, 50)), "art/b.png": ImageOps.mirror(second)}
    files |= {"art/c.png": blank} | {f"art/{at}.png": image for at, image in enumerate(others)}
    for path, image in files.items():
        Path(path).parent.mkdir(exist_ok=True)
        image.save(path)
    result = cli_json("fit-stylizer", folders[0], "art", out="fit", exclude="bench", **TINY)
    dropped = {entry["path"]: entry["duplicate_of"] for entry in result["excluded"]}
    assert dropped == {"art/a.jpg": "a.png", "art/b.png": "b.png", "art/c.png": "c.png"}
    assert (result["content_images"], result["style_images"]) == (20, 3)
    with pytest.raises(ScumbleError, match="Every image in bench"):
        fit_stylizer("bench", "art", "other", exclude="bench", **TINY)


def test_folders_of_other_files_are_left_alone(shapes, folders):
    assert "holds other files" in refusal("fit-stylizer", *folders, out=shapes / "waves", **TINY)
    assert "is inside" in refusal("fit-stylizer", *folders, out=folders[0] / "fit", **TINY)
    assert not list(shapes.rglob("*.json"))


def test_steps_lower_the_loss_of_a_new_network(monkeypatch):
    monkeypatch.setattr(fitter, "WARMUP_STEPS", 1)
    monkeypatch.setattr(fitter, "SMOOTHING", 1)
    fit = fitter.Fitter(FitConfig(start="small", from_scratch=True, crop=24, lr=1e-4), CPU)
    rng, losses = np.random.default_rng(0), []
    pixels = np.array([[draw(domain, 0, 24, rng)] for domain in ("grain", "stripes")])
    for _ in range(7):  # The eighth step would take the image as its own style.
        fit.learn(pixels)
        losses.append(sum(fit.losses.values()))
    assert losses[-1] < 0.97 * losses[0]


def test_an_eighth_of_the_images_are_rebuilt_even_in_small_batches():
    config = FitConfig(crop=20, structure_weight=1)
    loss = Loss(load_stylizer("base"), config, CPU)
    contents, styles = torch.rand(2, 4, 3, 20, 20, generator=torch.Generator().manual_seed(0))
    without, including = (loss.terms(contents, styles, rebuilt_count(4, s)) for s in (0, 1))
    assert without["reconstruction"] == 0 < including["reconstruction"]
    assert without["structure"] > 0


@pytest.mark.parametrize("student", ["base", "small"])
@pytest.mark.parametrize("teacher", ["base", "small"])
def test_the_teacher_term_is_the_distance_between_the_two_stylizers_pictures(student, teacher):
    network, judge = load_stylizer(student), load_stylizer("base")
    contents, styles = torch.rand(2, 2, 3, 20, 20, generator=torch.Generator().manual_seed(0))
    ours, lesson = network(contents, styles), load_stylizer(teacher)(contents, styles).clamp(0, 1)
    details = [list(judge.scales(picture))[1] for picture in (ours, lesson)]
    distance = (ours - lesson).abs().mean() + (details[0] - details[1]).abs().mean()
    loss = Loss(network, FitConfig(crop=20, teacher=teacher, teacher_weight=3), CPU)
    torch.testing.assert_close(loss.terms(contents, styles, 0)["teacher"], 3 * distance)
