"""What is inspected: a CNN before and after its fine-tuning, and real photos to show it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from megusta_embeddings.encoder import Encoder
from megusta_embeddings.errors import MegustaError
from megusta_embeddings.files import photo_files
from megusta_training import encoders
from megusta_training.backend import keras
from megusta_training.encoders.learned import is_learned, load_network
from megusta_training.finetuning.classifier import fine_tune_on_folder
from megusta_training.finetuning.settings import FinetuningSettings
from megusta_training.vision.layers import reader
from megusta_training.vision.settings import InspectSettings

LAYERS = 4  # that are drawn by default


@dataclass(frozen=True)
class Subject:
    before: Any
    after: Any | None  # None where there was no fine-tuning
    blocks: list[str]  # the layers that end them
    photos: list[Path]
    story: str  # how it came to be, in a sentence or two

    @classmethod
    def of_encoder(cls, encoder: Encoder, photos: list[Path]) -> Self:
        name, served = encoder.name, load_network(encoder)
        if name == encoders.AUTOENCODER:
            blocks = [layer for layer in served.layers if isinstance(layer, keras.layers.MaxPooling2D)]
            story = "The autoencoder learned from nothing but these photos, so it has no “before”."
            return cls(served, None, [layer.name for layer in blocks], photos, story)
        if not is_learned(encoder):
            story = f"The encoder is {name} with its pretrained weights."
            return cls(served, None, encoders.blocks(name), photos, story)
        story = f"The encoder is {name}, fine-tuned on the reviews' likes."
        return cls(encoders.network(name), served, encoders.blocks(name), photos, story)

    @classmethod
    def of_folder(
        cls, folder: Path, name: str, tuning: FinetuningSettings, settings: InspectSettings
    ) -> Self:
        untuned = cls(encoders.network(name), None, encoders.blocks(name), photo_files(folder), "")
        untuned.channels(settings)  # so that a wrong layer is refused before the long work
        tuned = fine_tune_on_folder(folder, name, tuning, settings.seed)
        story = (
            f"The last {tuning.blocks} blocks of {name} were fine-tuned on {len(tuned.classes)} classes, and "
            f"epoch {np.argmin(tuned.losses)} was kept. On the photos that chose it, accuracy went from "
            "{:.3f} to {:.3f}.".format(*tuned.accuracy)
        )
        return replace(untuned, after=tuned.backbone.network, story=story)

    def channels(self, settings: InspectSettings) -> dict[str, list[int]]:
        """Those to draw, by layer."""
        shapes = {layer.name: getattr(layer.output, "shape", []) for layer in self.before.layers[1:]}
        widths = {name: shape[-1] for name, shape in shapes.items() if len(shape) == 4}
        if self.blocks[-1] not in widths:
            raise MegustaError(
                "This encoder is not a CNN, and has no channels to draw. `--sample 0` gives only a heat map."
            )
        try:
            reader(self.before, self.blocks[-1:])(np.zeros((1, settings.size, settings.size, 3), np.float32))
        except Exception as error:  # each backend has its own
            raise MegustaError(f"--size {settings.size} is too small for this encoder.") from error
        chosen, random = {}, np.random.default_rng(settings.seed)
        for layer in settings.layers or self.blocks[-LAYERS:]:
            if layer not in widths:
                raise MegustaError(
                    f"There is no layer {layer!r} with channels to draw. Choose from: {', '.join(widths)}."
                )
            if max(settings.channels, default=0) >= widths[layer]:
                raise MegustaError(f"The channels of {layer} are 0 to {widths[layer] - 1}.")
            sample = random.permutation(widths[layer])[: settings.sample].tolist()
            chosen[layer] = sorted(set(settings.channels or sample))
        return chosen
