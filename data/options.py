"""Options declared once: a field here is a keyword, a recipe key and a command-line flag."""

import difflib
import json
import math
import os
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import cache
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Literal, Self, Union, get_args, get_origin, get_type_hints

from scumble.manifests.errors import ScumbleError

TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
LARGEST = 1e12
MAX_SEED = 2**32 - 1


def option[T](
    default: T,
    help: str,
    low: float = -math.inf,
    high: float = math.inf,
    choices: tuple[str, ...] = (),
) -> T:
    """A dataclass field. Its choices may also come from a Literal annotation."""
    metadata = {"help": help, "low": low, "high": high, "choices": choices}
    return field(default=default, metadata=metadata)


def flag_for(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_flags(options: Mapping[str, object]) -> str:
    return shlex.join(word for name, v in options.items() for word in (flag_for(name), str(v)))


@dataclass(frozen=True)
class OptionSpec:
    name: str
    kind: type
    choices: tuple[str, ...]
    default: Any
    help: str
    low: float
    high: float

    @property
    def flag(self) -> str:
        return flag_for(self.name)

    def checked(self, value: Any) -> Any:
        if value is None and self.default is None:
            return None
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if isinstance(value, str) and self.kind is not str:  # People quote numbers in files.
            with suppress(ValueError):
                value = json.loads(value.lower())
        if self.choices and isinstance(value, str):
            value = value.lower()
        if self.choices and value not in self.choices:
            raise self._refusal(value, "one of " + ", ".join(self.choices))
        accepted = {int: Integral, float: Real}.get(self.kind, self.kind)  # NumPy's numbers too
        fits = isinstance(value, accepted) and isinstance(value, bool) == (self.kind is bool)
        if not fits:
            raise self._refusal(value, TYPE_NAMES[self.kind])
        if self.kind in (int, float) and not self.low <= value <= min(self.high, LARGEST):
            if self.high == math.inf:
                raise self._refusal(value, f"at least {self.low:g} and at most {LARGEST:g}")
            raise self._refusal(value, f"between {self.low:.10g} and {self.high:.10g}")
        return self.kind(value)

    def _refusal(self, value: object, wanted: str) -> ScumbleError:
        return ScumbleError(f"{self.name} is {value!r}, but {self.flag} must be {wanted}.")


@dataclass(frozen=True, kw_only=True)
class Options:
    """A frozen group of options, each checked against its annotation and its range."""

    def __post_init__(self) -> None:
        for name, spec in self.specs().items():
            object.__setattr__(self, name, spec.checked(getattr(self, name)))

    @classmethod
    @cache
    def specs(cls) -> dict[str, OptionSpec]:
        hints, specs = get_type_hints(cls), {}
        for entry in fields(cls):
            hint = hints[entry.name]
            if get_origin(hint) in (Union, UnionType):
                [hint] = set(get_args(hint)) - {NoneType}
            details = {"name": entry.name, "kind": hint, "default": entry.default, **entry.metadata}
            if get_origin(hint) is Literal:
                details |= {"kind": str, "choices": get_args(hint)}
            specs[entry.name] = OptionSpec(**details)
        return specs

    @classmethod
    def create(cls, values: Mapping[str, Any]) -> Self:
        """Build from names that a user typed, refusing unknown ones."""
        for name in sorted(values.keys() - cls.specs().keys()):
            close = difflib.get_close_matches(name, cls.specs(), n=1)
            hint = f"Did you mean {close[0]}?" if close else f"Use {', '.join(cls.specs())}."
            raise ScumbleError(f"There is no option {name!r}. {hint}")
        return cls(**values)

    @classmethod
    def take(cls, values: dict[str, Any]) -> Self:
        """Build from this group's names in `values`, and remove them from it."""
        return cls(**{name: values.pop(name) for name in cls.specs() if name in values})

    def changed(self, group: "type[Options]") -> dict[str, Any]:
        """The options of `group` that differ from their defaults."""
        values = {name: getattr(self, name) for name in group.specs()}
        return {name: v for name, v in values.items() if v != group.specs()[name].default}


@dataclass(frozen=True, kw_only=True)
class DataOptions(Options):
    """How a dataset is read and split."""

    layout: Literal["auto", "domains", "classes", "unlabelled"] = option(
        "auto", "What the top folders are, when the tree alone cannot say."
    )
    protocol: Literal["papers", "domainbed"] = option(
        "papers", "Official splits or else 90/10, as in both papers, or DomainBed's 80/20."
    )
    split_seed: int = option(0, "Seed of the training and validation split.", 0, MAX_SEED)


@dataclass(frozen=True, kw_only=True)
class StylizeConfig(DataOptions):
    """Which stylized copies are meant."""

    mode: Literal["auto", "none", "inter", "intra", "painting"] = option(
        "auto",
        "Take styles from other domains (inter), the same one (intra) or --paintings. "
        "auto is painting if they are given, intra with one source, and otherwise inter.",
    )
    paintings: str | None = option(None, "Folder or zip file of style images.")
    copies: int = option(1, "Copies of each image per style domain.", 1, 256)
    strength: float = option(1.0, "0 keeps the content, 1 takes the whole style.", 0, 1)
    size: int = option(224, "Images are resized whole to this many pixels a side.", 16, 2048)
    stylizer: str = option(
        "base", "base, small, a .safetensors file, or a folder of classic AdaIN weights."
    )
    style_seed: int = option(0, "Seed that pairs images with styles.", 0, MAX_SEED)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mode == "painting" and not self.paintings:
            raise ScumbleError(
                "Painting mode needs style images. Add --paintings DIR (PAINTINGS=DIR with make)."
            )


@dataclass(frozen=True, kw_only=True)
class Runtime(Options):
    """Where and how work runs. None of it changes which result is meant."""

    cache: str | None = option(None, "Cache folder.  [default: $SCUMBLE_CACHE or ./cache]")
    device: str | None = option(
        None, "cpu, mps, cuda, or a list such as cuda:0,cuda:2.  [default: the best present]"
    )


@dataclass(frozen=True, kw_only=True)
class Compiling(Runtime):
    compile: bool | None = option(
        None, "Use torch.compile.  [default: on CUDA, when the job is long enough to repay it]"
    )
