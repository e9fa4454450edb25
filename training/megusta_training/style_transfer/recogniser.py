"""Trains a classifier of painting styles, which picks an iteration by the rule of Wolfmann's thesis."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
from PIL import Image
from safetensors import SafetensorError

from megusta_common.errors import MegustaError
from megusta_common.progress import log, track
from megusta_embeddings.decoding import PhotoError
from megusta_embeddings.files import photo_files
from megusta_recommender.core.arrays import Floats, Mask, Rows
from megusta_training import encoders
from megusta_training.backend import device_scope, keras, to_numpy
from megusta_training.encoders.learned import load_weights, save_weights
from megusta_training.finetuning.backbone import Backbone
from megusta_training.finetuning.classifier import fine_tune_on_pictures
from megusta_training.finetuning.disk_array import Picture
from megusta_training.finetuning.settings import FinetuningSettings, photo_limit
from megusta_training.pixels.pictures import as_pixels, open_picture, resize

SPEC = "recogniser.json"
FOLDS = 5
FEWEST_PAINTINGS = 3  # of a style: one each for training, validation and test
MOST_CROPS = 6  # of one painting
SIDE = 640


class RecogniserSpec(msgspec.Struct, frozen=True):
    """Names a stored recogniser's pretrained encoder, and its styles in the order of its logits."""

    encoder: str
    styles: list[str]


@dataclass(frozen=True)
class Recogniser:
    """Classifies pictures by style, with a fine-tuned CNN."""

    spec: RecogniserSpec
    model: Any  # flat, from pictures to a logit for each style

    def scores(self, pictures: Sequence[Image.Image]) -> Floats:
        """Returns the probability of each style, [pictures, styles]."""
        size = self.model.input_shape[1:3]
        pixels = np.concatenate([as_pixels(resize(each, size)) for each in pictures])
        return to_numpy(keras.ops.softmax(self.model.predict(pixels * 255, batch_size=8, verbose=0)))

    def save(self, folder: Path) -> None:
        save_weights(self.model, folder)
        (folder / SPEC).write_bytes(msgspec.json.encode(self.spec))

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            spec = msgspec.json.decode((folder / SPEC).read_bytes(), type=RecogniserSpec)
            network = encoders.network(spec.encoder)
            model = keras.Model(network.input, keras.layers.Dense(len(spec.styles))(network.output))
            return cls(spec, load_weights(model, folder))
        except (OSError, ValueError, SafetensorError) as error:
            raise MegustaError(
                f"{folder} does not hold a recogniser that `megusta learn-styles` made: {error}"
            ) from error


def final_lead(scores: Floats) -> range:
    """Returns the last unbroken run of rows that have the same leading style as the final row."""
    leaders = scores.argmax(axis=1)
    others = np.flatnonzero(leaders != leaders[-1])
    return range(others[-1] + 1 if others.size else 0, len(scores))


def pick_iteration(scores: Floats) -> int:
    """Returns the row in the middle of `final_lead`. `scores` is [iterations, styles]."""
    stretch = final_lead(scores)
    return stretch[(len(stretch) - 1) // 2]


class Prediction(NamedTuple):
    """Pairs a test painting's true style with the predicted one."""

    style: str
    predicted: str


@dataclass(frozen=True)
class Paintings:
    """Lists labelled paintings in a random order, with each one's position among those of its style."""

    paths: list[Path]
    styles: list[str]
    position: Rows

    @classmethod
    def read(cls, folder: Path, most: int, seed: int) -> Self:
        """Reads a folder in which each subfolder is a style. Each gives an equal share of `most` at most."""
        files = [path for path in photo_files(folder) if path.parent != folder]
        style_of = {path: path.relative_to(folder).parts[0] for path in files}
        counts = Counter(dict.fromkeys(style_of.values(), 0))
        if len(counts) < 2:
            raise MegustaError(f"{folder} must hold a subfolder of paintings for each of two styles or more.")
        paths, positions = [], []
        for row in track(np.random.default_rng(seed).permutation(len(files)), "Reading paintings"):
            style = style_of[files[row]]
            if counts[style] < max(most // len(counts), FEWEST_PAINTINGS) and _is_readable(files[row]):
                paths.append(files[row])
                positions.append(counts[style])
                counts[style] += 1
        if scarce := [f"{style} has {count}" for style, count in counts.items() if count < FEWEST_PAINTINGS]:
            raise MegustaError(
                f"Each style needs {FEWEST_PAINTINGS} paintings at least, and {', '.join(scarce)}."
            )
        return cls(paths, [style_of[path] for path in paths], np.array(positions))

    def fold(self, number: int) -> tuple[Mask, Mask]:
        """Marks a fold's test paintings and its validation paintings. Each painting is tested in one fold."""
        counts = Counter(self.styles)
        folds = np.minimum([counts[style] for style in self.styles], FOLDS)
        return self.position % folds == number, self.position % folds == (number + 1) % folds


def learn_styles(
    folder: Path, out: Path, encoder: str, settings: FinetuningSettings, seed: int
) -> list[Prediction]:
    """Trains a recogniser into `out`, and returns its predictions for paintings that it never saw."""
    if out.exists() and any(out.iterdir()) and not (out / SPEC).exists():
        raise MegustaError(f"{out} holds other files. Name a new folder for the recogniser.")
    paintings = Paintings.read(folder, photo_limit(settings), seed)
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".") as scratch:
        recogniser, predictions = train_and_test(paintings, 0, encoder, settings, seed)
        recogniser.save(Path(scratch))
        for file in Path(scratch).iterdir():
            file.replace(out / file.name)
    return predictions


def train_and_test(
    paintings: Paintings, fold: int, encoder: str, settings: FinetuningSettings, seed: int
) -> tuple[Recogniser, list[Prediction]]:
    """Trains a recogniser without the fold's test paintings, and returns it with its predictions for them."""
    test, validation = paintings.fold(fold)
    crops = int(np.clip(photo_limit(settings) // np.sum(~test), 1, MOST_CROPS))
    rows = np.flatnonzero(~test).repeat(crops)
    with device_scope():
        backbone = Backbone.of(encoder, settings.blocks)

    def crop(number: int) -> Picture:
        rng = np.random.default_rng([seed, number]) if number % crops else None
        return _crop(open_picture(paintings.paths[rows[number]], SIDE), backbone.side, rng)

    labels = [paintings.styles[row] for row in rows]
    classifier = fine_tune_on_pictures(backbone, crop, labels, validation[rows], settings, seed)
    recogniser = Recogniser(RecogniserSpec(encoder, classifier.classes), classifier.model)
    test_rows = np.flatnonzero(test)
    pictures = [open_picture(paintings.paths[row], SIDE) for row in test_rows]
    predicted = recogniser.scores(pictures).argmax(axis=1)
    return recogniser, [
        Prediction(paintings.styles[row], classifier.classes[leader])
        for row, leader in zip(test_rows, predicted, strict=True)
    ]


def _is_readable(path: Path) -> bool:
    try:
        open_picture(path, SIDE)
    except PhotoError as error:
        log.warning("Skipped %s", error)
        return False
    return True


def _crop(painting: Image.Image, side: int, rng: np.random.Generator | None) -> Picture:
    """Returns the whole painting or a random part: a style shows in any part, where a subject does not."""
    box = None
    if rng:
        size = np.array(painting.size) * rng.uniform(0.35, 0.9)
        left, top = (painting.size - size) * rng.random(2)
        box = (left, top, left + size[0], top + size[1])
    return np.asarray(painting.resize((side, side), Image.Resampling.LANCZOS, box))
