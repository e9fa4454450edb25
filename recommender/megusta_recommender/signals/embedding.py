"""How well a candidate's learned embedding, and those of its diners, match that of a person's history."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from megusta_recommender.core.arrays import Floats, unit
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.embeddings import user_embedding
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import Block, Kernel, Matrix
from megusta_recommender.core.linalg import dot_products, table_rows
from megusta_recommender.signals.base import VISIT_WEIGHTS, VISITED, Batch, Signal, SignalSettings, unpack

COLUMNS = ("cosine", "cosine_liked", "cosine_recent", "diners")
DINERS = COLUMNS.index("diners")


@dataclass(frozen=True)
class Embedding(Signal):
    """Each column is a cosine with the person's vector, under one of the ways to weigh their visits."""

    columns = COLUMNS

    history: Floats  # see `Embeddings`
    restaurants: Floats
    diners: Floats  # [rows, width]: the direction of the mean of its diners' vectors

    @classmethod
    def applies(cls, interactions: Interactions) -> bool:
        return interactions.learn_embeddings is not None

    @classmethod
    def fit(cls, interactions: Interactions, settings: SignalSettings) -> Self:
        embeddings, visits = interactions.embeddings, interactions.matrix(np.ones(len(interactions.liked)))
        return cls(
            embeddings.history, embeddings.restaurants, unit(visits.T @ unit(visits @ embeddings.history))
        )

    def score(self, batch: Batch, catalogue: Catalogue, out: Block) -> None:
        _score(batch, out, self.history, self.restaurants, self.diners)


@Kernel
def _score(batch: Batch, out: Block, history: Matrix, restaurants: Matrix, diners: Matrix) -> None:
    users = np.empty((len(VISIT_WEIGHTS), history.shape[1]), np.float32)
    for person in range(len(out)):
        visited, weights, _, candidates = unpack(batch, person)
        visited, candidates = table_rows(visited, len(history)), table_rows(candidates, len(history))
        for kind in VISIT_WEIGHTS:
            for column, value in enumerate(user_embedding(history, visited, weights[:, kind].copy())):
                users[kind, column] = value
        cosines = dot_products(users, restaurants, candidates)
        of_diners = dot_products(users[VISITED : VISITED + 1], diners, candidates)
        for slot in range(len(candidates)):
            for kind in VISIT_WEIGHTS:
                out[person, slot, kind] = cosines[kind, slot]
            out[person, slot, DINERS] = of_diners[0, slot]
