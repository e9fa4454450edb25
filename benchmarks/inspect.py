"""Checks that `inspect` draws what excites a channel, and finds no change where there is none."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.homes import labelled_pictures
from benchmarks.table import Row
from megusta_training import encoders
from megusta_training.finetuning.settings import FinetuningSettings
from megusta_training.inspection.comparison import NetworkPair, compare_channels
from megusta_training.inspection.settings import InspectSettings

# Less than the defaults, to fit in about twenty minutes of one core.
SETTINGS = InspectSettings(sample=3, size=96)
TUNING = FinetuningSettings(epochs=2, most_photos=400)


def run(data: Path) -> list[Row]:
    if not (folder := labelled_pictures(data, "*/train")):
        return []
    pair = NetworkPair.of_folder(folder, "resnet50", TUNING, SETTINGS)
    tuned = compare_channels(pair, SETTINGS)
    copy = replace(pair, after=encoders.network("resnet50"), photos=pair.photos[:10])
    same = compare_channels(copy, replace(SETTINGS, layers=pair.blocks[-4:-3], sample=2)).by_change[0]
    floor, similarities = (
        float(np.median(tuned.noise_floor)),
        [each.change.similarity for each in tuned.by_change],
    )
    return [
        Row(
            f"{len(tuned.views)} pictures that excite their channel more than all {tuned.photos} photos",
            float(np.mean([view.beats_photos for view in tuned.views])),
            "target",
            0.9,
            "share",
        ),
        Row(
            "a channel before and after",
            float(np.median(similarities)),
            "noise floor",
            floor,
            "median cosine",
        ),
        Row(
            "the lower of two channels of an unchanged network",
            same.change.similarity,
            "noise floor",
            floor,
            "cosine",
        ),
    ]
