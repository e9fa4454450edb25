"""Low-rank taste: a spectral filter on the graph of shared diners (as in GF-CF, Shen et al., 2021).

Before the factorisation each place borrows visits from those next door and from its chain, which gives
factors to places with few reviews or none.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Floats, Rows, unit
from megusta_recommender.model.catalogue import Catalogue
from megusta_recommender.signals.evidence import Evidence
from megusta_recommender.signals.signal import SURPRISE, Places, Signal, Visits, same

RANK = 64
BROAD = 16  # the strongest factors, which are surer on thin data
BORROWED = 0.5  # the most that a place borrows, in the mean place's visits
NEXT_DOOR = 32


@dataclass(frozen=True)
class Taste(Signal):
    reason = "it suits your taste"
    columns = (
        *("taste", "taste_liked", "taste_recent", "broad", "broad_liked", "broad_recent"),
        *("alike", "alike_liked", "alike_recent", "alike_surprise", "aim", "diners", "home_region"),
    )

    # The product of two places' factors is how many times likelier one's diners are to visit the other.
    factors: Floats  # [rows, rank]; comparable only within a region
    shrink: Floats  # [rows]: gives length 1 to the factors past the first, which all places share
    diners: Floats  # [rows, rank - 1]: the mean direction of its diners' tastes
    region: NDArray[np.int32]  # [rows]

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        factors = np.zeros((evidence.rows, RANK), np.float32)
        for members, visits in zip(evidence.regions, evidence.shared_visits, strict=True):
            found = factorised(visits, lenders(evidence.catalogue, members, evidence.counts), evidence.seed)
            factors[members, : found.shape[1]] = found
        shrink = 1 / (np.linalg.norm(factors[:, 1:], axis=1) + 1e-3)
        diners = np.zeros_like(factors[:, 1:])
        for members, visits in zip(evidence.regions, evidence.shared_visits, strict=True):
            tastes = unit(visits @ (factors[members, 1:] * np.sqrt(shrink[members, None])))
            been = (visits > 0).astype(np.float32)
            diners[members] = been.T @ tastes / (been.sum(axis=0)[:, None] + 5)
        return cls(factors, shrink, diners, evidence.region)

    def score(self, visits: Visits, candidates: Places) -> list[NDArray[Any]]:
        been = self.factors.take(visits.learned, axis=0)
        offered = self.factors.take(candidates.learned, axis=0).transpose(0, 2, 1)
        near = same(self.region, visits.learned, candidates.learned).astype(np.float32)
        positive = visits.weights[:, :SURPRISE]
        broad = been[:, :, :BROAD] @ offered[:, :BROAD] * near
        particular = been[:, :, 1:] @ offered[:, 1:] * near
        shared = (positive * been[:, None, :, 0]) @ near * offered[:, :1]
        shrink, shrink_offered = (
            self.shrink.take(visits.learned),
            self.shrink.take(candidates.learned)[:, None],
        )
        alike = particular * shrink[:, :, None] * shrink_offered
        alike *= np.maximum(alike, 0)
        sums = visits.weights @ alike
        pull = (visits.interest * np.sqrt(shrink))[:, None]
        pull /= np.sqrt(np.square(pull @ been[:, :, 1:]).sum(axis=2, keepdims=True)) + 1e-3
        diners = been[:, :, 1:] @ self.diners.take(candidates.learned, axis=0).transpose(0, 2, 1) * near
        return [
            visits.lift(positive @ particular + shared, 2),
            visits.lift(positive @ broad, 2),
            np.log(sums[:, :SURPRISE] / (visits.totals + 1) + 0.01),
            sums[:, SURPRISE:] / (sums[:, :1] + 1),
            pull @ particular * shrink_offered,
            pull @ diners,
            np.log((positive[:, :1] @ near + 0.05) / (visits.totals[:, :1] + 0.05)),
        ]

    def likeness(self, place: int, others: Rows) -> Floats:
        """The cosine of one place's factors with each of the others'."""
        cosine = unit(self.factors[others, 1:]) @ unit(self.factors[place, 1:])
        return np.where(self.region[others] == self.region[place], cosine, np.float32(0))


def lenders(catalogue: Catalogue, members: Rows, counts: NDArray[np.float64]) -> Any:
    """Sparse [lender, borrower]: the share of a lender's visits that a borrower takes."""
    from scipy.sparse import csr_array, diags_array, eye_array
    from scipy.spatial import KDTree

    size, counts = len(members), counts[members]
    usual = counts.mean() + 1e-9
    kinds = []
    located = np.flatnonzero(catalogue.position[members].any(axis=1))
    if len(located) > 1:
        position = catalogue.position[members[located]]
        km, found = KDTree(position).query(position, min(NEXT_DOOR, len(located)))
        nearness = np.exp(-km / (np.median(km[:, -1]) + 0.05))
        edges = (located[found].ravel(), located.repeat(found.shape[1]))
        kinds.append(csr_array((nearness.ravel(), edges), shape=(size, size)))
    named = np.flatnonzero(catalogue.chain[members] >= 0)
    _, chain = np.unique(catalogue.chain[members[named]], return_inverse=True)
    branches = csr_array((np.ones(len(named)), (named, chain)), shape=(size, len(named) + 1))
    kinds.append(branches @ branches.T)
    shares = eye_array(size)
    wanted = BORROWED * usual * (counts + 1) / (counts + 1 + BORROWED * usual)
    for kind in kinds:
        others = kind - diags_array(kind.diagonal())
        shares = shares + others @ diags_array(wanted / (counts @ others + usual / 2))
    return shares.astype(np.float32).tocsc()


def factorised(visits: Any, shares: Any, seed: int) -> Floats:
    from sklearn.utils.extmath import randomized_svd

    together = shares.T @ (shares.T @ (visits.T @ visits).toarray()).T
    degree = together.sum(axis=1)
    if not degree.any():
        return np.zeros((len(degree), 0), np.float32)
    scale = 1 / np.sqrt(degree + 0.1 * degree.mean())
    together *= scale[:, None] * scale
    axes, strengths, _ = randomized_svd(together, min(RANK, len(degree)), n_iter=4, random_state=seed)
    # The leading few are trusted alike; the rest fade as their eigenvalues do.
    trust = np.minimum(strengths / (strengths[:4][-1] + 1e-9), 1)
    factors: Floats = axes * np.sqrt(trust * degree.sum()) * scale[:, None]
    return factors
