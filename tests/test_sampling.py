import shutil
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import scumble
from scumble.data.options import StylizeConfig
from scumble.data.pairs import Job
from scumble.manifests.cache import Cache
from scumble.manifests.hashes import as_hashes, digest
from scumble.trainer.sampling import Batches, TrainingRows
from scumble.trainer.sources import Sources, Split
from tests.toy import copies_in, load

COPIES = {"stylizer": "small", "size": 48}


def test_the_share_of_stylized_draws_is_p_each_of_its_own_image_in_an_eligible_style(shapes):
    for path in shapes.glob("checks/*/[012].png"):
        path.unlink()  # Pools of 4 and 16 images.
    options = {"stylizer": "small", "size": 16, "copies": 2}
    scumble.stylize(shapes, **options)
    job = Job.open(shapes, StylizeConfig(**options), Cache())
    domains = job.dataset.domains[:3]
    sources = Sources(job.dataset, domains)
    rows = TrainingRows(job.cache, sources, job.pairs(domains), 16)
    origin = {p.tobytes(): (key[1], style) for key, (style, p) in copies_in("cache").items()}
    pools = {h: domain.name for domain in domains for h in domain.style_pool}

    images = np.tile(np.arange(len(sources.train)), 500)
    drawn = rows.draw(images, 0.3, np.random.default_rng(0))
    assert abs((drawn != images).mean() - 0.3) < 0.01
    lenders = Counter()
    for (image, row), count in Counter(zip(images, drawn, strict=True)).items():
        if row != image:
            content, style = origin[rows.rows.image(row).tobytes()]
            assert content == sources.train.hashes[image]
            lenders[pools[content], pools[style]] += count
    assert len(lenders) == 6
    assert all(content != style for content, style in lenders)
    to_small, to_large = lenders["grain", "checks"], lenders["grain", "stripes"]
    assert to_small / to_large == pytest.approx(len(domains[0].style_pool) / 16, abs=0.05)


def test_no_validation_image_is_drawn_and_so_none_is_a_dream_partner(shapes):
    grain = load(shapes).domain("grain")
    leaked = grain.locations[grain.val.argmax()]
    (shapes / "checks/solo").mkdir()
    shutil.copy(leaked, shapes / "checks/solo/0.png")  # Alone in its class, so it trains.
    dataset = load(shapes)
    sources = Sources(dataset, dataset.domains)
    batches = Batches(sources.train, 8, 200, coupled=True, balanced=False)
    drawn = set(sources.train.hashes[batches.epoch(np.random.default_rng(0)).ravel()])
    assert drawn == set(sources.train.hashes)
    assert len(sources.val) == sum(domain.val.sum() for domain in dataset.domains) - 1
    assert not drawn & set(sources.val.hashes)


def split_of(labels, domains=None):
    hashes = as_hashes(digest(str(at).encode()) for at in range(len(labels)))
    domains = np.zeros(len(labels), int) if domains is None else np.array(domains)
    return Split(hashes, np.array(labels), domains, np.arange(len(labels)))


@given(st.lists(st.integers(0, 40), min_size=8, max_size=120), st.sampled_from([2, 4, 8]))
def test_every_image_that_has_a_classmate_finds_one_in_its_batch(labels, batch_size):
    train = split_of(labels)
    batches = Batches(train, batch_size, None, coupled=True, balanced=False)
    for images in batches.epoch(np.random.default_rng(0)):
        partners, found = batches.partners(images)
        assert (found == (np.bincount(labels)[train.labels[images]] > 1)).all()
        assert (train.labels[images[partners]] == train.labels[images])[found].all()
        assert (images[partners] != images)[found].all()


def test_domainbed_batches_take_as_many_from_every_source():
    train = split_of([0, 1] * 50, [0] * 90 + [1] * 10)
    epoch = Batches(train, 8, 30, coupled=False, balanced=True).epoch(np.random.default_rng(0))
    assert train.domains[epoch].sum(axis=1).tolist() == [4] * 30


@pytest.mark.parametrize("start", ["fork", "forkserver", "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_stylized_dataset_draws_afresh_each_epoch_in_a_plain_loader(stylized, start):
    torch.manual_seed(0)
    dataset = scumble.StylizedDataset(stylized, target="waves", p=0.5, **COPIES)
    plain = scumble.StylizedDataset(stylized, target="waves", p=0, **COPIES)
    assert [label for _, label in dataset.validation] == dataset.validation.labels.tolist()
    assert (len(dataset.validation), dataset.validation[0][0].shape) == (12, (3, 48, 48))
    originals = torch.stack([image for image, _ in plain])
    loader = torch.utils.data.DataLoader(
        dataset, 12, num_workers=2, multiprocessing_context=start, persistent_workers=True
    )
    changed = []
    for _ in range(2):
        images, labels = map(torch.cat, zip(*loader, strict=True))
        assert labels.tolist() == plain.labels.tolist()
        changed.append((images != originals).flatten(1).any(1))
        assert 0.25 < changed[-1].float().mean() < 0.75
    assert not torch.equal(*changed)
    assert not torch.equal(changed[0][:12], changed[0][12:24])


def test_a_relabelled_image_and_its_copies_have_the_new_label(stylized):
    def labelled_copies():
        scumble.stylize(stylized, **COPIES)
        dataset = scumble.StylizedDataset(
            stylized, sources="all", p=1, transform=np.array, **COPIES
        )
        contents = {p.tobytes(): key[1] for key, (_, p) in copies_in("cache").items()}
        return {contents[image.tobytes()]: dataset.classes[label] for image, label in dataset}

    before = labelled_copies()
    for domain in stylized.iterdir():
        (domain / "disc").rename(domain / "zero")
    assert labelled_copies() == {h: name.replace("disc", "zero") for h, name in before.items()}


def test_stylized_dataset_must_be_told_its_sources_and_refuses_the_targets_styles(stylized):
    with pytest.raises(scumble.ScumbleError, match="target="):
        scumble.StylizedDataset(stylized, **COPIES)
    with pytest.raises(scumble.ScumbleError, match="would leak"):
        scumble.StylizedDataset(stylized, target="waves", style_sources="waves", **COPIES)


def test_a_group_that_trains_in_one_source_validates_in_none(shapes):
    rows = ["path,label,domain,split,group"]
    for domain, split, group in [
        ("grain", "train", "a"),
        ("grain", "val", "b"),
        ("checks", "train", "b"),
        ("checks", "val", "c"),
    ]:
        number = int(split == "val")
        rows += [
            f"{domain}/{c}/{number}.png,{c},{domain},{split},{group}" for c in ("disc", "ring")
        ]
    (shapes / "all.csv").write_text("\n".join(rows))
    dataset = load(shapes / "all.csv")
    assert Sources(dataset, dataset.domains).val.domains.tolist() == [0, 0]
    assert len(Sources(dataset, [dataset.domain("grain")]).val) == 2
