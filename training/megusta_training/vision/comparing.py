"""Each channel drawn before and after fine-tuning, beside real photos, and how far its picture moved."""

import math
from typing import Any

import numpy as np
from PIL import Image

from megusta_embeddings.errors import MegustaError
from megusta_embeddings.progress import track
from megusta_recommender.model.arrays import Floats
from megusta_training.finetuning.disk_array import DiskArray, read_pictures
from megusta_training.vision.findings import Channel, Difference, Findings, View
from megusta_training.vision.layers import Tensor, gram, ops, reader
from megusta_training.vision.maximising import Run, is_grey, visualised
from megusta_training.vision.pictures import as_pixels
from megusta_training.vision.settings import InspectSettings
from megusta_training.vision.subject import Subject

MOST_PHOTOS = 2000
PHOTOS_SHOWN = 3
PHOTOS_AT_ONCE = 16
REPEATED = 4  # one channel in so many, and two at least, are drawn a second time for the noise floor
GRAM_LAYERS = 4


def compared(subject: Subject, settings: InspectSettings) -> Findings:
    chosen = subject.channels(settings)
    sample = np.random.default_rng(settings.seed).permutation(len(subject.photos))[:MOST_PHOTOS]
    photos, _ = read_pictures([subject.photos[row] for row in sample], settings.size, None)
    if not len(photos):
        raise MegustaError("There is no readable photo to show beside the channels.")
    networks = [subject.before] if subject.after is None else [subject.before, subject.after]
    views = [_views(network, chosen, photos, settings) for network in networks]
    channels = []
    for layer, numbers in chosen.items():
        repeated = [] if subject.after is None else numbers[: max(len(numbers) // REPEATED, 2)]
        second_runs = [Run(number, settings.seed + 1) for number in repeated]
        again = dict(zip(repeated, visualised(subject.before, layer, second_runs, settings), strict=True))
        for number in numbers:
            first, *later = (each[layer, number] for each in views)
            change = _difference(subject, first.picture, later[0].picture) if later else None
            noise = _difference(subject, first.picture, again[number]) if number in again else None
            channels.append(Channel(layer, number, [first, *later], change, noise))
    return Findings(subject.story, channels, len(photos))


def _views(
    network: Any, chosen: dict[str, list[int]], photos: DiskArray, settings: InspectSettings
) -> dict[tuple[str, int], View]:
    views = {}
    for (layer, numbers), responses in zip(chosen.items(), _responses(network, chosen, photos), strict=True):
        # Before and after share a seed, so that where the weights are equal the pictures are too.
        pictures = visualised(network, layer, [Run(number, settings.seed) for number in numbers], settings)
        read = reader(network, [layer])
        for number, picture, response in zip(numbers, pictures, responses.T, strict=True):
            activation = float(_activations(read(as_pixels(picture))[0])[0, number])
            best = [Image.fromarray(each) for each in photos[np.argsort(-response)[:PHOTOS_SHOWN]]]
            views[layer, number] = View(picture, is_grey(picture), activation, best, float(response.max()))
    return views


def _responses(network: Any, chosen: dict[str, list[int]], photos: DiskArray) -> list[Floats]:
    """For each layer, [photos, its chosen channels]."""
    read, parts = reader(network, list(chosen)), []
    for start in track(range(0, len(photos), PHOTOS_AT_ONCE), "Showing the photos"):
        pixels = photos[range(start, min(start + PHOTOS_AT_ONCE, len(photos)))].astype(np.float32) / 255
        layers = zip(read(pixels), chosen.values(), strict=True)
        parts.append([_activations(features)[:, numbers] for features, numbers in layers])
    return [np.concatenate(layer) for layer in zip(*parts, strict=True)]


def _activations(features: Tensor) -> Floats:
    return np.array(ops.mean(features, axis=(1, 2)))


def _difference(subject: Subject, one: Image.Image, other: Image.Image) -> Difference | None:
    if is_grey(one) or is_grey(other):
        return None
    textures = subject.blocks[:: math.ceil(len(subject.blocks) / GRAM_LAYERS)]
    read = reader(subject.before, [*textures, subject.before.layers[-1].name])
    *features, vectors = read(np.concatenate([as_pixels(one), as_pixels(other)]))
    norm, pairs = np.linalg.norm, [np.array(gram(each)) for each in features]
    distances = [norm(ours - theirs) / (norm(ours) + norm(theirs)) for ours, theirs in pairs]
    units = np.array(ops.normalize(vectors))
    return Difference(float(units[0] @ units[1]), float(np.mean(distances)))
