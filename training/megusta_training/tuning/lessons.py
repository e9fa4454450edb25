"""An encoder for one data set: learned in HOME's workshop, unless it was learned from the same before."""

import hashlib
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from megusta_embeddings.cache import digest
from megusta_embeddings.decoding import PhotoError, read_photo
from megusta_embeddings.encoder import Encoder
from megusta_embeddings.errors import MegustaError
from megusta_embeddings.progress import log
from megusta_recommender.files import flush
from megusta_recommender.home import Home
from megusta_recommender.model.arrays import Mask
from megusta_recommender.workshop import CHECKPOINT, ENCODER, Workshop
from megusta_training.encoders import RECIPE
from megusta_training.encoders.learned import Lesson
from megusta_training.material import Material
from megusta_training.settings import Settings
from megusta_training.tuning.syllabus import FEWEST_PHOTOS, Syllabus

IDLE_BENCHES = 3  # kept between prunings: a training's own, its rival's and an evaluation's
TOO_FEW = f"fine-tuning needs {FEWEST_PHOTOS} photos with ratings, of more than one place or review"

Teacher = Callable[[Path, Path], list[float]]  # given a folder to export to, and a checkpoint's file


@contextmanager
def autoencoder(paths: Sequence[Path], home: Home, settings: Settings) -> Iterator[Encoder]:
    by_content = {}
    for path in paths:
        with suppress(PhotoError):  # it is named when the photos are embedded
            by_content[digest(read_photo(path))] = path
    sample = sorted(by_content)[: settings.autoencoder.most_photos]

    def teach(folder: Path, checkpoint: Path) -> list[float]:
        from megusta_training.tuning.reconstruction import train_autoencoder

        photos = [by_content[each] for each in sample]
        return train_autoencoder(photos, settings.autoencoder, settings.seed, folder, checkpoint)

    with _learned(home, [sample, settings.autoencoder, settings.seed], teach) as encoder:
        yield encoder


@contextmanager
def fine_tuned(
    pretrained: Encoder, material: Material, data: str, known: Mask, home: Home
) -> Iterator[Encoder]:
    """On the reviews `known` and no others. `data` is the fingerprint of the material's data."""

    def teach(folder: Path, checkpoint: Path) -> list[float]:
        losses = []
        if syllabus := Syllabus.of(material, known):
            from megusta_training.tuning.likes import fine_tune

            losses = fine_tune(material, known, syllabus, folder, checkpoint)
        if not any(folder.iterdir()):
            why = "no epoch did better on photos held back" if losses else TOO_FEW
            log.warning("%s keeps its pretrained weights: %s.", pretrained.name, why)
            pretrained.copy_to(folder)
        return losses

    with _learned(home, [pretrained.key, data, known.tobytes(), material.settings], teach) as encoder:
        yield encoder


@contextmanager
def _learned(home: Home, inputs: list[Any], teach: Teacher) -> Iterator[Encoder]:
    """`inputs` is all that the result depends on. Embed within the block, where nothing can clear it away."""
    subject = hashlib.sha256(msgspec.json.encode([RECIPE, *inputs])).hexdigest()[:32]
    workshop = Workshop(home.path)
    with workshop.bench(subject) as bench:
        if not (bench / ENCODER).exists():
            workshop.clear(home.readable_versions(), IDLE_BENCHES)
            draft = bench / "draft"
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            if earlier := _in_a_version(home, subject):
                earlier.copy_to(draft)
            else:
                Lesson(subject, teach(draft, bench / CHECKPOINT)).write(draft)
            for file in draft.iterdir():
                flush(file)
            draft.rename(bench / ENCODER)
            for checkpoint in bench.glob(f"{CHECKPOINT}*"):
                checkpoint.unlink()
        yield Encoder(bench / ENCODER)


def _in_a_version(home: Home, subject: str) -> Encoder | None:
    for name in home.names():
        with suppress(MegustaError, ValueError):  # a damaged one is of no use
            lesson = Lesson.read(home.folder(name) / ENCODER)
            if lesson and lesson.subject == subject:
                encoder = home.version(name).encoder
                log.info(
                    "The encoder of %s learned from the same data and settings, and is used again.", name
                )
                return encoder
    return None
