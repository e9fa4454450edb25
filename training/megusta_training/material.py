"""A data set with its content prepared once, from which signals are fitted on any subset of the reviews."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.data.dataset import Dataset
from megusta_recommender.model.arrays import Floats, Mask
from megusta_recommender.model.catalogue import Catalogue
from megusta_recommender.model.histories import Histories
from megusta_recommender.model.looks import Looks, pooled
from megusta_recommender.model.panel import Panel
from megusta_recommender.model.shortlist import Shortlist
from megusta_recommender.model.words import Words
from megusta_recommender.signals import SIGNALS
from megusta_recommender.signals.evidence import Evidence
from megusta_training.settings import Settings


@dataclass(frozen=True)
class Fitted:
    evidence: Evidence
    panel: Panel
    shortlist: Shortlist


@dataclass(frozen=True)
class Material:
    dataset: Dataset
    settings: Settings
    words: Words
    looks: Looks
    photo_looks: Floats  # one for each of the dataset's photos

    @classmethod
    def of(cls, dataset: Dataset, vectors: NDArray[Any], settings: Settings) -> Self:
        looks = Looks.fit(vectors, settings.seed)
        return cls(dataset, settings, Words.fit(dataset.restaurants, settings.seed), looks, looks(vectors))

    @cached_property
    def catalogue(self) -> Catalogue:
        places = self.dataset.restaurants
        return Catalogue.of(
            places, self.words, pooled(self.photo_looks, self.dataset.photos.place, len(places))
        )

    @cached_property
    def everything(self) -> Evidence:
        return self.evidence(np.ones(len(self.dataset.reviews), bool))

    @cached_property
    def signals(self) -> list[str]:
        unwanted = self.settings.without_signals
        return [
            name
            for name, signal in SIGNALS.items()
            if name not in unwanted and signal.applies(self.everything)
        ]

    def photos_known(self, known: Mask) -> Mask:
        """A review's photo gives its rating away, so it is known only if the review is."""
        photos, unknown = self.dataset.photos, self.dataset.reviews[~known]
        places = np.int64(len(self.catalogue))
        return ~np.isin(photos.user * places + photos.place, unknown.user * places + unknown.place)

    def evidence(self, known: Mask) -> Evidence:
        dataset, catalogue = self.dataset, self.catalogue
        if not (shown := self.photos_known(known)).all():
            look = pooled(self.photo_looks[shown], dataset.photos.place[shown], len(catalogue))
            catalogue = replace(catalogue, look=look)
        histories = Histories.of(dataset.reviews[known], dataset.scale, len(dataset.user_ids))
        return Evidence(histories, catalogue, self.settings.seed)

    def fit(self, known: Mask) -> Fitted:
        evidence = self.everything if known.all() else self.evidence(known)
        panel = Panel.fit(evidence, self.signals)
        return Fitted(evidence, panel, Shortlist.fit(evidence, panel))
