"""Camera-trap annotations in COCO's JSON form, beside one flat folder of images."""

import json
from collections import defaultdict

from scumble.data.benchmarks import Benchmark
from scumble.data.listing import Listing, absent_files
from scumble.data.locations import describe, read_text
from scumble.data.walk import Folder, Tree, safe_parts
from scumble.manifests.errors import ScumbleError


def read_camera_traps(tree: Tree, folder: Folder, benchmark: Benchmark) -> Listing:
    """The benchmark's locations and classes, with an image once for each class it shows."""
    files = tree.files("_annotations.json").values()
    if not files:
        raise ScumbleError(
            f"{tree.name} has {benchmark.title}'s images but no annotations. {benchmark.manual}"
        )
    entries = set[tuple[str, str, str]]()
    for location in files:
        text = read_text(location)
        try:
            entries |= _entries(json.loads(text))
        except (ValueError, LookupError, TypeError) as error:
            raise ScumbleError(
                f"{describe(location)} is not a whole annotation file. Download it again."
            ) from error
    rows = {name: row for row, name in enumerate(folder.names)}
    listing, absent = Listing(benchmark.name, notes=tree.notes), []
    for domain, label, name in sorted(entries):
        if domain not in benchmark.domains or label not in benchmark.classes:
            continue
        if (row := rows.get(name)) is None:
            absent.append(name)
            continue
        path = f"{domain}/{label}/{name}"
        listing.domain(domain).add(path, folder.locations[row], folder.stamps[row], label)
    if absent:
        raise absent_files(f"The annotation of {tree.name}", len(set(absent)), absent[0])
    return listing


def _entries(document: dict[str, list[dict[str, str]]]) -> set[tuple[str, str, str]]:
    names = {category["id"]: category["name"] for category in document["categories"]}
    labels = defaultdict(list)
    for annotation in document["annotations"]:
        labels[annotation["image_id"]].append(names[annotation["category_id"]])
    return {
        (f"location_{image['location']}", label, safe_parts(image["file_name"])[-1])
        for image in document["images"]
        for label in labels[image["id"]]
    }
