"""`train`, top to bottom: read, embed, split, learn, judge, publish."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import pandas as pd

from megusta_embeddings.progress import log
from megusta_recommender.data.dataset import Dataset
from megusta_recommender.data.reader import read_data
from megusta_recommender.home import Home
from megusta_recommender.model.kernels import compile_all
from megusta_recommender.version import write_photos, write_sources, write_version
from megusta_training.evaluation import gate
from megusta_training.evaluation.page import write_report
from megusta_training.evaluation.record import Record, write_record
from megusta_training.evaluation.report import Report
from megusta_training.learning import Split, learn
from megusta_training.material import Material
from megusta_training.preparing import Prepared
from megusta_training.settings import Settings
from megusta_training.training_data import TrainingData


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
            material, fingerprint, digests = _embedded_into(folder, given.trusted, home, settings)
            learned = learn(material, Split.of(material))
            record = Record(fingerprint, msgspec.to_builtins(learned.curves))
            report, refusals = gate.judge(folder.name, learned, record, given, home)
            served = replace(material.dataset, reviews=given.whole.reviews)
            write_version(
                folder, served, learned.refitted, given.overlay.change, gate.facts(report, refusals)
            )
            write_sources(folder, given.overlay.sources)
            home.photos.make_thumbnails(digests, material.dataset.photos.paths)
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
) -> tuple[Material, str, list[str]]:
    """Also returns the data's fingerprint and the photos' digests. Their vectors are not held any longer."""
    prepared = Prepared.of(dataset, home, settings)
    material, embedded = prepared.material, prepared.embedded
    if prepared.encoder and embedded:
        looks, user_key = material.photo_looks, home.stores.user_keys()
        write_photos(folder, material.dataset, prepared.encoder, embedded, looks, user_key)
    return material, prepared.fingerprint, embedded.digests if embedded else []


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
