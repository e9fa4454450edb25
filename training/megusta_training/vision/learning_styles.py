"""Fine-tunes the style recogniser on a folder of paintings, and tests it on some that it never saw."""

import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from megusta_embeddings.decoding import PhotoError
from megusta_embeddings.errors import MegustaError
from megusta_embeddings.files import photo_files
from megusta_embeddings.progress import log, track
from megusta_recommender.model.arrays import Mask, Rows
from megusta_training.backend import distribution_scope
from megusta_training.finetuning.backbone import Backbone
from megusta_training.finetuning.classifier import fine_tune_on_pictures
from megusta_training.finetuning.disk_array import Picture
from megusta_training.finetuning.settings import FinetuningSettings
from megusta_training.vision.pictures import opened
from megusta_training.vision.recogniser import CARD, Card, Recogniser

FOLDS = 5
FEWEST = 3  # paintings of a style: one to learn from, one to choose the epoch, and one for the test
MOST_VIEWS = 6  # of one painting
SIDE = 640


class Answer(NamedTuple):
    style: str
    recognised: str


@dataclass(frozen=True)
class Paintings:
    """In a random order, with each one's place among those of its style."""

    paths: list[Path]
    styles: list[str]
    place: Rows

    @classmethod
    def read(cls, folder: Path, most: int, seed: int) -> Self:
        """Each subfolder is a style, and gives an equal share of `most` at most."""
        found = [path for path in photo_files(folder) if path.parent != folder]
        named = {path: path.relative_to(folder).parts[0] for path in found}
        counts = Counter(dict.fromkeys(named.values(), 0))
        if len(counts) < 2:
            raise MegustaError(f"{folder} must hold a subfolder of paintings for each of two styles or more.")
        paths, places = [], []
        for row in track(np.random.default_rng(seed).permutation(len(found)), "Reading paintings"):
            style = named[found[row]]
            if counts[style] < max(most // len(counts), FEWEST) and _is_readable(found[row]):
                paths.append(found[row])
                places.append(counts[style])
                counts[style] += 1
        if scarce := [f"{style} has {count}" for style, count in counts.items() if count < FEWEST]:
            raise MegustaError(f"Each style needs {FEWEST} paintings at least, and {', '.join(scarce)}.")
        return cls(paths, [named[path] for path in paths], np.array(places))

    def fold(self, number: int) -> tuple[Mask, Mask]:
        """Which are for the test, and which for validation. The folds test every painting once."""
        counts = Counter(self.styles)
        folds = np.minimum([counts[style] for style in self.styles], FOLDS)
        return self.place % folds == number, self.place % folds == (number + 1) % folds


def learn_styles(
    folder: Path, out: Path, encoder: str, settings: FinetuningSettings, seed: int
) -> list[Answer]:
    if out.exists() and any(out.iterdir()) and not (out / CARD).exists():
        raise MegustaError(f"{out} holds other files. Name a new folder for the recogniser.")
    paintings = Paintings.read(folder, settings.most_photos, seed)
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".") as scratch:
        recogniser, answers = tested(paintings, 0, encoder, settings, seed)
        recogniser.save(Path(scratch))
        for file in Path(scratch).iterdir():
            file.replace(out / file.name)
    return answers


def tested(
    paintings: Paintings, fold: int, encoder: str, settings: FinetuningSettings, seed: int
) -> tuple[Recogniser, list[Answer]]:
    """A recogniser that saw no part of the fold's test paintings, and its answers on those."""
    test, validation = paintings.fold(fold)
    views = int(np.clip(settings.most_photos // np.sum(~test), 1, MOST_VIEWS))
    rows = np.flatnonzero(~test).repeat(views)
    with distribution_scope():
        backbone = Backbone.of(encoder, settings.blocks)

    def view(number: int) -> Picture:
        random = np.random.default_rng([seed, number]) if number % views else None
        return _view(opened(paintings.paths[rows[number]], SIDE), backbone.side, random)

    labels = [paintings.styles[row] for row in rows]
    classifier = fine_tune_on_pictures(backbone, view, labels, validation[rows], settings, seed)
    recogniser = Recogniser(Card(encoder, classifier.classes), classifier.model)
    asked = np.flatnonzero(test)
    leaders = recogniser.scores([opened(paintings.paths[row], SIDE) for row in asked]).argmax(axis=1)
    return recogniser, [
        Answer(paintings.styles[row], classifier.classes[leader])
        for row, leader in zip(asked, leaders, strict=True)
    ]


def _is_readable(path: Path) -> bool:
    try:
        opened(path, SIDE)
    except PhotoError as error:
        log.warning("Skipped %s", error)
        return False
    return True


def _view(painting: Image.Image, side: int, random: np.random.Generator | None) -> Picture:
    """The whole painting, or a random part: a style shows in any part, where a subject does not."""
    box = None
    if random:
        size = np.array(painting.size) * random.uniform(0.35, 0.9)
        left, top = (painting.size - size) * random.random(2)
        box = (left, top, left + size[0], top + size[1])
    return np.asarray(painting.resize((side, side), Image.Resampling.LANCZOS, box))
