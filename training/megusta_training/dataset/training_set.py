"""Holds what a training starts from, and fits the stages before the ranker on any subset of its reviews."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Floats, Mask, Rows
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.embeddings import Embeddings
from megusta_recommender.core.event_log import EventLog
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.projections import PhotoProjection, TextProjection, mean_by_restaurant
from megusta_recommender.core.query import Histories
from megusta_recommender.data.dataset import Dataset, is_visit
from megusta_recommender.live.overlay import Overlay, with_live_changes
from megusta_recommender.registry.home import Home
from megusta_recommender.retrieval import SOURCES
from megusta_recommender.retrieval.retriever import Retriever
from megusta_recommender.retrieval.similar import ItemSimilarity
from megusta_recommender.signals import SIGNALS
from megusta_recommender.signals.feature_set import FeatureSet
from megusta_training.dataset.augmentation import AugmentedPhotos, review_of_photos
from megusta_training.dataset.folds import Fold
from megusta_training.dataset.shilling import SuspectCrowd, without_suspect_crowds
from megusta_training.settings import Settings


@dataclass(frozen=True)
class TrainingData:
    """Holds DATA with the live store laid over it, and the part of both that a training trusts."""

    whole: Dataset  # a version keeps all of these reviews, as their authors' histories
    trusted: Dataset  # the model learns from these alone
    suspect_crowds: list[SuspectCrowd]
    overlay: Overlay
    last_day: float  # of DATA alone; NaN without dates

    @classmethod
    def of(cls, exported: Dataset, home: Home) -> Self:
        whole, overlay = with_live_changes(exported, home)
        last_day = float(np.fmax.reduce(exported.reviews.day, initial=np.nan))
        return cls(whole, *without_suspect_crowds(whole), overlay, last_day)


@dataclass(frozen=True)
class FittedStages:
    """Holds retrieval, the signals and item similarity, as fitted on `interactions`."""

    interactions: Interactions
    features: FeatureSet
    retriever: Retriever
    similarity: ItemSimilarity
    photo_width: int  # how many of a photo's features the network reads


@dataclass
class TrainingSet:
    """Holds a data set with its text and photos projected once, for every fold to share."""

    dataset: Dataset
    settings: Settings
    text_projection: TextProjection
    photo_projection: PhotoProjection
    photo_features: Floats  # [the data set's photos, width]
    augmented: AugmentedPhotos | None
    # A fine-tuned CNN has seen the labels, and its vectors would give them away to examples out of fold.
    before_fine_tuning: "TrainingSet | None" = None

    def __post_init__(self) -> None:
        dataset = self.dataset
        self.has_ratings = not np.isnan(dataset.reviews.rating).all()
        self.photo_review = review_of_photos(dataset)
        self.photo_is_rated: Mask = np.append(~np.isnan(dataset.reviews.rating), False)[self.photo_review]
        pooled = mean_by_restaurant(self.photo_features, dataset.photos.restaurant, len(dataset.restaurants))
        self.catalogue = Catalogue.of(dataset.restaurants, self.text_projection, pooled)
        self.all_interactions = interactions_of(dataset, self.catalogue, self.settings.seed)
        if self._embeddings_pay():
            self.all_interactions = self.all_interactions.with_embeddings(self._learn_embeddings)
        self.sources = [name for name, source in SOURCES.items() if source.applies(self.all_interactions)]
        self.signals = {
            name: signal
            for name, signal in SIGNALS.items()
            if name not in self.settings.without_signals and signal.applies(self.all_interactions)
        }

    @property
    def is_dated(self) -> bool:
        return any(signal.reads_dates for signal in self.signals.values())

    def _embeddings_pay(self) -> bool:
        """In a small region, the spectral factors and EASE leave them next to nothing to add."""
        settings = self.settings
        largest = max(len(np.unique(visits.indices)) for visits in self.all_interactions.shared_visits)
        return (
            largest >= settings.embeddings.fewest_restaurants and "embedding" not in settings.without_signals
        )

    def _learn_embeddings(self, interactions: Interactions) -> Embeddings:
        from megusta_training.two_tower import learn_embeddings

        return learn_embeddings(interactions, self.settings.embeddings)

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        vectors: NDArray[Any],
        settings: Settings,
        copies: AugmentedPhotos | None = None,
    ) -> Self:
        """Fits the projections. `vectors` is [photos, width], from an encoder."""
        text = TextProjection.fit(dataset.restaurants, settings.seed)
        photo = PhotoProjection.fit(vectors, settings.seed)
        return cls(dataset, settings, text, photo, photo(vectors), copies)

    @classmethod
    def without_photos(cls, dataset: Dataset, settings: Settings) -> Self:
        return cls.of(replace(dataset, photos=dataset.photos[np.arange(0)]), np.zeros((0, 0)), settings)

    def review_photos(self, rows: Mask, with_copies: bool) -> tuple[Rows, Floats]:
        """Returns the review and the features of each photo that came with a rated review among `rows`."""
        selected = self.photo_is_rated & visible_photos(self.photo_review, rows)
        reviews, features = self.photo_review[selected], self.photo_features[selected]
        if not (with_copies and self.augmented):
            return reviews, features
        copied = selected[self.augmented.photo]
        return (
            np.append(reviews, self.photo_review[self.augmented.photo[copied]]),
            np.vstack([features, self.photo_projection(self.augmented.vectors[copied])]),
        )

    def interactions(self, fold: Fold) -> Interactions:
        """Returns what a fold trains on, with a catalogue that lacks the photos of the other reviews."""
        dataset, catalogue = self.dataset, self.catalogue
        if not (visible := visible_photos(self.photo_review, fold.train)).all():
            restaurant = dataset.photos.restaurant[visible]
            pooled = mean_by_restaurant(self.photo_features[visible], restaurant, len(catalogue))
            catalogue = replace(catalogue, photo_features=pooled)
        interactions = interactions_of(fold.training_data(dataset), catalogue, self.settings.seed)
        return replace(interactions, learn_embeddings=self.all_interactions.learn_embeddings)

    def fit(self, fold: Fold | None = None) -> FittedStages:
        """Fits the stages on what a fold trains on, or else on everything."""
        interactions = self.all_interactions if fold is None else self.interactions(fold)
        settings = {name: getattr(self.settings.signals, name) for name in self.signals}
        features, retriever = (
            FeatureSet.fit(interactions, settings),
            Retriever.fit(interactions, self.sources),
        )
        similarity = ItemSimilarity.fit(interactions)
        return FittedStages(interactions, features, retriever, similarity, self.settings.network.photo_width)


def interactions_of(dataset: Dataset, catalogue: Catalogue, seed: int) -> Interactions:
    users, events, log = len(dataset.user_ids), dataset.events, None
    if events is not dataset.reviews:
        # An undated review may have been written after the visits, and would give them away.
        if (undated := np.isnan(events.day)).any() and not undated.all():
            pairs = events.pair_keys()
            events = events[~(undated & np.isin(pairs, pairs[~undated & is_visit(events.kind)]))]
        log = EventLog.of(events, users)
    return Interactions(Histories.of(dataset.reviews, dataset.scale, users), catalogue, seed, log)


def visible_photos(photo_review: Rows, visible_reviews: Mask) -> Mask:
    """Marks the photos that may be seen. A review's photo gives its rating away, and is hidden with it."""
    return np.append(visible_reviews, True)[photo_review]
