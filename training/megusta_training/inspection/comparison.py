"""Visualises a network's channels before and after fine-tuning, and measures how far each picture moved."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from megusta_common.errors import MegustaError
from megusta_common.progress import track
from megusta_embeddings.encoder import Encoder
from megusta_embeddings.files import photo_files
from megusta_recommender.core.arrays import Floats
from megusta_training import encoders
from megusta_training.backend import keras, to_numpy
from megusta_training.encoders.learned import is_learned, load_network
from megusta_training.finetuning.classifier import fine_tune_on_folder
from megusta_training.finetuning.disk_array import DiskArray, read_pictures
from megusta_training.finetuning.settings import FinetuningSettings
from megusta_training.inspection.feature_visualisation import Run, is_grey, visualise_channels
from megusta_training.inspection.report import Channel, ChannelReport, Difference, View
from megusta_training.inspection.settings import InspectSettings
from megusta_training.pixels.features import (
    Tensor,
    feature_extractor,
    gram_matrix,
    is_transformer,
    ops,
    pictures_at_once,
)
from megusta_training.pixels.pictures import as_pixels

DEFAULT_LAYERS = 4
MOST_PHOTOS = 2000
TOP_PHOTOS = 3
REPEATED = 4  # one channel in so many, and two at least, are drawn a second time for the noise floor
GRAM_LAYERS = 4


@dataclass(frozen=True)
class NetworkPair:
    """Holds a network before and after its fine-tuning, and real photos to show it."""

    before: Any
    after: Any | None  # None where there was no fine-tuning
    blocks: list[str]  # the layers that end the network's blocks
    photos: Sequence[Path | bytes]
    description: str  # how the encoder was trained, in a sentence or two

    @classmethod
    def of_encoder(cls, encoder: Encoder, photos: Sequence[Path | bytes]) -> Self:
        """Loads a version's encoder, and the pretrained network too if it was fine-tuned."""
        name, network = encoder.name, load_network(encoder)
        if name == encoders.AUTOENCODER:
            blocks = [layer for layer in network.layers if isinstance(layer, keras.layers.MaxPooling2D)]
            description = "The autoencoder learned from nothing but these photos, so it has no “before”."
            return cls(network, None, [layer.name for layer in blocks], photos, description)
        if not is_learned(encoder):
            description = f"The encoder is {name} with its pretrained weights."
            return cls(network, None, encoders.blocks(name), photos, description)
        description = f"The encoder is {name}, fine-tuned on the reviews' likes."
        return cls(encoders.network(name), network, encoders.blocks(name), photos, description)

    @classmethod
    def of_folder(
        cls, folder: Path, name: str, tuning: FinetuningSettings, settings: InspectSettings
    ) -> Self:
        """Fine-tunes the pretrained encoder `name` on a folder in which each subfolder is a class."""
        pretrained = cls(encoders.network(name), None, encoders.blocks(name), photo_files(folder), "")
        pretrained.channels(settings)  # so that a wrong layer is refused before the long work
        classifier = fine_tune_on_folder(folder, name, tuning, settings.seed)
        description = (
            f"The last {tuning.blocks} blocks of {name} were fine-tuned on {len(classifier.classes)} "
            f"classes, and epoch {np.argmin(classifier.losses)} was kept. On the photos that chose it, "
            "accuracy went from {:.3f} to {:.3f}.".format(*classifier.accuracy)
        )
        return replace(pretrained, after=classifier.backbone.network, description=description)

    def channels(self, settings: InspectSettings) -> dict[str, list[int]]:
        """Returns the channels to visualise, by layer, and refuses settings that do not fit."""
        shapes = {layer.name: getattr(layer.output, "shape", []) for layer in self.before.layers[1:]}
        widths = {name: shape[-1] for name, shape in shapes.items() if len(shape) == 4}
        defaults = self.blocks
        if is_transformer(self.before):
            # A channel between two of its blocks is an arbitrary direction, and an MLP's neuron is not.
            neurons = [name for name in shapes if name.endswith(encoders.NEURONS)]
            widths, defaults = {name: shapes[name][-1] for name in neurons + self.blocks}, neurons or defaults
        black = np.zeros((1, settings.size, settings.size, 3), np.float32)
        try:
            feature_extractor(self.before, self.blocks[-1:])(black)
        except Exception as error:  # each backend has its own
            raise MegustaError(f"--size {settings.size} is too small for this encoder.") from error
        chosen, rng = {}, np.random.default_rng(settings.seed)
        for layer in settings.layers or defaults[-DEFAULT_LAYERS:]:
            if layer not in widths:
                raise MegustaError(
                    f"There is no layer {layer!r} with channels to draw. Choose from: {', '.join(widths)}."
                )
            if max(settings.channels, default=0) >= widths[layer]:
                raise MegustaError(f"The channels of {layer} are 0 to {widths[layer] - 1}.")
            sample = rng.permutation(widths[layer])[: settings.sample].tolist()
            chosen[layer] = sorted(set(settings.channels or sample))
        return chosen


def compare_channels(pair: NetworkPair, settings: InspectSettings) -> ChannelReport:
    """Visualises the chosen channels in each network, beside the real photos that excite them most.

    Some are visualised again from another seed, which shows how much of a change is noise.
    """
    chosen = pair.channels(settings)
    sample = np.random.default_rng(settings.seed).permutation(len(pair.photos))[:MOST_PHOTOS]
    photos, _ = read_pictures([pair.photos[row] for row in sample], settings.size, None)
    if not len(photos):
        raise MegustaError("There is no readable photo to show beside the channels.")
    networks = [pair.before] if pair.after is None else [pair.before, pair.after]
    views = [_views(network, chosen, photos, settings) for network in networks]
    channels = []
    for layer, numbers in chosen.items():
        repeated = [] if pair.after is None else numbers[: max(len(numbers) // REPEATED, 2)]
        runs = [Run(number, settings.seed + 1) for number in repeated]
        reruns = dict(zip(repeated, visualise_channels(pair.before, layer, runs, settings), strict=True))
        for number in numbers:
            first, *later = (each[layer, number] for each in views)
            change = _difference(pair, first.picture, later[0].picture) if later else None
            noise = _difference(pair, first.picture, reruns[number]) if number in reruns else None
            channels.append(Channel(layer, number, [first, *later], change, noise))
    return ChannelReport(pair.description, channels, len(photos))


def _views(
    network: Any, chosen: dict[str, list[int]], photos: DiskArray, settings: InspectSettings
) -> dict[tuple[str, int], View]:
    views = {}
    for (layer, numbers), responses in zip(chosen.items(), _responses(network, chosen, photos), strict=True):
        # Before and after share a seed, so that where the weights are equal the pictures are too.
        runs = [Run(number, settings.seed) for number in numbers]
        pictures = visualise_channels(network, layer, runs, settings)
        extract = feature_extractor(network, [layer])
        for number, picture, response in zip(numbers, pictures, responses.T, strict=True):
            activation = float(_activations(extract(as_pixels(picture))[0])[0, number])
            top = [Image.fromarray(each) for each in photos[np.argsort(-response)[:TOP_PHOTOS]]]
            views[layer, number] = View(picture, is_grey(picture), activation, top, float(response.max()))
    return views


def _responses(network: Any, chosen: dict[str, list[int]], photos: DiskArray) -> list[Floats]:
    """Returns each layer's mean activations, [photos, its chosen channels]."""
    extract, size, parts = feature_extractor(network, list(chosen)), pictures_at_once(network), []
    for start in track(range(0, len(photos), size), "Showing the photos"):
        pixels = photos[range(start, min(start + size, len(photos)))].astype(np.float32) / 255
        layers = zip(extract(pixels), chosen.values(), strict=True)
        parts.append([_activations(features)[:, numbers] for features, numbers in layers])
    return [np.concatenate(layer) for layer in zip(*parts, strict=True)]


def _activations(features: Tensor) -> Floats:
    return to_numpy(ops.mean(features, axis=(1, 2)))


def _difference(pair: NetworkPair, one: Image.Image, other: Image.Image) -> Difference | None:
    if is_grey(one) or is_grey(other):
        return None
    textures = pair.blocks[:: math.ceil(len(pair.blocks) / GRAM_LAYERS)]
    extract = feature_extractor(pair.before, textures, with_vector=True)
    *features, vectors = extract(np.concatenate([as_pixels(one), as_pixels(other)]))
    norm, pairs = np.linalg.norm, [to_numpy(gram_matrix(each)) for each in features]
    distances = [norm(ours - theirs) / (norm(ours) + norm(theirs)) for ours, theirs in pairs]
    units = to_numpy(ops.normalize(vectors))
    return Difference(float(units[0] @ units[1]), float(np.mean(distances)))
