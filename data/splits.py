"""Dividing one domain into training and validation images, knowing nothing of the others."""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from scumble.manifests.hashes import Hashes, Indices, Mask, seeded_numbers

VALIDATION_SHARE = 0.1
DOMAINBED_SHARE = 0.2


def domainbed_holdout(count: int, trial_seed: int, domain_index: int) -> Mask:
    """DomainBed's "out" part of a domain whose images are in ImageFolder's order."""
    text = str((trial_seed, domain_index)).encode()
    seed = int(hashlib.md5(text, usedforsecurity=False).hexdigest(), 16) % 2**31
    out = np.zeros(count, bool)
    out[np.random.RandomState(seed).permutation(count)[: int(count * DOMAINBED_SHARE)]] = True
    return out


def stratified_holdout(hashes: Hashes, labels: Indices, groups: Sequence[str], seed: int) -> Mask:
    """About a tenth of each class, in whole units, and never a class's last training image.

    A unit is a set of images that are identical or share a group. Units are tried in the order
    of their seeded numbers, so neither the order of the rows nor the labels' values matter.
    """
    if not len(hashes):
        return np.zeros(0, bool)
    numbers = seeded_numbers(hashes, seed, "split")
    _, units, sizes = np.unique(
        _join_groups(numbers, groups), return_inverse=True, return_counts=True
    )
    # One entry for each class in each unit, ordered by unit.
    span = int(labels.max()) + 1
    entries, counts = np.unique(units * span + labels, return_counts=True)
    entry_units, entry_labels = np.divmod(entries, span)
    starts = np.flatnonzero(np.diff(entry_units, prepend=-1, append=-1)).tolist()
    label_of, count_of = entry_labels.tolist(), counts.tolist()
    totals, held = np.bincount(labels).tolist(), [0] * span
    taken = set[int]()

    def take(unit: int) -> bool:
        own = range(starts[unit], starts[unit + 1])
        if unit in taken or any(
            held[label_of[e]] + count_of[e] >= totals[label_of[e]] for e in own
        ):
            return False
        taken.add(unit)
        for entry in own:
            held[label_of[entry]] += count_of[entry]
        return True

    def take_smallest(candidates: Indices) -> None:
        any(map(take, candidates[np.argsort(sizes[candidates], kind="stable")].tolist()))

    # NumPy sorts narrow integers by radix, several times faster.
    by_label = np.argsort(entry_labels.astype(np.min_scalar_type(span)), kind="stable")
    classes = np.split(by_label, np.flatnonzero(np.diff(entry_labels[by_label])) + 1)
    # Units may span classes, so the order matters: rare classes first, then by content.
    smallest = np.full(span, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(smallest, labels, numbers)
    for own in sorted(classes, key=lambda e: (totals[label_of[e[0]]], smallest[label_of[e[0]]])):
        label = label_of[own[0]]
        wanted = int(totals[label] * VALIDATION_SHARE + 0.5)
        for entry, unit in zip(own.tolist(), entry_units[own].tolist(), strict=True):
            if held[label] >= wanted:
                break
            if count_of[entry] < 2 * (wanted - held[label]):  # It brings the class nearer.
                take(unit)
        if wanted and not held[label]:
            take_smallest(entry_units[own])
    if not taken:
        take_smallest(np.arange(len(sizes)))
    chosen = np.zeros(len(sizes), bool)
    chosen[list(taken)] = True
    return chosen[units]


def _join_groups(numbers: NDArray[np.uint64], groups: Sequence[str]) -> NDArray[np.uint64]:
    """Give one number to all images that groups and identical contents link together."""
    if not any(groups):
        return numbers
    leaders: dict[int, int] = {}

    def leader(number: int) -> int:
        while (above := leaders.get(number, number)) != number:
            leaders[number] = number = leaders.get(above, above)
        return number

    firsts: dict[str, int] = {}
    for number, group in zip(numbers.tolist(), groups, strict=True):
        if group:
            # The lowest bits choose the leader: the smallest number would favour large groups.
            pair = leader(number), leader(firsts.setdefault(group, number))
            first, second = sorted(pair, key=lambda n: (n & 0xFFFFFFFF, n))
            leaders[second] = first
    return np.array([leader(number) for number in numbers.tolist()], np.uint64)
