"""Runs one training, and stores its predictions under a key of all that they depend on."""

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
from megusta_common.errors import MegustaError
from megusta_common.files import atomic_write
from megusta_embeddings.cache import EmbeddedPhotos, embed_photos
from megusta_embeddings.encoder import Encoder
from megusta_recommender.ranking.model import Model
from megusta_recommender.registry.home import Home
from megusta_training.dataset.splits import Split
from megusta_training.encoders.gpu_encoder import accelerated
from megusta_training.encoders.learned import is_learned
from megusta_training.evaluation import inference
from megusta_training.evaluation.holdout import Predictions
from megusta_training.experiments.grid import ExperimentError
from megusta_training.experiments.splits import City, HeldOutSplit
from megusta_training.photo_embedding import EmbeddedData
from megusta_training.ranker.training import train_model
from megusta_training.settings import Settings

PARTS = ("validation", "test")
ARRAYS = ("lists", "new_lists", "score", "predicted_like")


@dataclass(frozen=True)
class Result:
    """Holds a trial's predictions for the validation and the test reviews."""

    validation: Predictions
    test: Predictions
    seconds: float
    note: str = ""  # where a setting came to nothing


@dataclass(frozen=True)
class Trial:
    """Identifies one training by its settings, its data and megusta's code."""

    settings: Settings
    key: str
    folder: Path  # the experiment's

    @classmethod
    def of(cls, settings: Settings, fingerprint: str, folder: Path) -> Self:
        key = hashlib.sha256(msgspec.json.encode([settings, fingerprint, _source_digest()])).hexdigest()
        return cls(settings, key, folder)

    @property
    def file(self) -> Path:
        return self.folder / "trials" / f"{self.key}.npz"

    @property
    def home(self) -> Home:
        """The HOME that every trial shares, for its photo vectors."""
        return Home(self.folder / "shared")

    def load_result(self) -> Result | None:
        """Returns the result of an earlier run, or None if there is none or it is damaged."""
        try:
            with np.load(self.file) as stored:
                validation, test = (
                    Predictions(self.key, "model", "", *(stored.get(f"{part}.{name}") for name in ARRAYS))
                    for part in PARTS
                )
                return Result(validation, test, float(stored["seconds"]), str(stored["note"]))
        except (FileNotFoundError, EOFError, ValueError, BadZipFile):
            return None

    def run(self, city: City) -> Result:
        """Trains, predicts and stores the result. Any failure is a `MegustaError`, so other trials go on."""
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
        with atomic_write(self.file) as draft, draft.open("wb") as file:
            present = {name: array for name, array in arrays.items() if array is not None}
            np.savez(file, seconds=result.seconds, note=result.note, **present)
        return result

    def _check_files(self, city: City) -> None:
        """Refuses a worker that lacks some photos: it would skip them, and measure other data."""
        needed = [self.file.parent, *(city.photos if self.settings.use_photos else ())]
        if missing := next((path for path in needed if not path.exists()), None):
            raise ExperimentError(
                f"{socket.gethostname()} cannot see {missing}. Every machine that runs trials needs the "
                "photos and the experiment's folder at the same paths."
            )

    def _result(self, city: City) -> Result:
        start = time.monotonic()
        embedded_data = EmbeddedData.of(city.training, self.home, self.settings)
        training_set, encoder = embedded_data.training_set, embedded_data.encoder
        if embedded_data.embedded:
            city.check_unchanged(city.training.photos.paths, embedded_data.embedded)
        # Now, as a learned encoder's files may be cleared away by other trials while this one trains.
        held_out = [self._embed_held_out(encoder, city, split) for split in (city.validation, city.test)]
        notes = []
        if self.settings.fine_tune and not (encoder and is_learned(encoder)):
            notes.append(
                "It was not fine-tuned: too few photos, or no epoch did better than the pretrained weights."
            )
        if self.settings.augment != "none" and not training_set.augmented:
            notes.append("There were no review photos to copy.")
        trained = train_model(training_set, Split.of(training_set))
        model = trained.refit()
        validation = self._predict(model, city.validation, held_out[0])
        if city.left_out is not None:  # a test file is predicted with signals from all of DATA
            dataset = replace(training_set.dataset, reviews=city.test.test_set.train.reviews)
            model = replace(trained, training_set=replace(training_set, dataset=dataset)).refit()
        test = self._predict(model, city.test, held_out[1])

        from megusta_training.backend import keras

        keras.backend.clear_session()  # or each trial's graphs would stay in memory
        return Result(validation, test, time.monotonic() - start, " ".join(notes))

    def _embed_held_out(
        self, encoder: Encoder | None, city: City, split: HeldOutSplit
    ) -> EmbeddedPhotos | None:
        if not encoder or not split.photos:
            return None
        paths = list(split.photos.values())
        embedded = embed_photos(paths, accelerated(encoder, len(paths)), self.home.vector_cache)
        city.check_unchanged(split.photos.values(), embedded)
        return embedded

    def _predict(self, model: Model, split: HeldOutSplit, photos: EmbeddedPhotos | None) -> Predictions:
        test = split.test_set
        predictions = replace(inference.predict_model(model, test, "the trial", "model", ""), name=self.key)
        if not photos:
            return predictions
        rows = np.array(list(split.photos))[photos.readable]
        features = model.photo_projection(photos.vectors)
        return inference.rescore_with_photos(predictions, model, test, rows, features)


@cache
def _source_digest() -> str:
    """Hashes megusta's own source, as a trial of other code is another trial."""
    content = hashlib.sha256()
    for package in (megusta_embeddings, megusta_recommender, megusta_training):
        for file in sorted(Path(*package.__path__).rglob("*.py")):
            content.update(file.read_bytes())
    return content.hexdigest()
