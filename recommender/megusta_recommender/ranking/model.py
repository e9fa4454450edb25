"""A trained model, in row numbers: it retrieves candidates, computes their features, and ranks them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Floats, Mask, Rows
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.kernels import CodeMatrix, Kernel, Matrix
from megusta_recommender.core.linalg import arg_top_k
from megusta_recommender.core.nearness import NearnessCurve
from megusta_recommender.core.projections import PhotoProjection, TextProjection
from megusta_recommender.core.query import Query
from megusta_recommender.core.row_sets import RowSet
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.ranking.dislikes import charged_relevance, cost_per_dislike, of_disliked_chain
from megusta_recommender.ranking.ranker import SIGNALS_INPUT, Calibration, Ranker
from megusta_recommender.ranking.returns import relevance_after_events, score_after_returns
from megusta_recommender.ranking.rising import UsualShares, relevance_after_rises
from megusta_recommender.retrieval.retriever import Retriever
from megusta_recommender.retrieval.similar import ItemSimilarity
from megusta_recommender.schemas.requests import Scope
from megusta_recommender.signals.feature_set import FeatureSet

PAIRS_AT_ONCE = 8_000  # so that their features stay in the processor's cache
TYPICAL_RESTAURANTS = 64  # over which a signal's mean is taken


class ModelFile(msgspec.Struct, frozen=True):
    """What model.json holds. A version lists its components, so that a new one leaves it alone."""

    signals: list[str]
    sources: list[str]
    candidates: int
    dislike_cost: float
    calibration: Calibration | None
    photo_calibration: Calibration | None
    nearness: NearnessCurve


class PhotoConditioned(NamedTuple):
    """The like network that learned from reviews' own photos."""

    ranker: Ranker
    calibration: Calibration


class Ranked(NamedTuple):
    """Restaurants and their figures: [K] for one list, or [B, K] for several, which are padded with -1."""

    rows: Rows
    score: Floats  # NaN where the data had no ratings to learn it from
    relevance: Floats

    def take(self, positions: Rows | Mask | slice | int | tuple[int, slice]) -> "Ranked":
        return Ranked(self.rows[positions], self.score[positions], self.relevance[positions])

    def most_relevant(self, count: int) -> "Ranked":
        """Cuts each of several lists to its best, in order."""
        return Ranked(*_most_relevant(np.ascontiguousarray(self.rows), self.score, self.relevance, count))

    def extended(self, more: "Ranked") -> "Ranked":
        """Returns one list followed by another."""
        return Ranked._make(np.append(own, other) for own, other in zip(self, more, strict=True))

    def list_of(self, person: int, limit: int | None = None) -> "Ranked":
        """Returns one of several lists, without its padding."""
        own = self.take((person, slice(limit)))
        return own.take(own.rows >= 0) if len(own.rows) and own.rows.item(-1) < 0 else own


@dataclass(frozen=True)
class Model:
    features: FeatureSet
    retriever: Retriever
    similarity: ItemSimilarity
    usual_shares: UsualShares
    nearness: NearnessCurve
    likes: Ranker  # gives the logit of a like given a visit, before calibration
    relevance: (
        Ranker  # gives the logit of a liked visit. In the thesis preset, or with no ratings, they are one.
    )
    text_projection: TextProjection
    photo_projection: PhotoProjection
    candidates: int  # how many restaurants are retrieved for a list
    dislike_cost: float
    calibration: Calibration | None
    photo_conditioned: PhotoConditioned | None  # None where too few reviews had photos

    def save(self, folder: Path) -> None:
        for name in (
            "features",
            "retriever",
            "similarity",
            "usual_shares",
            "likes",
            "text_projection",
            "photo_projection",
        ):
            getattr(self, name).save(folder / name)
        if self.relevance is not self.likes:
            self.relevance.save(folder / "relevance")
        if given := self.photo_conditioned:
            given.ranker.save(folder / "photo_conditioned")
        names = list(self.features.signals), list(self.retriever.sources)
        file = ModelFile(
            *names,
            self.candidates,
            self.dislike_cost,
            self.calibration,
            given.calibration if given else None,
            self.nearness,
        )
        (folder / "model.json").write_bytes(msgspec.json.encode(file))

    @classmethod
    def load(cls, folder: Path) -> Self:
        file = msgspec.json.decode((folder / "model.json").read_bytes(), type=ModelFile)
        likes, given = Ranker.load(folder / "likes"), file.photo_calibration
        return cls(
            FeatureSet.load(folder / "features", file.signals),
            Retriever.load(folder / "retriever", file.sources),
            ItemSimilarity.load(folder / "similarity"),
            UsualShares.load(folder / "usual_shares"),
            file.nearness,
            likes,
            Ranker.load(folder / "relevance") if (folder / "relevance").exists() else likes,
            TextProjection.load(folder / "text_projection"),
            PhotoProjection.load(folder / "photo_projection"),
            file.candidates,
            file.dislike_cost,
            file.calibration,
            PhotoConditioned(Ranker.load(folder / "photo_conditioned"), given) if given else None,
        )

    @property
    def catalogue(self) -> Catalogue:
        return self.features.catalogue

    @property
    def threshold(self) -> float | None:
        return self.calibration.threshold if self.calibration else None

    @property
    def threshold_given_photo(self) -> float | None:
        return self.photo_conditioned.calibration.threshold if self.photo_conditioned else self.threshold

    def with_restaurants(self, rows: Rows, restaurants: Sequence[Restaurant], photo_features: Floats) -> Self:
        """Returns a model in which `rows`, old or the next new ones, have this content."""
        content = Catalogue.of(restaurants, self.text_projection, photo_features)
        return replace(
            self, features=replace(self.features, catalogue=self.catalogue.with_rows(rows, content))
        )

    def retrieve(self, query: Query, count: int, allowed: RowSet | None, scope: Scope) -> NDArray[np.int32]:
        return self.retriever.retrieve(query, self.catalogue, count, allowed, scope)

    def similar(self, row: int, count: int, allowed: RowSet | None) -> tuple[NDArray[np.int32], Floats]:
        return self.similarity.nearest(self.catalogue, row, count, allowed)

    def predict(self, query: Query, candidates: NDArray[np.int32], top_k: int | None = None) -> Ranked:
        """Scores [B, K] candidates where they stand, or returns each person's `top_k`, the best first."""
        if not candidates.size:
            return Ranked(candidates, *np.empty((2, *candidates.shape), np.float32))
        if len(query) > (step := max(PAIRS_AT_ONCE // candidates.shape[1], 1)):
            parts = [self.predict(some, candidates[rows], top_k) for rows, some in query.chunks(step)]
            return Ranked(*map(np.concatenate, zip(*parts, strict=True)))
        features = self.features.score(query, candidates)
        ranked = (self._rank if query.photo is None else self._rank_given_photo)(query, candidates, features)
        return ranked if top_k is None else ranked.most_relevant(top_k)

    def disliked(self, query: Query, candidates: Rows) -> Mask:
        """Returns [B, K]: the candidates that a person dislikes, or in whose chain they like nothing."""
        own, rows = query.histories, np.ascontiguousarray(candidates, np.int32)
        return of_disliked_chain(own.offsets, own.restaurant, own.centred_rating, self.catalogue.chain, rows)

    def relevance_without_each_signal(self, person: Query, candidates: Rows) -> Floats:
        """Returns [1 + signals, K]: relevance as it is, then with each signal in turn at its mean."""
        # Of those that training knew, since workers differ in the rows that they keep for deleted ones.
        trained = len(self.features.expected_rating) - 1
        others = np.arange(0, trained, trained // TYPICAL_RESTAURANTS + 1)
        features = self.features.score(person, np.concatenate([candidates, others])[None])[0]
        trials = features[None, : len(candidates)].repeat(len(self.features.signals) + 1, axis=0)
        for trial, columns in zip(trials[1:], self.features.spans.values(), strict=True):
            trial[:, columns] = features[len(candidates) :, columns].mean(axis=0)
        return self._rank(
            person.take(np.zeros(len(trials), int)), np.tile(candidates, (len(trials), 1)), trials
        ).relevance

    @property
    def _relevance_is_score(self) -> bool:
        return SIGNALS_INPUT not in self.relevance.widths

    def _rank(self, query: Query, rows: Rows, features: Floats) -> Ranked:
        logits, rows = (
            self._logits(self.relevance, query, rows, features),
            np.ascontiguousarray(rows, np.int32),
        )
        if not self.calibration:
            score = np.full(rows.shape, np.nan, np.float32)
        else:
            score = self.calibration.score(
                logits if self._relevance_is_score else self._logits(self.likes, query, rows, features)
            )
            if query.events is not None:
                score = score_after_returns(query.events, rows, score)
        relevance = score if self._relevance_is_score else self._relevance(query, rows, logits, score)
        if query.position is not None:
            relevance = relevance * self.nearness.factors(self.catalogue.position, rows, query.position)
        return Ranked(rows, score, relevance)

    def _relevance(self, query: Query, rows: NDArray[np.int32], logits: Floats, score: Floats) -> Floats:
        """Charges for dislikes, and adds what the network has not learned."""
        relevance = charged_relevance(logits, score, cost_per_dislike(self.dislike_cost, self.threshold or 1))
        if query.rises is not None:
            relevance = relevance_after_rises(query.rises, rows, relevance)
        if query.events is not None:
            unlearned = ("habit" not in self.features.topics, "interest" not in self.features.topics)
            relevance = relevance_after_events(query.events, rows, score, relevance, *unlearned)
        relevance[self.disliked(query, rows)] = 0
        return relevance

    def _rank_given_photo(self, query: Query, rows: Rows, features: Floats) -> Ranked:
        as_only_photo, with_photo = self.features.given_photo(query, features)
        ranked = self._rank(query, rows, as_only_photo)
        if not (given := self.photo_conditioned):
            return ranked
        score = given.calibration.score(self._logits(given.ranker, query, rows, with_photo))
        return Ranked(
            rows, score, score if self._relevance_is_score and query.position is None else ranked.relevance
        )

    def _logits(self, ranker: Ranker, query: Query, rows: Rows, features: Floats) -> Floats:
        photo = None
        if (width := ranker.photo_width) and query.photo is None:
            photo = self.catalogue.photo_features[rows, :width]
        elif query.photo is not None:
            photo = query.photo[:, :width].repeat(rows.shape[1], axis=0)
        return ranker.logits(features, query.users, rows, photo)


@Kernel
def _most_relevant(
    candidates: CodeMatrix, score: Matrix, relevance: Matrix, count: int
) -> tuple[CodeMatrix, Matrix, Matrix]:
    """Returns the arguments, cut to the `count` most relevant candidates of each row, in order. -1 pads."""
    rows = np.full((len(candidates), min(count, candidates.shape[1])), -1, np.int32)
    their_score, their_relevance = np.zeros(rows.shape, np.float32), np.zeros(rows.shape, np.float32)
    merit = np.empty(candidates.shape[1], np.float32)
    for person in range(len(rows)):
        for slot in range(len(merit)):
            merit[slot] = relevance[person, slot] if candidates[person, slot] >= 0 else -np.inf
        for rank, slot in enumerate(arg_top_k(merit, count)):
            rows[person, rank], their_score[person, rank] = candidates[person, slot], score[person, slot]
            their_relevance[person, rank] = merit[slot]
    return rows, their_score, their_relevance
