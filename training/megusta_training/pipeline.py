"""`train`, top to bottom: read, embed, split, learn, judge, publish."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import pandas as pd

from megusta_common.progress import log
from megusta_recommender.core.kernels import compile_all
from megusta_recommender.data.dataset import Dataset
from megusta_recommender.data.reader import read_data
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.version import write_photos, write_sources, write_version
from megusta_training.dataset.training_data import TrainingData
from megusta_training.dataset.training_set import TrainingSet
from megusta_training.evaluation import gate
from megusta_training.evaluation.page import write_report
from megusta_training.evaluation.record import Record, write_record
from megusta_training.evaluation.report import Report
from megusta_training.photo_embedding import EmbeddedData
from megusta_training.ranker.training import Split, learn
from megusta_training.settings import Settings


@dataclass(frozen=True)
class Outcome:
    version: str
    promoted: bool
    refusals: list[str]  # why it should not replace the current version; with any, it is left staged
    report: Report


def train(
    data: str | Path | pd.DataFrame,
    home: Home,
    settings: Settings,
    promote: bool = True,
    restaurants: pd.DataFrame | None = None,
    photos: pd.DataFrame | None = None,
) -> Outcome:
    dataset, reading = read_data(data, settings.data, restaurants, photos)
    for line in reading.lines():
        log.info("%s", line)
    with home.training_lock():
        given = TrainingData.of(dataset, home)
        with home.new_version() as folder:
            training_set, fingerprint, digests = _embedded_into(folder, given.trusted, home, settings)
            trained_model = learn(training_set, Split.of(training_set))
            record = Record(fingerprint, msgspec.to_builtins(trained_model.curves))
            report, refusals = gate.judge(folder.name, trained_model, record, given, home)
            served = replace(training_set.dataset, reviews=given.whole.reviews)
            model, facts = trained_model.refit(), gate.facts(report, refusals)
            write_version(folder, served, model, given.overlay.change, facts, has_photos=bool(digests))
            write_sources(folder, given.overlay.sources)
            home.photos.make_thumbnails(digests, training_set.dataset.photos.paths)
            write_record(folder, settings, record)
            write_report(report, folder)
        outcome = Outcome(folder.name, promote and not refusals, refusals, report)
        if outcome.promoted:
            home.promote(outcome.version)
        home.prune()
    compile_all()  # or the first server would, before it is ready
    _tell(outcome, home)
    return outcome


def _embedded_into(
    folder: Path, dataset: Dataset, home: Home, settings: Settings
) -> tuple[TrainingSet, str, list[str]]:
    """Also returns the data's fingerprint and the photos' digests. Their vectors are not held any longer."""
    embedded_data = EmbeddedData.of(dataset, home, settings)
    training_set, embedded = embedded_data.training_set, embedded_data.embedded
    if embedded_data.encoder and embedded:
        photo_features, user_key = training_set.photo_features, home.stores.user_keys()
        write_photos(folder, training_set.dataset, embedded_data.encoder, embedded, photo_features, user_key)
    return training_set, embedded_data.fingerprint, embedded.digests if embedded else []


def _tell(outcome: Outcome, home: Home) -> None:
    log.info("\n%s", outcome.report.summary())
    if outcome.promoted:
        log.info("Published %s in %s. It is now current.", outcome.version, home.path)
        return
    if outcome.refusals:
        log.warning("%s stays current:\n  %s", home.current_name(), "\n  ".join(outcome.refusals))
    command = shlex.join(["megusta", "promote", outcome.version, "--home", str(home.path)])
    log.info(
        "%s is staged. To make it current%s: %s", outcome.version, " anyway" * bool(outcome.refusals), command
    )
