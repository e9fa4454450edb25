"""Runs `train`: read, embed, split, fit signals, fit network, calibrate, evaluate, publish."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from megusta_common.progress import log
from megusta_recommender.core.kernels import compile_all
from megusta_recommender.data.dataset import Dataset
from megusta_recommender.data.reader import read_data
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.openings import write_openings
from megusta_recommender.registry.version import write_photos, write_sources, write_version
from megusta_training.dataset.out_of_fold import fit_signals
from megusta_training.dataset.splits import Split
from megusta_training.dataset.training_set import TrainingData, TrainingSet
from megusta_training.evaluation import gate
from megusta_training.evaluation.page import write_report
from megusta_training.evaluation.record import Record, write_record
from megusta_training.evaluation.report import Report
from megusta_training.photo_embedding import EmbeddedData
from megusta_training.ranker.training import calibrate, fit_networks
from megusta_training.search_indexing import write_search
from megusta_training.settings import Settings


@dataclass(frozen=True)
class Outcome:
    """Says what a training made, and whether that is now being served."""

    version: str
    promoted: bool
    refusals: list[str]  # why it should not replace the current version; with any, it is left staged
    report: Report


def train(
    source: str | Path | pd.DataFrame,
    home: Home,
    settings: Settings,
    promote: bool = True,
    restaurants: pd.DataFrame | None = None,
    photos: pd.DataFrame | None = None,
) -> Outcome:
    """Trains a new version in `home`, and with `promote` makes it current unless the gate refuses it."""
    dataset, reading = read_data(source, settings.data, restaurants, photos)
    for line in reading.lines():
        log.info("%s", line)
    with home.training_lock():
        data = TrainingData.of(dataset, home)
        with home.new_version() as folder:
            training_set, fingerprint, digests = _embed(data.trusted, home, settings, folder)
            split = Split.of(training_set)
            networks = fit_networks(fit_signals(training_set, split))  # the examples are too large to keep
            trained = calibrate(networks)
            record = Record(fingerprint, trained.curves)
            report, refusals = gate.evaluate(folder.name, trained, record, data, home, source)

            served = replace(training_set.dataset, events=data.whole.events, reviews=data.whole.reviews)
            model, facts = trained.refit(), gate.facts(report, refusals)
            write_version(folder, served, model, data.overlay.change, facts, has_photos=bool(digests))
            write_search(folder, data.whole, home, settings.search)
            write_sources(folder, data.overlay.sources)
            write_openings(folder, served, home)
            home.photos.make_thumbnails(digests, training_set.dataset.photos.paths)
            write_record(folder, settings, record)
            write_report(report, folder)
        outcome = Outcome(folder.name, promote and not refusals, refusals, report)
        if outcome.promoted:
            home.promote(outcome.version)
        home.prune()
    compile_all()  # or the first server would, before it is ready
    _log_outcome(outcome, home)
    return outcome


def _embed(
    dataset: Dataset, home: Home, settings: Settings, folder: Path
) -> tuple[TrainingSet, str, list[str]]:
    """Embeds the photos and writes their vectors to the version at once, so that they need not be held.

    Returns the training set, the data's fingerprint and the photos' digests.
    """
    data = EmbeddedData.of(dataset, home, settings)
    training_set, embedded = data.training_set, data.embedded
    if data.encoder and embedded:
        photo_features, user_key = training_set.photo_features, home.stores.user_keys()
        write_photos(folder, training_set.dataset, data.encoder, embedded, photo_features, user_key)
    return training_set, data.fingerprint(), embedded.digests if embedded else []


def _log_outcome(outcome: Outcome, home: Home) -> None:
    (log.warning if outcome.refusals else log.info)("\n%s", outcome.report.summary())
    if outcome.promoted:
        log.info("Published %s in %s. It is now current.", outcome.version, home)
        return
    if outcome.refusals:
        log.warning("%s stays current.", home.current_name())
    command = shlex.join(["megusta", "promote", outcome.version, "--home", home.location])
    anyway = " anyway" if outcome.refusals else ""
    log.info("%s is staged. To make it current%s: %s", outcome.version, anyway, command)
