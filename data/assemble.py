"""From a listing and its hashes to a Dataset: classes matched by name, each domain split."""

import unicodedata
from collections import defaultdict
from itertools import chain, compress
from pathlib import Path

import numpy as np

from scumble.data.benchmarks import Benchmark
from scumble.data.dataset import UNLABELLED, Dataset, Domain, Skipped
from scumble.data.index import index_images
from scumble.data.listing import (
    NO_LABEL,
    TEST,
    TRAIN,
    VAL,
    Images,
    Listing,
    fold,
    some,
    spelling_key,
)
from scumble.data.options import DataOptions
from scumble.data.splits import domainbed_holdout, stratified_holdout
from scumble.manifests.errors import ScumbleError
from scumble.manifests.hashes import Hashes, Indices, Mask, among

ALL_IMAGES = "all images"


def assemble(
    listing: Listing, benchmark: Benchmark | None, options: DataOptions, source: Path, cache: Path
) -> Dataset:
    listed = sorted(listing.domains.values(), key=lambda images: images.name)
    locations = list(chain.from_iterable(images.locations for images in listed))
    stamps = list(chain.from_iterable(images.stamps for images in listed))
    all_hashes, reasons = index_images(source, locations, stamps, cache)
    readable = np.ones(len(locations), bool)
    readable[list(reasons)] = False

    skipped, notes = list(listing.skipped), list(listing.notes)
    kept: list[tuple[Images, Hashes, Indices]] = []
    end = 0
    for position, images in enumerate(listed):
        start, end = end, end + len(images)
        hashes, usable = all_hashes[start:end], readable[start:end]
        if NO_LABEL in images.labels and any(images.labels):
            usable = usable & np.array(list(map(bool, images.labels)))
        for row in np.flatnonzero(~usable).tolist():
            reason = reasons.get(start + row, "it has no label, unlike others in its domain")
            skipped.append(Skipped(images.paths[row], reason))
        splits = np.array(images.splits, np.int64)
        usable = usable & ~_merge_test_copies(splits, hashes, usable)
        if options.protocol == "domainbed" and any(images.labels):
            # Unreadable files keep their places in the shuffle, as they do in DomainBed.
            counted = usable | ~readable[start:end]
            index = _domainbed_index(images.name, position, benchmark)
            splits[counted] = _domainbed_splits(images.only(counted.tolist()), options, index)
        if usable.any():
            kept.append((images.only(usable.tolist()), hashes[usable], splits[usable]))
        else:
            notes.append(f"{images.name} has no usable image, so it is left out.")
    if not kept:
        example = f" ({skipped[0].path}: {skipped[0].reason})" if skipped else ""
        raise ScumbleError(f"{source} holds no readable image{example}. Check the path and files.")

    classes, numbers = _classes([images for images, _, _ in kept])
    domains = []
    for images, hashes, splits in kept:
        labels = np.fromiter(map(numbers.__getitem__, images.labels), np.int64, len(images))
        if benchmark and benchmark.validates_on_test and not (splits & VAL).any():
            splits = np.where(splits == TEST, TEST | VAL, splits)
        train, val = _train_and_val(images, hashes, labels, splits, options, notes)
        scored, part = _scored(labels, splits, options)
        aliases = benchmark.other_names(images.name) if benchmark else ()
        columns = images.paths, images.locations, hashes, labels, train, val, scored
        groups = images.groups if any(images.groups) else ()
        domains.append(Domain(images.name, *columns, part, aliases, groups))
        notes += _gaps(domains[-1], classes, official=bool((splits & VAL).any()))
    notes += _lookalikes(classes) + _shared_groups([images for images, _, _ in kept])
    dataset = Dataset(listing.name, classes, domains, skipped, notes)
    notes += benchmark.differences(dataset) if benchmark else []
    return dataset


def _classes(domains: list[Images]) -> tuple[list[str], dict[str, int]]:
    """The class names in order, and the position of every spelling."""
    spellings = [label for images in domains for label in dict.fromkeys(images.labels) if label]
    names = {fold(label): unicodedata.normalize("NFC", label) for label in reversed(spellings)}
    positions = {key: position for position, key in enumerate(sorted(names))}
    numbers = {label: positions[fold(label)] for label in spellings}
    return [names[key] for key in positions], numbers | {NO_LABEL: UNLABELLED}


def _merge_test_copies(splits: Indices, hashes: Hashes, usable: Mask) -> Mask:
    """Find a test split that repeats all the rest, and mark the originals as tested instead."""
    copies, rest = usable & (splits == TEST), usable & (splits & TEST == 0)
    if not (copies.any() and rest.any() and among(hashes[rest], hashes[copies]).all()):
        return np.zeros(len(splits), bool)
    splits[rest] |= TEST
    repeated: Mask = copies & among(hashes, hashes[rest])
    return repeated


def _domainbed_index(name: str, position: int, benchmark: Benchmark | None) -> int:
    published = benchmark.published_name(name) if benchmark else None
    return list(benchmark.domains).index(published) if benchmark and published else position


def _domainbed_splits(images: Images, options: DataOptions, index: int) -> Indices:
    if any(images.groups):
        raise ScumbleError(
            f"DomainBed's holdout would divide the groups of {images.name}. "
            "Use --protocol papers, or remove the group column."
        )
    keys = list(zip(images.labels, images.paths, strict=True))
    out = np.empty(len(keys), bool)
    order = sorted(range(len(keys)), key=keys.__getitem__)
    out[order] = domainbed_holdout(len(keys), options.split_seed, index)
    return np.where(out, VAL, TRAIN)


def _train_and_val(
    images: Images,
    hashes: Hashes,
    labels: Indices,
    splits: Indices,
    options: DataOptions,
    notes: list[str],
) -> tuple[Mask, Mask]:
    if labels[0] == UNLABELLED:
        return np.ones(len(labels), bool), np.zeros(len(labels), bool)
    train = splits & TRAIN > 0
    val = (splits & VAL > 0) & ~train
    if options.protocol == "domainbed":
        return train, val
    if val.any() and not options.split_seed:
        _refuse_divided_groups(images, train, val)
        return train, val
    if val.any():
        notes.append(
            f"{images.name}: split seed {options.split_seed} replaces its own validation split."
        )
    pool = train | val
    groups = list(compress(images.groups, pool.tolist())) if any(images.groups) else []
    val[pool] = stratified_holdout(hashes[pool], labels[pool], groups, options.split_seed)
    return pool & ~val, val


def _refuse_divided_groups(images: Images, train: Mask, val: Mask) -> None:
    if not any(images.groups):
        return
    trained, validated = (set(compress(images.groups, part.tolist())) for part in (train, val))
    if divided := sorted(trained & validated - {""}):
        raise ScumbleError(
            f"In {images.name}, these groups are in both train and val: {some(divided)}. "
            "Give each group one split, or remove the split column."
        )


def _scored(labels: Indices, splits: Indices, options: DataOptions) -> tuple[Mask, str]:
    if options.protocol == "domainbed" and labels[0] != UNLABELLED:
        return splits == TRAIN, 'DomainBed\'s "in" part (80%)'
    test = splits & TEST > 0
    if test.all() or not test.any():
        return np.ones(len(splits), bool), ALL_IMAGES
    return test, "the test split"


def _gaps(domain: Domain, classes: list[str], official: bool) -> list[str]:
    if domain.labels[0] == UNLABELLED:
        return [f"{domain.name} has no labels."] if classes else []
    parts = {"training": domain.train, "validation": domain.val, "test": domain.scored}
    present = domain.class_counts(len(classes)) > 0
    gaps = {domain.name: ~present}
    for name, part in parts.items():
        if name != "validation" or official:  # A seeded split leaves the smallest classes out.
            lacking = present & (domain.class_counts(len(classes), part) == 0)
            gaps[f"The {name} split of {domain.name}"] = lacking
    return [
        f"{whole} has no image of {some(list(compress(classes, lacking)))}."
        for whole, lacking in gaps.items()
        if lacking.any()
    ]


def _lookalikes(classes: list[str]) -> list[str]:
    alike = defaultdict(list)
    for name in classes:
        alike[spelling_key(name)].append(name)
    names = [" and ".join(map(repr, names)) for names in alike.values() if len(names) > 1]
    return [f"These count as different classes until renamed: {some(names)}."] if names else []


def _shared_groups(domains: list[Images]) -> list[str]:
    seen, shared = set[str](), set[str]()
    for images in domains:
        own = set(filter(None, images.groups))
        shared |= seen & own
        seen |= own
    warning = "These groups are in several domains, and do not validate a run that trains on them"
    return [f"{warning}: {some(sorted(shared))}."] if shared else []
