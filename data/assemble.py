"""From a listing and its hashes to a Dataset: classes matched by name, each domain split."""

import unicodedata
from collections import defaultdict
from itertools import chain, compress
from pathlib import Path

import numpy as np

from scumble.data.benchmarks import Benchmark
from scumble.data.dataset import UNLABELLED, Dataset, Domain, Skipped
from scumble.data.faint import judge_faint
from scumble.data.index import index_images
from scumble.data.listing import NO_LABEL, TEST, VAL, Images, Listing
from scumble.data.names import fold, some, spelling_key
from scumble.data.options import DataOptions
from scumble.data.protocols import domainbed_splits, merge_test_copies, scored_images, train_and_val
from scumble.manifests.errors import ScumbleError
from scumble.manifests.hashes import Hashes, Indices, Mask


def assemble(
    listing: Listing, benchmark: Benchmark | None, options: DataOptions, source: Path, cache: Path
) -> Dataset:
    listed = sorted(listing.domains.values(), key=lambda images: images.name)
    locations = list(chain.from_iterable(images.locations for images in listed))
    stamps = list(chain.from_iterable(images.stamps for images in listed))
    all_hashes, all_faint, reasons = index_images(source, locations, stamps, cache)
    readable = np.ones(len(locations), bool)
    readable[list(reasons)] = False

    skipped, notes = list(listing.skipped), list(listing.notes)
    kept: list[tuple[Images, Hashes, Indices, Mask]] = []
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
        usable = usable & ~merge_test_copies(splits, hashes, usable)
        if options.protocol == "domainbed" and any(images.labels):
            # Unreadable files keep their places in the shuffle, as they do in DomainBed.
            counted = usable | ~readable[start:end]
            index = _domainbed_index(images.name, position, benchmark)
            splits[counted] = domainbed_splits(images.only(counted.tolist()), options, index)
        if usable.any():
            faint = all_faint[start:end][usable]
            kept.append((images.only(usable.tolist()), hashes[usable], splits[usable], faint))
        else:
            notes.append(f"{images.name} has no usable image, so it is left out.")
    if not kept:
        example = f" ({skipped[0].path}: {skipped[0].reason})" if skipped else ""
        raise ScumbleError(f"{source} holds no readable image{example}. Check the path and files.")

    classes, numbers = _classes([images for images, *_ in kept])
    domains, faults = [], []
    for images, hashes, splits, faint in kept:
        labels = np.fromiter(map(numbers.__getitem__, images.labels), np.int64, len(images))
        if benchmark and benchmark.validates_on_test and not (splits & VAL).any():
            splits = np.where(splits == TEST, TEST | VAL, splits)
        train, val = train_and_val(images, hashes, labels, splits, options, notes)
        scored, part = scored_images(labels, splits, options)
        aliases = benchmark.other_names(images.name) if benchmark else ()
        columns = images.paths, images.locations, hashes, labels, train, val, scored
        groups = images.groups if any(images.groups) else ()
        domains.append(Domain(images.name, *columns, part, aliases, groups))
        notes += _gaps(domains[-1], classes, official=bool((splits & VAL).any()))
        noted, faulted = judge_faint(domains[-1], faint)
        notes += noted
        faults += faulted
    notes += _lookalikes(classes) + _shared_groups([images for images, *_ in kept])
    dataset = Dataset(listing.name, classes, domains, skipped, notes, faults)
    notes += benchmark.differences(dataset) if benchmark else []
    return dataset


def _classes(domains: list[Images]) -> tuple[list[str], dict[str, int]]:
    """The class names in order, and the position of every spelling."""
    spellings = [label for images in domains for label in dict.fromkeys(images.labels) if label]
    names = {fold(label): unicodedata.normalize("NFC", label) for label in reversed(spellings)}
    positions = {key: position for position, key in enumerate(sorted(names))}
    numbers = {label: positions[fold(label)] for label in spellings}
    return [names[key] for key in positions], numbers | {NO_LABEL: UNLABELLED}


def _domainbed_index(name: str, position: int, benchmark: Benchmark | None) -> int:
    published = benchmark.published_name(name) if benchmark else None
    return list(benchmark.domains).index(published) if benchmark and published else position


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
