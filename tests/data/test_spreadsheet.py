import csv
import io
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from scumble.data.spreadsheet import read_spreadsheet
from scumble.manifests.errors import ScumbleError
from tests.data.builders import by_folders, counts, grid, labelled, load, tree, write

PATHS = [*grid("xy", "ab"), "x/a/é, (1); 2.png"]
ROWS = [["path", "label", "domain"], *([path, path[2], path[0]] for path in PATHS)]
FUZZ = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def text(rows=ROWS, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue()


def with_paths(change):
    return text([ROWS[0], *([change(path), *rest] for path, *rest in ROWS[1:])])


FORMS = {
    "plain": text(lineterminator="\n"),
    "excel": "\ufeff" + text(),
    "old mac": text(lineterminator="\r"),
    "semicolons": "sep=;\n" + text(delimiter=";"),
    "tabs": text(delimiter="\t"),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "title and empty rows": text([["My images", "", ""], [], *ROWS[:3], ["", "", ""], *ROWS[3:]]),
    "other headings": text([[" File Name", "CLASS", "Domain "], *ROWS[1:]]),
    "other order": text([row[::-1] for row in ROWS]),
    "index and empty columns": text([[n or "", *row, ""] for n, row in enumerate(ROWS)]),
    "padded": text([[f"{cell} " for cell in row] for row in ROWS]),
    "pasted twice": text(ROWS * 2),
    "backslashes": with_paths(lambda path: ".\\" + path.replace("/", "\\")),
    "another machine": with_paths(lambda path: f"/mnt/old/set/{path}"),
    "a windows machine": with_paths(lambda path: f"C:/Users/me/{path}".replace("/", "\\")),
    "accents apart": with_paths(lambda path: path.replace("é", "e\u0301")),
}


@pytest.fixture
def table(root):
    return tree(root, PATHS) / "images.csv"


@pytest.mark.parametrize("form", FORMS)
def test_every_way_of_saving_gives_the_same_dataset(table, form):
    dataset = load(write(table, FORMS[form]))
    assert (labelled(dataset), dataset.notes) == (by_folders(PATHS), [])


@pytest.mark.parametrize("prefix", ["../", "{root}/"])
def test_paths_outside_the_folder_stay_safe_to_export(table, root, prefix):
    content = with_paths(lambda path: prefix.format(root=root) + path)
    paths = labelled(load(write(root / "tables/images.csv", content)))
    assert len(paths) == len(PATHS)
    assert not any(path.startswith("/") or ".." in path for path in paths)


def test_the_split_column_is_followed(table):
    splits = ["split", "train", "Validation", "", "TEST"]
    write(table, text([[*row, split] for row, split in zip(ROWS, splits, strict=False)]))
    assert counts(load(table)) == {"x": (4, 2, 1, 1)}


def test_a_group_never_straddles_training_and_validation(root):
    paths = grid("ab", count=20)
    rows = [[path, path[0], number % 10] for number, path in enumerate(paths)]
    write(tree(root, paths) / "images.csv", text([["path", "label", "group"], *rows]))
    for seed in range(3):
        [domain] = load(root / "images.csv", split_seed=seed).domains
        assert len({row[2] for row, val in zip(rows, domain.val, strict=True) if val}) == 1
        assert domain.val.sum() == 4
    with pytest.raises(ScumbleError, match="would divide the groups"):
        load(root / "images.csv", protocol="domainbed")


def test_a_column_that_might_be_the_domain_is_pointed_out(table):
    dataset = load(write(table, text([["path", "label", "site"], *ROWS[1:]])))
    assert counts(dataset).keys() == {"images"}
    assert "no column domain" in dataset.notes[0] and "site" in dataset.notes[0]


def test_a_row_without_a_label_is_skipped(table):
    [skipped] = load(write(table, text([*ROWS[:-1], [PATHS[-1], "", "x"]]))).skipped
    assert skipped.path == PATHS[-1] and "no label" in skipped.reason


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header"),
        (text(ROWS[1:]), "no header"),
        (text(ROWS[:1]), "no readable image"),
        (text().encode("cp1252"), "CSV UTF-8"),
        ("path,label,label\n", "two columns called label"),
        ("path,label\nno.png,a\nx/a/0.png,a\nx,a", "2 files .* starting with no.png on line 2"),
        ("path,label\n/old/x/a/0.png,a\n/old/z/x/a/1.png,a", "1 file that does not exist"),
        ("path,label\nx/a/0.png,a,b", "Line 2 .* more cells"),
        ('path,label\nx/a/0.png,"a\nx/a/1.png,a\n', "Line 2 .* quotation mark"),
        ("path,label\nx/a/0.png,a\nx/a/0.png,b", "Line 3 .* another label"),
        ("path,domain\nx/a/0.png,x\nx/a/1.png,", "Line 3 .* no domain"),
        ("path,split\nx/a/0.png,2", "Line 2 .* train, val or test"),
        ("path,label,split,group\nx/a/0.png,a,train,p\nx/a/1.png,a,val,p", "train and val: p"),
    ],
)
def test_a_table_that_cannot_be_followed_names_the_cause(table, content, message):
    with pytest.raises(ScumbleError, match=message):
        load(write(table, content))


PIECES = st.sampled_from([*',;\t"\r\n\0/\\ #', "path", "label", "split", "..", "C:", PATHS[0]])


@FUZZ
@given(st.sampled_from(["", "path,label\n"]), st.lists(PIECES | st.text(max_size=2), max_size=15))
def test_any_text_gives_a_listing_or_a_message(table, header, pieces):
    with suppress(ScumbleError):
        listing = read_spreadsheet(write(table, header + "".join(pieces)))
        assert all(set(images.paths) <= set(PATHS) for images in listing.domains.values())


@FUZZ
@given(st.text(st.characters(exclude_categories=["C"]), min_size=1), st.sampled_from(",;\t"))
def test_any_label_comes_back_as_written(table, label, separator):
    write(table, text([["path", "label"], [PATHS[0], label]], delimiter=separator))
    assert read_spreadsheet(table).domain("images").labels == [label.strip()]
