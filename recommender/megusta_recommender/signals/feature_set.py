"""The fitted signals together: a query and its candidates go in, and the ranker's columns come out."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from megusta_recommender.core.arrays import Floats, Rows
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.query import Query
from megusta_recommender.signals import SIGNALS
from megusta_recommender.signals.base import Batch, Signal, SignalSettings, Topic
from megusta_recommender.signals.content import APPEAL, DIRECTIONS, PhotoAffinity

# The first column says whether a restaurant has no review. Rankers weigh those restaurants apart.
OWN_COLUMNS = ("unreviewed",)
UNREVIEWED = OWN_COLUMNS.index("unreviewed")
GIVEN_PHOTO_COLUMNS = 64  # of a given photo's features, for a linear path from what it shows to its rating


@dataclass(frozen=True)
class FeatureSet:
    signals: dict[str, Signal]
    catalogue: Catalogue
    expected_rating: Floats  # [rows]
    unreviewed: Floats  # [rows]: 1 or 0

    @classmethod
    def fit(cls, interactions: Interactions, settings: Mapping[str, SignalSettings]) -> Self:
        """Fits the signals that `settings` names."""
        signals = {name: SIGNALS[name].fit(interactions, own) for name, own in settings.items()}
        unreviewed = (interactions.counts == 0).astype(np.float32)
        return cls(signals, interactions.catalogue, interactions.expected_rating, unreviewed)

    def save(self, folder: Path) -> None:
        for name, part in (self.signals | {"catalogue": self.catalogue}).items():
            part.save(folder / name)
        for name in "expected_rating", "unreviewed":
            np.save(folder / f"{name}.npy", getattr(self, name))

    @classmethod
    def load(cls, folder: Path, names: Iterable[str]) -> Self:
        signals = {name: SIGNALS[name].load(folder / name) for name in names}
        tables = (np.load(folder / f"{name}.npy") for name in ("expected_rating", "unreviewed"))
        return cls(signals, Catalogue.load(folder / "catalogue"), *tables)

    @cached_property
    def columns(self) -> list[str]:
        return [
            *OWN_COLUMNS,
            *(f"{name}.{each}" for name, signal in self.signals.items() for each in signal.columns),
        ]

    @cached_property
    def spans(self) -> dict[str, slice]:
        """The columns of each signal."""
        edges = np.cumsum(
            [len(OWN_COLUMNS), *(len(signal.columns) for signal in self.signals.values())]
        ).tolist()
        return dict(zip(self.signals, map(slice, edges, edges[1:]), strict=True))

    @cached_property
    def topics(self) -> frozenset[Topic | None]:
        return frozenset(signal.topic for signal in self.signals.values())

    @cached_property
    def reads_events(self) -> bool:
        return any(signal.reads_events for signal in self.signals.values())

    def score(self, query: Query, candidates: Rows) -> Floats:
        """Returns [B, K, columns]."""
        batch = Batch.of(query, candidates, self.expected_rating)
        features = np.empty((*candidates.shape, len(self.columns)), np.float32)
        features[..., UNREVIEWED] = self.unreviewed.take(candidates, mode="clip")
        for name, span in self.spans.items():
            self.signals[name].score(batch, self.catalogue, features[..., span])
        return features

    def photo_directions(self, query: Query) -> Floats:
        """Returns [B, 6, photo width]: see `ContentAffinity.directions`. Without photos they are zeros."""
        for _, signal in self._photo_signals:
            return signal.directions(
                Batch.of(query, np.empty((len(query), 0), int), self.expected_rating), self.catalogue
            )
        return np.zeros((len(query), len(DIRECTIONS), self.catalogue.photo_features.shape[1]), np.float32)

    def photo_preference(self, query: Query) -> Floats:
        """Returns the direction in photo space that these people prefer, for ranking photos along."""
        preference: Floats = (APPEAL @ self.photo_directions(query)).sum(axis=0)
        return preference

    def given_photo(self, query: Query, features: Floats) -> tuple[Floats, Floats]:
        """Returns two versions of `features`, for candidates that are seen in the query's photo.

        The first is as if each candidate had that photo and no other. The second keeps the usual columns, and
        adds how the photo suits the person and the photo's leading features.
        """
        assert query.photo is not None
        photo, as_only_photo = query.photo[:, None], features.astype(np.float32)
        affinity = np.zeros((len(query), 1, len(DIRECTIONS)), np.float32)
        for span, signal in self._photo_signals:
            affinity = (photo - signal.centre) @ self.photo_directions(query).transpose(0, 2, 1)
            as_only_photo[..., span] = np.pad(affinity, [(0, 0), (0, 0), (0, 1)])  # it is not blank
        added = np.concatenate([affinity, photo[..., :GIVEN_PHOTO_COLUMNS]], axis=2).repeat(
            features.shape[1], axis=1
        )
        return as_only_photo, np.concatenate([features, added], axis=2, dtype=np.float32)

    @cached_property
    def _photo_signals(self) -> list[tuple[slice, PhotoAffinity]]:
        return [
            (self.spans[name], each) for name, each in self.signals.items() if isinstance(each, PhotoAffinity)
        ]
