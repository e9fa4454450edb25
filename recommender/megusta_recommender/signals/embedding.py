"""How well a candidate's learned embedding matches that of a person's history."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.embeddings import Embeddings, user_embedding
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import Block, Kernel, Matrix
from megusta_recommender.core.linalg import dot_products, table_rows
from megusta_recommender.signals.base import VISIT_WEIGHTS, Batch, Signal, SignalSettings, unpack


@dataclass(frozen=True)
class Embedding(Embeddings, Signal):
    """Each column is a cosine with the person's vector, under one of the ways to weigh their visits."""

    columns = ("cosine", "cosine_liked", "cosine_recent")

    @classmethod
    def applies(cls, interactions: Interactions) -> bool:
        return interactions.learn_embeddings is not None

    @classmethod
    def fit(cls, interactions: Interactions, settings: SignalSettings) -> Self:
        return cls(interactions.embeddings.history, interactions.embeddings.restaurants)

    def score(self, batch: Batch, catalogue: Catalogue, out: Block) -> None:
        _score(batch, out, self.history, self.restaurants)


@Kernel
def _score(batch: Batch, out: Block, history: Matrix, restaurants: Matrix) -> None:
    users = np.empty((len(VISIT_WEIGHTS), history.shape[1]), np.float32)
    for person in range(len(out)):
        visited, weights, _, candidates = unpack(batch, person)
        for kind in VISIT_WEIGHTS:
            user = user_embedding(history, table_rows(visited, len(history)), weights[:, kind].copy())
            for column, value in enumerate(user):
                users[kind, column] = value
        cosines = dot_products(users, restaurants, table_rows(candidates, len(restaurants)))
        for slot in range(len(candidates)):
            for kind in VISIT_WEIGHTS:
                out[person, slot, kind] = cosines[kind, slot]
