"""A report as one HTML page that needs no other file. It is built as a tree, so text stays text."""

import base64
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from scumble.trainer.comparison import LEAVE_ONE_OUT, Document
from scumble.trainer.report_text import LEGEND, Sheet, as_sheet, figure, gain, printable
from scumble.trainer.results import Mistake, Score

KEY = "In the curves, each colour is a seed, and a dot marks the epoch that was kept."
CLASSES_SHOWN = 12
MISTAKES_SHOWN = 12
WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 300, 190, 38, 290, 10, 165


def as_html(report: Document, scores: Sequence[Score]) -> bytes:
    by_file = {(str(score.file), score.target): score for score in scores}
    main = _tag("main", _tag("h1", "scumble report"), _tag("p", LEGEND, " ", KEY, class_="aside"))
    for table in report["tables"]:
        sheet = as_sheet(table)
        section = _tag("section", _tag("h2", sheet.title), _tag("p", sheet.caption, class_="aside"))
        section.extend([_table(sheet), *(_tag("p", note, class_="aside") for note in sheet.notes)])
        for row in table["rows"]:
            if row["sources"] or table["setting"] == LEAVE_ONE_OUT:  # Not a matrix's mean.
                section.append(_details(row, by_file))
        main.append(section)
    main.extend(_tag("p", note, class_="aside") for note in report["notes"])
    frame = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    return frame.replace("<main></main>", tostring(main, "unicode", method="html")).encode()


def _tag(name: str, *content: Element | str, **attributes: object) -> Element:
    """`content` is text, elements, or text and then elements."""
    named = {key.rstrip("_").replace("_", "-"): printable(str(v)) for key, v in attributes.items()}
    element = Element(name, named)
    element.text = printable("".join(part for part in content if isinstance(part, str)))
    element.extend(part for part in content if isinstance(part, Element))
    return element


def _table(sheet: Sheet) -> Element:
    def line(name: str, texts: list[str], kind: str) -> Element:
        kinds = ["name"] * sheet.labels + ["figure"] * (len(texts) - sheet.labels)
        cells = (_tag(name, text, class_=k) for text, k in zip(texts, kinds, strict=True))
        return _tag("tr", *cells, class_=kind)

    lines = (
        line("td", texts, "quoted" if at in sheet.quoted else "ours")
        for at, texts in enumerate(sheet.lines)
    )
    table = _tag("table", line("th", sheet.header, "head"), *lines, class_="scores")
    return _tag("div", table, class_="wide")


def _details(row: Document, by_file: dict[tuple[str, str], Score]) -> Element:
    trained = f", trained on {', '.join(row['sources'])}" if row["sources"] else ""
    hint = _tag("span", "curves, confusion and mistakes", class_="aside")
    details = _tag("details", _tag("summary", row["method"] + trained, hint))
    for target, cell in row["targets"].items():
        scores, star = [by_file[file, target] for file in cell["results"]], row["oracle"]
        gained = f", gain {text}" if (text := gain(cell, star)) else ""
        losses = _curves(scores, "Loss: training (dashed) and validation", "loss", "val_loss")
        accuracies = _curves(scores, "Source validation accuracy", "val_accuracy")
        details.append(_tag("h3", f"{target}: {figure(cell, star)}{gained}"))
        details.append(_tag("div", *losses, *accuracies, _confusion(scores), class_="panels"))
        details.append(_tag("div", *_mistakes(scores), class_="mistakes"))
    return details


def _curves(scores: Sequence[Score], title: str, *names: str) -> Iterator[Element]:
    """A line for each run and name."""
    lines = [
        (
            score,
            name,
            [(x, y) for e in score.history if (x := e["epoch"]) and (y := e[name]) is not None],
        )
        for score in scores
        for name in names
    ]
    points = [point for *_, line in lines for point in line]
    if not points:
        return
    last, percent = max(2, *(x for x, _ in points)), names == ("val_accuracy",)
    ticks = _ticks(min(y for _, y in points), max(y for _, y in points))

    def place(x: float, y: float) -> tuple[float, float]:
        across, up = (x - 1) / (last - 1), (y - ticks[0]) / (ticks[-1] - ticks[0])
        return round(LEFT + across * (RIGHT - LEFT), 1), round(BOTTOM - up * (BOTTOM - TOP), 1)

    chart = _tag("svg", viewBox=f"0 0 {WIDTH} {HEIGHT}", role="img", aria_label=title)
    for tick in ticks:
        level, text = place(1, tick)[1], f"{100 * tick:.4g}%" if percent else f"{tick:.4g}"
        chart.append(_tag("line", x1=LEFT, x2=RIGHT, y1=level, y2=level))
        chart.append(_tag("text", text, x=LEFT - 6, y=level + 3, text_anchor="end"))
    for left, text in ((LEFT, "1"), ((LEFT + RIGHT) / 2, "epoch"), (RIGHT, f"{last:g}")):
        chart.append(_tag("text", text, x=left, y=HEIGHT - 8, text_anchor="middle"))
    for score, name, line in lines:
        kind = f"{name} run{scores.index(score) % 4}"
        path = " ".join("{},{}".format(*place(*point)) for point in line)
        seed = _tag("title", f"seed {score.seeds[0]}")
        chart.append(_tag("polyline", seed, points=path, class_=kind))
        for x, y in (place(*point) for point in line if point[0] == score.selected_epoch):
            chart.append(_tag("circle", cx=x, cy=y, r=3, class_=kind))
    yield _tag("figure", _tag("figcaption", title), chart)


def _ticks(low: float, high: float) -> list[float]:
    """Round numbers that span the range."""
    least = max(high / 4 - low / 4, abs(high) / 1000, 0.005)
    unit = 10.0 ** math.floor(math.log10(least))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= least)
    last = math.ceil(high / step)
    return [step * at for at in range(min(math.floor(low / step), last - 1), last + 1)]


def _confusion(scores: Sequence[Score]) -> Element:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for score in scores:
        for label, guesses in score.confusion.items():
            counts[label].update(guesses)
    totals = {label: max(guesses.total(), 1) for label, guesses in counts.items()}
    labels = sorted(sorted(counts, key=lambda c: counts[c][c] / totals[c])[:CLASSES_SHOWN])
    guessed = Counter[str]()
    for label in labels:
        guessed.update({guess: n for guess, n in counts[label].items() if guess not in labels})
    columns = labels + [guess for guess, _ in guessed.most_common(CLASSES_SHOWN // 2)]

    header = _tag("tr", _tag("td"), *(_tag("th", _tag("span", c), title=c) for c in columns))
    table = _tag("table", header, class_="confusion")
    for label in labels:
        line = _tag("tr", _tag("th", label, title=label))
        for guess in columns:
            share = counts[label][guess] / totals[label]
            kind = ("right" if guess == label else "wrong") + " dark" * (share > 0.6)
            text, hint = f"{100 * share:.0f}" if share else "", f"{counts[label][guess]:,} images"
            line.append(_tag("td", text, class_=kind, style=f"--share:{share:.2f}", title=hint))
        table.append(line)
    part = f", for the {len(labels)} worst classes" if len(labels) < len(counts) else ""
    return _tag("figure", _tag("figcaption", f"Percent of each class (row) by answer{part}"), table)


def _mistakes(scores: Sequence[Score]) -> Iterator[Element]:
    """The most confident wrong answers of any seed, each image once."""
    found = [(mistake, score) for score in scores for mistake in score.mistakes]
    worst: dict[str, tuple[Mistake, Score]] = {}
    for mistake, score in sorted(found, key=lambda pair: -pair[0].confidence):
        worst.setdefault(mistake.path, (mistake, score))
    for mistake, score in list(worst.values())[:MISTAKES_SHOWN]:
        picture = _tag("div", mistake.path, class_="absent")
        if jpeg := score.thumbnail(mistake):
            picture = _tag("img", alt=mistake.path)
            picture.set("src", f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}")
        caption = _tag("figcaption", mistake.label, _tag("span", f"as {mistake.predicted}"))
        confidence = _tag("small", f"{mistake.confidence:.0%}")
        yield _tag("figure", picture, confidence, caption, title=mistake.path)
