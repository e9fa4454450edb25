"""Reads an experiment's file: the settings that every trial shares, and the stages that vary some."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from megusta_common.errors import MegustaError
from megusta_recommender.data.report import pluralise
from megusta_training.encoders import ENCODERS
from megusta_training.evaluation.report import SelectionMetric
from megusta_training.settings import Settings, SettingsError, overlaid

MOST_TRIALS = 10_000
SHIPPED = {file.stem: file for file in Path(__file__).parent.glob("*.toml")}

Table = dict[str, Any]  # settings as a TOML file has them


class ExperimentError(MegustaError):
    """Says why an experiment, or one of its trials, cannot run."""


@dataclass(frozen=True)
class Choice:
    """Describes one trial of a stage, by the settings that it changes."""

    name: str
    changes: Table


class Stage(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Describes one round of the search: each variant, with every combination of the values in `vary`."""

    name: str
    variants: dict[str, Table] = {}
    vary: Table = {}

    def axes(self) -> list[list[Choice]]:
        variants = [Choice(name, changes) for name, changes in self.variants.items()]
        return [*([variants] if variants else []), *_axes(self.vary, ())]

    def size(self) -> int:
        return math.prod(map(len, self.axes()))

    def choices(self) -> list[Choice]:
        return [
            Choice(
                ", ".join(each.name for each in combination),
                reduce(overlaid, (each.changes for each in combination)),
            )
            for combination in itertools.product(*self.axes())
        ]


class Grid(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Describes a whole experiment, as its TOML file does."""

    stages: Annotated[list[Stage], Meta(min_length=1)]
    settings: Table = {}
    choose_by: SelectionMetric = "ndcg10"
    review_photos: bool = False  # whether a held-out review is scored with its own photo shown
    held_out: Annotated[float, Meta(gt=0, le=0.25)] = 0.1  # for validation, and as much again for the test
    seed: Annotated[int, Meta(ge=0, lt=2**31)] = 0  # of which reviews those are
    data: list[str] = []
    tests: list[str] = []

    @classmethod
    def read(cls, source: str | Path | Mapping[str, Any]) -> "Grid":
        """Reads a file, a shipped grid by its name, or a file's content, and checks all of its settings."""
        name, folder = "The experiment", Path()
        try:
            if isinstance(source, Mapping):
                text = msgspec.toml.encode(dict(source))  # so that it holds only what winner.toml can
            else:
                file = _find_file(source)
                name, folder, text = str(file), file.parent, file.read_bytes()
            grid = msgspec.toml.decode(text, type=cls)
            grid._check()
        except (TypeError, ValueError) as error:
            raise ExperimentError(f"{name}: {error}") from None
        data, tests = (
            [str(folder / Path(each).expanduser()) for each in paths] for paths in (grid.data, grid.tests)
        )
        return msgspec.structs.replace(grid, data=data, tests=tests)

    def size(self) -> int:
        return sum(stage.size() for stage in self.stages)

    def plan(self, cities: int) -> str:
        """Says in words how many trials each stage has."""
        others = max(cities - 1, 0)
        total = f"{pluralise(self.size() + others, 'trial')}; one that repeats another is not trained again."
        stages = [f"{stage.name}: {stage.size():,}" for stage in self.stages]
        return "\n  ".join([total, *stages, *[f"the winner on other data: {others}"] * bool(others)])

    def _check(self) -> None:
        if self.size() > MOST_TRIALS:
            raise ValueError(
                f"{self.size():,} trials are past the limit of {MOST_TRIALS:,}. Use more stages."
            )
        _check_settings(self.settings, "[settings]")
        for stage in self.stages:
            if not stage.axes():
                raise ValueError(f"the stage {stage.name!r} has neither `vary` nor `variants`")
            for choice in stage.choices():
                where = f"the stage {stage.name!r}, with {choice.name}"
                if "data" in choice.changes:
                    raise ValueError(
                        f"{where}: `data` cannot vary, as all trials are scored on the same reviews"
                    )
                _check_settings(overlaid(self.settings, choice.changes), where)


def settings_of(table: Table) -> Settings:
    return Settings.read(None, None, **table)


def _check_settings(table: Table, where: str) -> None:
    try:
        if unknown := [name for name in table if name not in Settings.__struct_fields__]:
            raise SettingsError(f"there is no setting called `{unknown[0]}`")
        if (encoder := settings_of(table).encoder) not in ENCODERS:
            raise SettingsError(f"`encoder` takes {', '.join(ENCODERS)}; not {encoder!r}")
    except SettingsError as error:
        raise ValueError(f"{where}: {str(error).removeprefix('Settings: ')}") from None


def _find_file(source: str | Path) -> Path:
    file = Path(source).expanduser()
    if file.is_dir() or not file.exists():
        if str(source) not in SHIPPED:
            raise ValueError(
                f"there is no file {source}. Those that come with megusta: {', '.join(SHIPPED)}."
            )
        return SHIPPED[str(source)]
    return file


def _axes(vary: Table, within: tuple[str, ...]) -> Iterator[list[Choice]]:
    for name, values in vary.items():
        path = (*within, name)
        if isinstance(values, dict):
            yield from _axes(values, path)
        elif isinstance(values, list) and values:
            yield [Choice(f"{name} {_format_value(value)}", _nested(path, value)) for value in values]
        else:
            raise ValueError(f"`vary.{'.'.join(path)}` must be a list of the values to try")


def _nested(path: tuple[str, ...], value: Any) -> Table:
    return {path[0]: _nested(path[1:], value) if path[1:] else value}


def _format_value(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
