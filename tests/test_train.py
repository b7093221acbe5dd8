import copy
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from huggingface_hub import constants
from PIL import Image
from safetensors.torch import load_file, save_file

import scumble
from scumble.data.devices import fast_precision
from scumble.trainer import runner
from scumble.trainer.backbones import full_name
from scumble.trainer.classifier import new_classifier
from scumble.trainer.feed import Feed
from scumble.trainer.learner import Learner, learning_rate, refresh_statistics
from scumble.trainer.recipe import DreamConfig, Recipe, load_recipe
from scumble.trainer.step import Objective
from tests.toy import LOOK, QUICK, cli, cli_json, load, model_bytes, refusal, weights


def train(dataset, out="run", **options):
    return scumble.train(dataset, out=out, **{"target": "waves"} | QUICK | options)


def other_images(target):
    for path in target.rglob("*.png"):
        Image.open(path).rotate(45).save(path)


def other_labels(target):
    (target / "disc").rename(target / "swap")
    (target / "ring").rename(target / "disc")
    (target / "swap").rename(target / "ring")


def other_classes(target):
    (target / "cross").rename(target / "aardvark")
    (target / "disc").rename(target / "Disc")
    shutil.rmtree(target / "ring")


@pytest.mark.parametrize("replace", [other_images, other_labels, other_classes])
def test_replacing_the_target_leaves_the_selected_weights_bit_identical(shared, stylized, replace):
    replace(stylized / "waves")
    train(stylized)
    assert model_bytes("run") == model_bytes(shared / "run")


def test_the_seed_decides_the_weights_and_streaming_does_not(shared, stylized):
    train(stylized, "streamed", resident_gb=0)
    train(stylized, "reseeded", seed=1)
    assert model_bytes("streamed") == model_bytes(shared / "run") != model_bytes("reseeded")


def test_a_relabelled_image_trains_with_its_new_label(stylized, monkeypatch):
    for path in stylized.glob("grain/disc/*.png"):
        Image.new("RGB", (32, 32), (250 + int(path.stem),) * 3).save(path)
    seen, feed = set(), Learner._feed

    def spy(self, *arguments):
        for drawn in feed(self, *arguments):
            pixels, _, labels, *_ = drawn
            white = pixels.flatten(1).amin(dim=1) > 240
            seen.update(self.model.card.classes[label] for label in labels[white])
            yield drawn

    monkeypatch.setattr(Learner, "_feed", spy)
    train(stylized, "before", recipe="erm")
    assert seen == {"disc"}
    seen.clear()
    for path in stylized.glob("grain/disc/*.png"):
        path.rename(stylized / f"grain/ring/was-{path.name}")
    train(stylized, "after", recipe="erm")
    assert seen == {"ring"}


def test_the_target_is_scored_once_after_the_model_is_written(stylized, monkeypatch):
    calls, score = [], runner.score_domain

    def spy(model, dataset, domain, *others):
        calls.append((domain.name, Path("run/model.safetensors").exists()))
        return score(model, dataset, domain, *others)

    monkeypatch.setattr(runner, "score_domain", spy)
    first, again = train(stylized), train(stylized)
    assert calls == [("waves", True)]
    assert (first["resumed_from_epoch"], again["resumed_from_epoch"]) == (0, 2)
    assert again["targets"]["waves"]["accuracy"] == first["targets"]["waves"]["accuracy"]


@pytest.mark.parametrize("late_rate", [1.0, 2.0])
def test_a_run_that_records_a_former_option_is_the_same_run_if_it_was_off(shapes, late_rate):
    first = train(shapes, recipe="erm")
    for file in (Path("run/settings.json"), Path("run/result.json")):
        document = json.loads(file.read_text())
        document["settings"]["late_rate"] = late_rate
        file.write_text(json.dumps(document))
    if late_rate == 1:
        assert train(shapes, recipe="erm")["history"] == first["history"]
    else:
        with pytest.raises(scumble.ScumbleError, match="differs in: late_rate"):
            train(shapes, recipe="erm")


def test_a_run_folder_records_how_it_was_made(shared):
    result = json.loads((shared / "run/result.json").read_text())
    files = {"settings.json", "metrics.json", "result.json", "model.safetensors", "mistakes"}
    assert {path.name for path in (shared / "run").iterdir()} == files
    assert result["sources"] == ["checks", "grain", "stripes"]
    assert len(result["manifests"]) == 6
    assert result["versions"]["torch"] == torch.__version__.partition("+")[0]
    assert [epoch["epoch"] for epoch in result["history"]] == [1, 2]
    assert 0.15 < result["stylized_fraction"] / result["settings"]["p"] / 2 < 0.85


@pytest.mark.parametrize(("select", "best"), [("loss", min), ("accuracy", max)])
def test_the_saved_model_is_the_epoch_with_the_best_source_validation(shapes, select, best):
    result = train(shapes, recipe="erm", select=select, average=0, epochs=6, lr=0.05)
    assert result[f"val_{select}"] == best(epoch[f"val_{select}"] for epoch in result["history"])
    epochs = result["selected_epoch"]
    train(shapes, "stopped", recipe="erm", select="last", average=0, epochs=epochs, lr=0.05)
    assert model_bytes("stopped") == model_bytes("run")


def test_training_learns(shapes):
    options = {"recipe": "erm", "epochs": 12, "optimizer": "adam", "lr": 0.005, "jitter": 0}
    assert train(shapes, **options)["val_accuracy"] > 0.6


@pytest.mark.parametrize(
    ("capabilities", "dtype"),
    [
        ({"avx512_bf16": True}, torch.bfloat16),
        ({"avx512_bf16": False, "avx512_f": True}, torch.float32),
        ({"neon": True, "bf16": True}, torch.float32),
    ],
)
def test_a_cpu_trains_in_bfloat16_only_with_the_instructions(monkeypatch, capabilities, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    with fast_precision(torch.device("cpu")):
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == dtype


def test_the_average_is_the_mean_of_the_last_steps_weights(shapes):
    options = {"recipe": "erm", "select": "last", "epoch_steps": 1, "freeze_bn": True, "lr": 0.1}
    for epochs in (3, 4):
        train(shapes, f"step{epochs}", epochs=epochs, average=0, **options)
    train(shapes, epochs=4, average=0.5, **options)
    third, fourth, mean = map(weights, ("step3", "step4", "run"))
    assert not torch.allclose(third["fc.weight"], fourth["fc.weight"])
    torch.testing.assert_close(mean["fc.weight"], (third["fc.weight"] + fourth["fc.weight"]) / 2)


def test_refreshed_statistics_are_those_of_torchs_update_bn():
    ours = new_classifier(
        Recipe(backbone="test_resnet", pretrained=False), ["a", "b"]
    ).requires_grad_(False)
    theirs, batches = copy.deepcopy(ours), torch.randn(3, 4, 3, 48, 48)
    refresh_statistics(ours, batches)
    torch.optim.swa_utils.update_bn(batches, theirs)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_a_local_file_gives_all_weights_but_the_heads(shared, stylized):
    start = shared / "run/model.safetensors"
    result = train(stylized, weights=start, lr=0, tensorboard=True)
    before, after = load_file(start), weights("run")
    assert torch.equal(before["conv1.0.weight"], after["conv1.0.weight"])
    assert not torch.equal(before["fc.weight"], after["fc.weight"])
    assert result["weights"] == str(start)
    assert list(Path("run/tensorboard").glob("events.*"))


def test_by_default_every_domain_is_the_target_in_turn(shared, stylized):
    printed = cli("train", stylized, out="all", **QUICK).stdout
    result = json.loads(Path("all/result.json").read_text())
    assert list(result["targets"]) == ["checks", "grain", "stripes", "waves"]
    assert f"{result['mean_accuracy']:.1%}" in printed
    assert model_bytes("all/waves") == model_bytes(shared / "run")
    assert "other results" in refusal("train", stylized, out="all", target="waves", **QUICK)


def test_missing_copies_give_a_command_that_works_and_one_source_means_intra(stylized):
    options = QUICK | {"sources": "Grain", "cache": "a cache"}
    shutil.move("cache", "a cache")
    message = refusal("train", stylized, **options)
    assert "checks styled as grain" in message
    assert len(list(Path("a cache/pairs").iterdir())) == 12
    [line] = [line for line in message.splitlines() if line.startswith("  scumble stylize")]
    assert cli(*shlex.split(line)[1:]).exit_code == 0
    result = cli_json("train", stylized, **options)
    assert result["settings"]["mode"] == "intra"
    assert list(result["targets"]) == ["checks", "stripes", "waves"]


def test_style_sources_restrict_the_pairs(stylized):
    result = train(stylized, style_sources="grain", p=1, dream=False)
    assert len(result["manifests"]) == 2
    assert result["stylized_fraction"] == pytest.approx(2 / 3)


def test_a_targets_unknown_classes_count_as_wrong_and_images_that_a_source_has_are_left_out(shapes):
    (shapes / "waves/cross").rename(shapes / "waves/star")
    shutil.copy(shapes / "grain/disc/0.png", shapes / "waves/disc/again.png")
    result = train(shapes, recipe="erm")
    target = result["targets"]["waves"]
    assert "star" not in result["classes"]
    assert (target["unknown_classes"], target["per_class"]["star"]) == ({"star": 5}, 0)
    assert (target["images"], target["also_in_sources"]) == (20, 1)
    assert scumble.evaluate("run", shapes)["targets"]["waves"]["confusion"] == target["confusion"]


def test_domainbed_scores_four_fifths_of_the_target(shapes):
    options = {"backbone": "test_resnet", "epoch_steps": 2, "max_steps": 3, "batch_size": 6}
    result = train(shapes, recipe="domainbed", **options)
    assert (result["targets"]["waves"]["images"], result["val_images"]) == (16, 12)
    assert [epoch["drawn"] for epoch in result["history"]] == [12, 6]
    assert scumble.evaluate("run", shapes)["targets"]["waves"]["images"] == 16


def test_oracle_selection_is_starred(shapes):
    options = QUICK | {"recipe": "erm", "select": "oracle", "target": "waves", "average": 0}
    assert "%*" in cli("train", shapes, out="run", **options).stdout
    assert "%*" in cli("evaluate", "run", shapes).stdout
    result = json.loads(Path("run/result.json").read_text())
    best = max(epoch["oracle_accuracy"] for epoch in result["history"])
    assert result["targets"]["waves"]["accuracy"] == best
    other_labels(shapes / "waves")
    assert "oracle's target" in refusal("train", shapes, out="run", **options)


def test_training_on_every_domain_gives_a_model_and_no_score(stylized):
    result = train(stylized, target=None, sources="all")
    assert result["targets"] == {}
    assert result["train_images"] == sum(d.train.sum() for d in load(stylized).domains)
    assert len(scumble.predict("run", stylized)) == 80


@pytest.mark.parametrize(
    ("backbone", "size"), [("resnet18", 32), ("resnet50", 16), ("test_vit", 48), ("alexnet", 96)]
)
def test_backbones_dream(backbone, size):
    model = new_classifier(Recipe(backbone=backbone, size=size, pretrained=False), ["a", "b"])
    images = model.normalise(torch.rand(2, 3, size, size))
    features, logits = model.features_and_logits(images)
    torch.testing.assert_close(logits, model(images))
    assert backbone != "test_vit" or features.shape[1] == 9  # Patches, without the class token.
    dreams = scumble.stylized_dream(model.features, images, images.flip(0))
    assert 0 < (dreams - images).abs().mean() < 1


def test_backbones_that_break_on_channels_last_train_without_it():
    def layout_of(backbone):
        model = new_classifier(Recipe(backbone=backbone, size=64, pretrained=False), ["a", "b"])
        return model.on(torch.device("cpu")).prepare(torch.zeros(2, 64, 64, 3, dtype=torch.uint8))

    assert layout_of("mobileone_s0").is_contiguous()
    assert not layout_of("test_resnet").is_contiguous()


def test_a_transformers_weights_load_at_another_size():
    state = timm.create_model("test_vit").state_dict()
    torch.save(state, "vit.pth")
    model = new_classifier(Recipe(backbone="test_vit", size=48, weights="vit.pth"), ["a", "b"])
    assert torch.equal(model.network.blocks[0].attn.qkv.weight, state["blocks.0.attn.qkv.weight"])


@pytest.mark.parametrize("backbone", ["test_resnet", "test_vit", "vit_tiny_patch16_224"])
@pytest.mark.parametrize(
    ("file", "save"), [("model.safetensors", save_file), ("pytorch_model.bin", torch.save)]
)
def test_downloaded_weights_load_without_asking_the_hub(
    backbone, file, save, tmp_path, monkeypatch
):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(timm.models._hub, "hf_hub_download", lambda *_, **__: pytest.fail("asked"))
    folder, commit = tmp_path / f"models--timm--{full_name(backbone)}", "0" * 40
    (folder / "snapshots" / commit).mkdir(parents=True)
    (folder / "refs").mkdir()
    (folder / "refs/main").write_text(commit)
    state = timm.create_model(backbone).state_dict()
    save(state, folder / "snapshots" / commit / file)
    loaded = new_classifier(Recipe(backbone=backbone, size=64), ["a", "b"]).network.state_dict()
    resized = {name for name in state if not torch.equal(state[name], loaded[name])}
    assert resized in ({"fc.weight", "fc.bias"}, {"head.weight", "head.bias", "pos_embed"})


@pytest.mark.parametrize("zipped", [False, True])
def test_outputs_inside_a_dataset_never_become_a_source(shared, stylized, zipped):
    shutil.copytree(shared / "run", stylized / "runs/one")
    scumble.export(stylized, stylized / "more", **LOOK)
    result = train(shutil.make_archive("all", "zip", stylized) if zipped else stylized)
    assert result["sources"] == ["checks", "grain", "stripes"]
    assert model_bytes("run") == model_bytes(shared / "run")


def test_erm_is_the_default_recipe_with_both_methods_off():
    assert load_recipe("erm", {}) == load_recipe("scumble", {"p": 0, "dream": False})


def test_the_stylization_recipe_drops_its_rate_at_epoch_60():
    recipe = load_recipe("stylization", {})
    rates = [learning_rate(recipe, epoch, 80) for epoch in (0, 59, 60, 79)]
    assert np.allclose(rates, [1e-3, 1e-3, 1e-4, 1e-4])


def test_the_rate_warms_up_in_equal_steps():
    rates = [learning_rate(Recipe(lr=1, warmup=0.04), step, 100) for step in range(6)]
    assert rates == [0.25, 0.5, 0.75, 1, 1, 1]


@pytest.mark.parametrize(("images", "steps"), [(20, 5), (300, 10), (1500, 40), (5446, None)])
def test_few_images_get_longer_epochs_unless_the_epochs_are_given(images, steps):
    assert Recipe().length(images) == (12, steps)
    assert Recipe(epochs=3).length(images) == (3, None)


def test_targets_whose_epochs_differ_in_length_share_a_row_of_the_report(shapes, monkeypatch):
    monkeypatch.setattr("scumble.trainer.recipe.USUAL_EPOCHS", 1)
    shutil.rmtree(shapes / "grain/disc")
    train(shapes, recipe="erm", target=None, epochs=None)
    runs = [json.loads(path.read_text()) for path in Path("run").glob("*/result.json")]
    assert {run["history"][0]["drawn"] for run in runs} == {10 * 16, 15 * 16}
    [row] = scumble.report("run")["tables"][0]["rows"]
    assert len(row["targets"]) == 4


def test_a_published_recipes_row_has_its_name_and_says_where_the_caption_does_not_hold(shapes):
    train(shapes, "runs/erm", recipe="erm", size=224, epochs=1)
    train(shapes, "runs/paper", recipe="dream", dream=False)
    [table] = scumble.report("runs")["tables"]
    assert table["settings"]["size"] == 224
    assert {row["method"] for row in table["rows"]} == {
        "plain",
        "plain, recipe=dream, size=48, epochs=2, batch_size=16",
    }


@pytest.mark.parametrize("name", ["stylization", "domainbed"])
def test_dream_added_to_a_published_recipe_is_the_published_dream(name):
    added, paper = load_recipe(name, {"dream": True}), load_recipe("dream", {})
    assert added.changed(DreamConfig) == paper.changed(DreamConfig)


def test_a_twin_is_the_copy_of_an_original_or_the_original_of_a_copy(stylized, monkeypatch):
    asked, batches = [], Feed.batches
    monkeypatch.setattr(
        Feed, "batches", lambda self, rows: asked.append(rows) or batches(self, rows)
    )
    originals = train(stylized, epochs=1)["train_images"]
    drawn, twins = asked[:2]
    assert 0 < (drawn < originals).mean() < 1
    assert np.array_equal(drawn < originals, twins >= originals)
    images = np.minimum(drawn, twins)
    copies = np.maximum(drawn, twins) - originals  # Two pairs for each domain of 16 images.
    assert np.array_equal(images, copies // 32 * 16 + copies % 16)


def test_one_step_in_four_dreams(stylized, monkeypatch):
    dreamt, backward = [], Objective.backward

    def spy(self, batch, dream):
        dreamt.append(dream)
        return backward(self, batch, dream)

    monkeypatch.setattr(Objective, "backward", spy)
    train(stylized)
    assert dreamt == [True, False, False, False, True, False]


def test_p_0_needs_no_copies(shapes):
    result = train(shapes, p=0)
    assert (result["manifests"], result["settings"]["copy_consistency"]) == ([], 0)


def test_train_goes_on_from_the_last_stylize_unless_told_otherwise(stylized):
    options = {key: value for key, value in QUICK.items() if key not in LOOK} | {"after": "last"}
    assert "Name a dataset" in refusal("train", **options)
    cli_json("stylize", stylized, mode="inter", record="last", **LOOK)
    result = cli("train", "--json", target="waves", **options)
    assert "--stylizer small" in result.stderr
    assert json.loads(result.stdout)["settings"]["size"] == 48
    assert "--mode intra" in refusal("train", sources="grain", **options)
    assert "--size 40" in refusal("train", size=40, **options)
