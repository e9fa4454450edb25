"""A data set with its content prepared once, from which signals are fitted on any subset of the reviews."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Floats, Mask, Rows
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.projections import PhotoProjection, TextProjection, mean_by_restaurant
from megusta_recommender.core.query import Histories
from megusta_recommender.data.dataset import Dataset
from megusta_recommender.retrieval.retriever import Retriever
from megusta_recommender.retrieval.similar import ItemSimilarity
from megusta_recommender.signals import SIGNALS
from megusta_recommender.signals.base import Signal
from megusta_recommender.signals.feature_set import FeatureSet
from megusta_training.dataset.augmentation import Copies, review_of_photos
from megusta_training.settings import Settings


@dataclass(frozen=True)
class FittedStages:
    interactions: Interactions
    features: FeatureSet
    retriever: Retriever
    similarity: ItemSimilarity
    photo_width: int  # how much of a look the network reads


@dataclass(frozen=True)
class TrainingSet:
    dataset: Dataset
    settings: Settings
    text_projection: TextProjection
    photo_projection: PhotoProjection
    photo_features: Floats  # one for each of the dataset's photos
    copies: Copies | None
    # A fine-tuned CNN has seen the labels, and its vectors would give them away to examples out of fold.
    before_fine_tuning: "TrainingSet | None" = None

    @classmethod
    def of(
        cls, dataset: Dataset, vectors: NDArray[Any], settings: Settings, copies: Copies | None = None
    ) -> Self:
        projection = PhotoProjection.fit(vectors, settings.seed)
        return cls(
            dataset,
            settings,
            TextProjection.fit(dataset.restaurants, settings.seed),
            projection,
            projection(vectors),
            copies,
        )

    @cached_property
    def catalogue(self) -> Catalogue:
        restaurants = self.dataset.restaurants
        return Catalogue.of(
            restaurants,
            self.text_projection,
            mean_by_restaurant(self.photo_features, self.dataset.photos.restaurant, len(restaurants)),
        )

    @cached_property
    def everything(self) -> Interactions:
        return self.interactions(np.ones(len(self.dataset.reviews), bool))

    @cached_property
    def signals(self) -> dict[str, type[Signal]]:
        """Those that the settings allow, and for which the data has what they read."""
        wanted = (each for each in SIGNALS.items() if each[0] not in self.settings.without_signals)
        return {name: signal for name, signal in wanted if signal.applies(self.everything)}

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
        reviews, photo_features = self.photo_review[wanted], self.photo_features[wanted]
        if not (with_copies and self.copies):
            return reviews, photo_features
        copied = wanted[self.copies.photo]
        return (
            np.append(reviews, self.photo_review[self.copies.photo[copied]]),
            np.vstack([photo_features, self.photo_projection(self.copies.vectors[copied])]),
        )

    def interactions(self, known: Mask) -> Interactions:
        dataset, catalogue = self.dataset, self.catalogue
        if not (shown := self.photos_known(known)).all():
            photo_features = mean_by_restaurant(
                self.photo_features[shown], dataset.photos.restaurant[shown], len(catalogue)
            )
            catalogue = replace(catalogue, photo_features=photo_features)
        histories = Histories.of(dataset.reviews[known], dataset.scale, len(dataset.user_ids))
        return Interactions(histories, catalogue, self.settings.seed)

    def fit(self, known: Mask) -> FittedStages:
        interactions = self.everything if known.all() else self.interactions(known)
        own = {name: getattr(self.settings.signals, name) for name in self.signals}
        stages = (
            FeatureSet.fit(interactions, own),
            Retriever.fit(interactions),
            ItemSimilarity.fit(interactions),
        )
        return FittedStages(interactions, *stages, self.settings.network.photo_width)
