"""A data set with its content prepared once, from which signals are fitted on any subset of the reviews."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.data.dataset import Dataset
from megusta_recommender.model.arrays import Floats, Mask, Rows
from megusta_recommender.model.catalogue import Catalogue
from megusta_recommender.model.histories import Histories
from megusta_recommender.model.looks import Looks, pooled
from megusta_recommender.model.panel import Panel
from megusta_recommender.model.shortlist import Shortlist
from megusta_recommender.model.words import Words
from megusta_recommender.signals import SIGNALS
from megusta_recommender.signals.evidence import Evidence
from megusta_training.augmentation import Copies, review_of_photos
from megusta_training.settings import Settings


@dataclass(frozen=True)
class Fitted:
    evidence: Evidence
    panel: Panel
    shortlist: Shortlist
    photo_width: int  # how much of a look the network reads


@dataclass(frozen=True)
class Material:
    dataset: Dataset
    settings: Settings
    words: Words
    looks: Looks
    photo_looks: Floats  # one for each of the dataset's photos
    copies: Copies | None
    # A fine-tuned CNN has seen the labels, and its vectors would give them away to examples out of fold.
    before_fine_tuning: "Material | None" = None

    @classmethod
    def of(
        cls, dataset: Dataset, vectors: NDArray[Any], settings: Settings, copies: Copies | None = None
    ) -> Self:
        words, looks = Words.fit(dataset.restaurants, settings.seed), Looks.fit(vectors, settings.seed)
        return cls(dataset, settings, words, looks, looks(vectors), copies)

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

    @cached_property
    def photo_review(self) -> Rows:
        return review_of_photos(self.dataset)

    @cached_property
    def photos_rated(self) -> Mask:
        """Which came with a rated review."""
        return np.append(~np.isnan(self.dataset.reviews.rating), False)[self.photo_review]

    def photos_known(self, known: Mask) -> Mask:
        """A review's photo gives its rating away, so it is known only if the review is."""
        return np.append(known, True)[self.photo_review]

    def review_photos(self, asked: Mask, with_copies: bool) -> tuple[Rows, Floats]:
        """The review row and the look of each photo that came with a rated review among those asked."""
        wanted = self.photos_rated & self.photos_known(asked)
        reviews, looks = self.photo_review[wanted], self.photo_looks[wanted]
        if not (with_copies and self.copies):
            return reviews, looks
        copied = wanted[self.copies.photo]
        return (
            np.append(reviews, self.photo_review[self.copies.photo[copied]]),
            np.vstack([looks, self.looks(self.copies.vectors[copied])]),
        )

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
        return Fitted(evidence, panel, Shortlist.fit(evidence, panel), self.settings.network.photo_width)
