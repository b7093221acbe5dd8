"""The leakage gate: the one place that decides which pairs a set of sources may use."""

from collections.abc import Sequence

from scumble.manifests.errors import ScumbleError
from scumble.manifests.pair import Look, Pair, Side


def eligible_pairs(
    sources: Sequence[Side],
    mode: str,
    look: Look,
    paintings: Side | None = None,
    style_sources: Sequence[str] | None = None,
) -> list[Pair]:
    """The pairs whose two sides are both sources, or a source and the paintings.

    Keys are computed from the sources' own hashes, so no other domain's pair can be reached.
    """
    names = [source.name for source in sources]
    for name in style_sources or ():
        if name not in names:
            raise ScumbleError(
                f"{name} is not a source, so its styles would leak into training. "
                f"Choose --style-sources from: {', '.join(names)}."
            )
    styles = [side for side in sources if side.name in (style_sources or names) and len(side.pool)]
    if mode == "painting" and paintings:
        if style_sources:
            raise ScumbleError("--style-sources means nothing with paintings. Leave one out.")
        return [Pair(source, paintings, look) for source in sources]
    if not styles:
        raise ScumbleError(
            f"There are no training images in {', '.join(style_sources or names)} to take styles "
            "from. Use --mode painting with --paintings DIR."
        )
    if mode == "intra":
        return [Pair(side, side, look) for side in styles]
    if len(sources) < 2:
        raise ScumbleError(
            f"Mode inter takes styles from another source, but {names[0]} is the only one. "
            "Use --mode intra, or --mode painting with --paintings DIR."
        )
    return [Pair(a, b, look) for a in sources for b in styles if a is not b]
