"""One training and its answers. They are kept under a key of all that they depend on, and so found again."""

import hashlib
import socket
import time
import traceback
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import msgspec
import numpy as np

import megusta_embeddings
import megusta_recommender
import megusta_training
from megusta_embeddings.cache import Embedded, embed_photos
from megusta_embeddings.encoder import Encoder
from megusta_embeddings.errors import MegustaError
from megusta_recommender.files import replacing
from megusta_recommender.home import Home
from megusta_recommender.model.model import Model
from megusta_training.encoders.learned import is_learned
from megusta_training.evaluation import served
from megusta_training.evaluation.exam import Answers
from megusta_training.experiments.city import City, Paper
from megusta_training.experiments.grid import ExperimentError
from megusta_training.learning import Split, learn
from megusta_training.preparing import Prepared
from megusta_training.settings import Settings

PARTS = ("validation", "test")
ARRAYS = ("lists", "new_lists", "score", "said_like")


@dataclass(frozen=True)
class Result:
    validation: Answers
    test: Answers
    seconds: float
    note: str = ""  # where a setting came to nothing


@dataclass(frozen=True)
class Trial:
    settings: Settings
    key: str
    folder: Path  # the experiment's

    @classmethod
    def of(cls, settings: Settings, fingerprint: str, folder: Path) -> Self:
        key = hashlib.sha256(msgspec.json.encode([settings, fingerprint, _code()])).hexdigest()
        return cls(settings, key, folder)

    @property
    def file(self) -> Path:
        return self.folder / "trials" / f"{self.key}.npz"

    @property
    def home(self) -> Home:
        """Shared by every trial, for its photo vectors."""
        return Home(self.folder / "shared")

    def finished(self) -> Result | None:
        try:
            with np.load(self.file) as kept:
                validation, test = (
                    Answers(self.key, "model", "", *(kept.get(f"{part}.{name}") for name in ARRAYS))
                    for part in PARTS
                )
                return Result(validation, test, float(kept["seconds"]), str(kept["note"]))
        except (FileNotFoundError, EOFError, ValueError, BadZipFile):
            return None

    def run(self, city: City) -> Result:
        """Whatever goes wrong is a `MegustaError`, so that the other trials go on."""
        self._check_files(city)
        try:
            result = self._result(city)
        except MegustaError:
            raise
        except Exception as error:
            details = self.file.with_suffix(".txt")
            details.write_text(traceback.format_exc())
            raise ExperimentError(f"{type(error).__name__}: {error} (more in {details})") from error
        arrays = {f"{part}.{name}": getattr(getattr(result, part), name) for part in PARTS for name in ARRAYS}
        with replacing(self.file) as draft, draft.open("wb") as file:
            answered = {name: array for name, array in arrays.items() if array is not None}
            np.savez(file, seconds=result.seconds, note=result.note, **answered)
        return result

    def _check_files(self, city: City) -> None:
        """Or a worker would skip the photos that it lacks, and its figures would be of other data."""
        needed = [self.file.parent, *(city.photos if self.settings.use_photos else ())]
        if missing := next((path for path in needed if not path.exists()), None):
            raise ExperimentError(
                f"{socket.gethostname()} cannot see {missing}. Every machine that runs trials needs the "
                "photos and the experiment's folder at the same paths."
            )

    def _result(self, city: City) -> Result:
        start = time.monotonic()
        prepared = Prepared.of(city.training, self.home, self.settings)
        material, encoder = prepared.material, prepared.encoder
        if prepared.embedded:
            city.check_unchanged(city.training.photos.paths, prepared.embedded)
        # Now, as a learned encoder's files may be cleared away by other trials while this one trains.
        shown = [self._shown(encoder, city, paper) for paper in (city.validation, city.test)]
        caveats = {
            "It was not fine-tuned: too few photos, or no epoch did better than the pretrained weights.": (
                self.settings.fine_tune and not (encoder and is_learned(encoder))
            ),
            "There were no review photos to copy.": self.settings.augment != "none" and not material.copies,
        }
        learned = learn(material, Split.of(material))
        validation = self._answers(learned.refitted, city.validation, shown[0])
        if city.left_out is not None:  # a test file is answered with signals from all of DATA
            dataset = replace(material.dataset, reviews=city.test.exam.dataset.reviews)
            learned = replace(learned, material=replace(material, dataset=dataset))
        test = self._answers(learned.refitted, city.test, shown[1])

        from megusta_training.backend import keras

        keras.backend.clear_session()  # or each trial's graphs would stay in memory
        note = " ".join(caveat for caveat, applies in caveats.items() if applies)
        return Result(validation, test, time.monotonic() - start, note)

    def _shown(self, encoder: Encoder | None, city: City, paper: Paper) -> Embedded | None:
        if not encoder or not paper.shown:
            return None
        embedded = embed_photos(list(paper.shown.values()), encoder, self.home.vector_cache)
        city.check_unchanged(paper.shown.values(), embedded)
        return embedded

    def _answers(self, model: Model, paper: Paper, shown: Embedded | None) -> Answers:
        answers = replace(served.of_model(model, paper.exam, "the trial", "model", ""), name=self.key)
        if not shown:
            return answers
        rows = np.array(list(paper.shown))[shown.readable]
        return served.with_photos_shown(answers, model, paper.exam, rows, model.look(shown.vectors))


@cache
def _code() -> str:
    """A digest of megusta's own source: a trial of other code is another trial."""
    content = hashlib.sha256()
    for package in (megusta_embeddings, megusta_recommender, megusta_training):
        for file in sorted(Path(*package.__path__).rglob("*.py")):
            content.update(file.read_bytes())
    return content.hexdigest()
