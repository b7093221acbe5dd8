"""Which settings belong to the two methods, and how a run's settings read as a name."""

from collections import Counter
from collections.abc import Mapping, Sequence

from scumble.data.options import DataOptions
from scumble.trainer.recipe import CopyUse, DreamConfig, Recipe
from scumble.trainer.results import Settings

COPY_SETTINGS = {*CopyUse.specs(), "copy_consistency", "style_sources"} - {
    "size",
    *DataOptions.specs(),
}
DREAM_SETTINGS = set(DreamConfig.specs())
SHARED_BY_BOTH = {"consistency", "temperature", "detach_clean"}
SAID_ELSEWHERE = {"mode", "p", "dream", "backbone", "protocol", "pretrained"}
ALWAYS_SAID = ("size", "epochs", "weights")


def is_plain(settings: Settings) -> bool:
    return settings["mode"] == "none" and not settings["dream"]


def without_methods(settings: Settings) -> Settings:
    return {k: v for k, v in settings.items() if k not in COPY_SETTINGS | DREAM_SETTINGS}


def in_use(settings: Settings) -> Settings:
    """Without the settings of a method that is off."""
    unused = (COPY_SETTINGS - {"mode"}) if settings["mode"] == "none" else set()
    if not settings["dream"]:
        shared = SHARED_BY_BOTH if settings.get("copy_consistency") else set()
        unused |= DREAM_SETTINGS - {"dream", *shared}
    return {name: value for name, value in settings.items() if name not in unused}


def as_text(value: object) -> str:
    if isinstance(value, bool | None):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def spelled(settings: Mapping[str, object]) -> list[str]:
    return [f"{name}={as_text(value)}" for name, value in settings.items()]


def name_variants(variants: Sequence[Settings]) -> tuple[list[str], Settings]:
    """A short name for each variant, and the settings that hold unless its name says otherwise."""
    used = [
        {name: value for name, value in in_use(variant).items() if name not in SAID_ELSEWHERE}
        for variant in variants
    ]
    defaults = {name: spec.default for name, spec in Recipe.specs().items()}
    usual, noteworthy = {}, {}
    for name in dict.fromkeys(name for settings in used for name in settings):
        counts = Counter(settings[name] for settings in used if name in settings)
        default = defaults.get(name)
        usual[name] = default if default in counts else counts.most_common(1)[0][0]
        if name in ALWAYS_SAID or (set(counts) != {default} and usual[name] is not None):
            noteworthy[name] = usual[name]
    names = [
        ", ".join([_method(variant), *spelled({k: v for k, v in own.items() if v != usual[k]})])
        for variant, own in zip(variants, used, strict=True)
    ]
    return names, noteworthy


def _method(settings: Settings) -> str:
    copies = [f"{settings['mode']} p={as_text(settings['p'])}"] * (settings["mode"] != "none")
    return " + ".join(copies + ["dream"] * settings["dream"]) or "plain"
