"""Compares the ways to turn a photo into a vector: frozen, fine-tuned, and the autoencoder.

They are tried on every set that has photos and a test.csv, and on reviews planted over every set of labelled
photos (NAME/train/CLASS and NAME/test/CLASS). Given a folder to work in, an interrupted run carries on:

    python -m benchmarks.approaches DATA WORK
"""

import logging
import multiprocessing
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.homes import data_sets
from benchmarks.table import Row, markdown
from benchmarks.trials import Outcome, on_new_restaurants, on_planted
from megusta_common.progress import log
from megusta_recommender.registry.home import Home
from megusta_training.encoders import AUTOENCODER, PRETRAINED
from megusta_training.evaluation.bootstrap import Statistic
from megusta_training.settings import Settings

FROZEN, TUNED = "resnet50", "resnet50, fine-tuned"
APPROACHES: dict[str, dict[str, Any]] = {
    **{name: {"encoder": name} for name in PRETRAINED},
    TUNED: {"encoder": FROZEN, "fine_tune": True},
    AUTOENCODER: {"encoder": AUTOENCODER},
}
THESIS = (FROZEN, TUNED, AUTOENCODER)
PLANTINGS = {AUTOENCODER: 2}  # its lead is small, and it learns once for both
# The trainings are cut shorter than by default, so that all of this takes an hour and a half on one core.
SHORTER: dict[str, dict[str, Any]] = {
    "default": {"tuning": {"epochs": 3, "most_photos": 1000}},
    "thesis": {"preset": "thesis", "tuning": {"epochs": 2, "most_photos": 300}},
    "noise": {
        "tuning": {"epochs": 2, "most_photos": 300, "blocks": 1},
        "network": {"id_dropout": [0.5], "photo_dropout": [0.5]},
    },
    "cold start": {
        "tuning": {"epochs": 2, "most_photos": 400},
        "autoencoder": {"epochs": 8, "most_photos": 1000},
        "network": {"id_dropout": [1.0], "photo_dropout": [1.0]},
    },
}


@dataclass(frozen=True)
class TrialRunner:
    """Runs each trial in a process of its own, and keeps its outcome in `work`."""

    work: Path

    def outcome(
        self, name: str, trial: Callable[..., Outcome], folder: Path, table: Any, *rest: Any
    ) -> Outcome:
        file = self.work / f"{folder.name}, {name}.json"
        if not file.exists():
            log.info("%s", file.stem)
            arguments = (trial, folder, self.work / "home", Settings.read(None, **table), *rest)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _show_progress) as fresh:
                file.write_bytes(msgspec.json.encode(fresh.submit(_in_home, *arguments).result()))
        return msgspec.json.decode(file.read_bytes(), type=Outcome)

    def planted(self, folder: Path) -> Iterator[Row]:
        for preset, names in (("default", APPROACHES), ("thesis", THESIS)):
            outcomes = {}
            for name in names:
                label, table = f"{name}, {preset} network", APPROACHES[name] | SHORTER[preset]
                outcomes[name] = ours = self.outcome(
                    label, on_planted, folder, table, False, PLANTINGS.get(name, 1)
                )
                work = f"{label}, on reviews planted over {folder.name}"
                yield _lead(work, _auc(ours, ours.scores), "shuffled photos", _auc(ours, ours.shuffled))
                if preset == "default":
                    yield from _beside(work, ours, outcomes[FROZEN], "probe accuracy")
            tuned, frozen = (_auc(outcomes[name], outcomes[name].scores) for name in (TUNED, FROZEN))
            yield _lead(
                f"{TUNED}, {preset} network, on reviews planted over {folder.name}", tuned, "frozen", frozen
            )

    def noise(self, folder: Path) -> Iterator[Row]:
        for name in THESIS:
            for augment in ("none", "minority"):
                label, table = (
                    f"{name}, augment {augment}",
                    APPROACHES[name] | SHORTER["noise"] | {"augment": augment},
                )
                ours = self.outcome(label, on_planted, folder, table, True, 1)
                auc = _auc(ours, ours.scores)
                chance = Statistic(auc.units, lambda _: 0.5, auc.units)
                yield _lead(f"{label}, on pure noise over {folder.name}", auc, "chance", chance)

    def new_restaurants(self, folder: Path) -> Iterator[Row]:
        outcomes = {
            name: self.outcome(name, on_new_restaurants, folder, table | SHORTER["cold start"])
            for name, table in APPROACHES.items()
        }
        for name, ours in outcomes.items():
            yield from _beside(f"{name} on {folder.name}", ours, outcomes[FROZEN], "rank_auc")


def run(data: Path, work: Path | None = None) -> list[Row]:
    labelled = [test.parent for test in sorted(data.glob("*/test/")) if test.with_name("train").is_dir()]
    pictured = [train.parent for train in data_sets(data) if (train / "photos").is_dir()]
    with tempfile.TemporaryDirectory() as scratch:
        runner = TrialRunner(work or Path(scratch))
        runner.work.mkdir(parents=True, exist_ok=True)
        parts = [(runner.planted, labelled), (runner.noise, labelled), (runner.new_restaurants, pictured)]
        return [row for part, folders in parts for folder in folders for row in part(folder)]


def _beside(work: str, ours: Outcome, frozen: Outcome, quality: str) -> Iterator[Row]:
    units = {
        "validation": f"{quality}, validation",
        "test": f"{quality}, test",
        "ms a photo": "CPU ms a photo",
    }
    for figure, unit in units.items():
        if figure in ours.figures:
            yield Row(work, ours.figures[figure], FROZEN, frozen.figures[figure], unit)
    yield Row(work, ours.seconds, FROZEN, frozen.seconds, "CPU s to train")
    yield Row(work, ours.megabytes, FROZEN, frozen.megabytes, "peak MB")


def _auc(outcome: Outcome, scores: list[list[float]]) -> Statistic:
    """Returns the mean AUC over plantings. It is the test photos that are resampled."""
    plantings = [(np.array(liked), np.array(each)) for liked, each in zip(outcome.liked, scores, strict=True)]

    def of(counts: Any) -> float:
        return float(np.mean([roc_auc_score(*each, sample_weight=counts) for each in plantings]))

    return Statistic(len(scores[0]), of, len(scores[0]))


def _lead(work: str, ours: Statistic, rival: str, theirs: Statistic) -> Row:
    return Row.of_lead(work, ours, rival, theirs, "AUC given the photo")


def _in_home(trial: Callable[..., Outcome], folder: Path, home: Path, *rest: Any) -> Outcome:
    return trial(folder, Home(home), *rest)  # a `Home` holds locks, so it cannot be sent to a process


def _show_progress() -> None:
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)


if __name__ == "__main__":
    _show_progress()
    print(markdown(run(*(Path(name).absolute() for name in sys.argv[1:]))))
