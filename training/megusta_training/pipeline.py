"""`train`, top to bottom: read, embed, split, learn, publish."""

from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from megusta_embeddings.cache import Embedded, embed_photos
from megusta_embeddings.encoder import Encoder
from megusta_embeddings.progress import log
from megusta_recommender.data.dataset import Dataset
from megusta_recommender.data.reader import read_data
from megusta_recommender.home import Home
from megusta_recommender.merging import with_live_changes
from megusta_recommender.version import write_version
from megusta_training.encoders import exported
from megusta_training.learning import Split, learn
from megusta_training.material import Material
from megusta_training.settings import Settings


@dataclass(frozen=True)
class Outcome:
    version: str
    promoted: bool


def train(
    data: str | Path | pd.DataFrame,
    home: Home,
    settings: Settings,
    promote: bool = True,
    restaurants: pd.DataFrame | None = None,
    photos: pd.DataFrame | None = None,
) -> Outcome:
    dataset, report = read_data(data, settings.data, restaurants, photos)
    for line in report.lines():
        log.info("%s", line)
    with home.training_lock():
        dataset, change = with_live_changes(dataset, home)
        dataset, embedded, encoder = with_vectors(dataset, home, settings)
        material = Material.of(dataset, embedded.vectors if embedded else np.zeros((0, 0)), settings)
        learned = learn(material, Split.of(material))
        with home.new_version() as folder:
            write_version(folder, dataset, learned.refitted, embedded, encoder, change, {})
            (folder / "settings.json").write_bytes(msgspec.json.encode(settings))
        if promote:
            home.promote(folder.name)
        home.prune()
    log.info("Published %s in %s", folder.name, home.path)
    return Outcome(folder.name, promote)


def with_vectors(
    dataset: Dataset, home: Home, settings: Settings
) -> tuple[Dataset, Embedded | None, Encoder | None]:
    """The data set with only the photos that could be read, and their vectors."""
    if not settings.use_photos or not len(dataset.photos):
        return replace(dataset, photos=dataset.photos[np.arange(0)]), None, None
    encoder = exported(settings.encoder)
    embedded = embed_photos(dataset.photos.paths, encoder, home.vector_cache)
    return replace(dataset, photos=dataset.photos[embedded.readable]), embedded, encoder
