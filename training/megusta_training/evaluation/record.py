"""Stores what a version keeps of its training, so that a later one can be compared with it."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from megusta_common.errors import DamagedVersion
from megusta_recommender.data.dataset import Dataset, Photos, Reviews
from megusta_recommender.registry.version import Version
from megusta_training.settings import Settings

SETTINGS = "settings.json"
RECORD = "training.json"


class Record(msgspec.Struct, frozen=True):
    """Holds the fingerprint of a training's data, and its learning curves."""

    fingerprint: str  # of the data
    curves: list[dict[str, Any]]


def write_record(folder: Path, settings: Settings, record: Record) -> None:
    (folder / SETTINGS).write_bytes(msgspec.json.encode(settings))
    (folder / RECORD).write_bytes(msgspec.json.encode(record))


def read_record(version: Version) -> tuple[Settings, Record]:
    """Returns the settings and the record of a version's training."""
    try:
        settings = msgspec.json.decode((version.folder / SETTINGS).read_bytes(), type=Settings)
        return settings, msgspec.json.decode((version.folder / RECORD).read_bytes(), type=Record)
    except (OSError, ValueError) as error:
        raise DamagedVersion(f"How version {version.name} was trained cannot be read: {error}") from error


def trained_on(version: Version) -> Dataset:
    """Returns the version's own copy of its data, without the photos."""
    reviews, none = version.reviews, np.zeros(0, np.int32)
    user = np.arange(len(version.user_ids), dtype=np.int32).repeat(np.diff(reviews.offsets))
    counting = Reviews.untyped(user, reviews.restaurant, reviews.rating, reviews.day)
    return Dataset(
        [version.user_ids[row] for row in range(len(version.user_ids))],
        [version.restaurant(row) for row in range(len(version.restaurant_ids))],
        version.events.events() if version.events else counting,
        counting,
        Photos([], [], none, none),
        version.scale,
    )
