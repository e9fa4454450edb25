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
from megusta_recommender.model.kernels import Block, Codes, Kernel, Matrix, Vector, helper
from megusta_recommender.signals.evidence import Evidence
from megusta_recommender.signals.signal import INTEREST, SURPRISE, VISITED, Batch, Signal, one
from megusta_recommender.signals.sums import add_row, learned, lift, products, run_end, weighted

RANK = 64
BROAD = 16  # the strongest factors, which are surer on thin data
BORROWED = 0.5  # the most that a place borrows, in the mean place's visits
NEXT_DOOR = 32
AIM = 3  # the last column of `aims`


@dataclass(frozen=True)
class Taste(Signal):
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
        diners = np.zeros((evidence.rows, RANK - 1), np.float32)
        for members, visits in zip(evidence.regions, evidence.shared_visits, strict=True):
            tastes = unit(visits @ (factors[members, 1:] * np.sqrt(shrink[members, None])))
            been = (visits > 0).astype(np.float32)
            diners[members] = been.T @ tastes / (been.sum(axis=0)[:, None] + 5)
        return cls(factors, shrink, diners, evidence.region)

    def score(self, batch: Batch, catalogue: Catalogue, out: Block) -> None:
        scored(batch, out, self.factors, self.shrink, self.diners, self.region)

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


@helper
def aims(visited: Codes, weights: Matrix, factors: Matrix, shrink: Vector) -> Matrix:
    """[L, 4]: three kinds of weight, then one under which the places' particular factors sum to length 1."""
    found, total = np.empty((len(visited), 4), np.float32), np.zeros(factors.shape[1], np.float32)
    for visit, row in enumerate(visited):
        for kind in range(SURPRISE):
            found[visit, kind] = weights[visit, kind]
        found[visit, AIM] = weights[visit, INTEREST] * np.sqrt(shrink[row])
        add_row(total, found[visit, AIM], factors, row)
    square = 0.0
    for column in range(1, len(total)):
        square += total[column] ** 2
    for visit in range(len(visited)):
        found[visit, AIM] /= np.sqrt(square) + 1e-3
    return found


@helper
def in_region(
    visited: Codes, weights: Matrix, factors: Matrix, region: Codes, home: int
) -> tuple[Matrix, Matrix, int]:
    """Of the visits to one region: particular factors (zeros for the rest), summed factors, and the count."""
    been, sums = np.zeros((len(visited), RANK), np.float32), np.zeros((4, RANK), np.float32)
    count = 0
    for visit, row in enumerate(visited):
        if region[row] == home >= 0:
            add_row(been[visit], 1, factors, row)
            been[visit, 0], count = 0, count + 1
            for kind in range(4):
                add_row(sums[kind], weights[visit, kind], factors, row)
    return been, sums, count


@Kernel
def scored(batch: Batch, out: Block, factors: Matrix, shrink: Vector, diners: Matrix, region: Codes) -> None:
    for person in range(len(out)):
        visited, weights, totals, candidates = one(batch, person)
        visited, candidates, end = learned(visited, len(region)), learned(candidates, len(region)), 0
        aimed = aims(visited, weights, factors, shrink)
        while end < len(candidates):
            start, end = end, run_end(region, candidates, end)
            offered, block = candidates[start:end], out[person, start:end]
            been, tastes, count = in_region(visited, aimed, factors, region, region[offered[0]])
            alike, own = products(been, factors, offered), np.empty(len(offered), np.float32)
            particular = weighted(aimed, alike)
            broad = products(tastes[:SURPRISE, :BROAD].copy(), factors, offered)
            of_diners = products(tastes[AIM:, 1:].copy(), diners, offered)
            for slot, row in enumerate(offered):
                own[slot] = shrink[row]
            for visit, row in enumerate(visited):
                for slot in range(len(offered)):
                    cosine = alike[visit, slot] * shrink[row] * own[slot]
                    alike[visit, slot] = cosine * max(cosine, np.float32(0))
            sums, at_home = weighted(weights, alike), np.log((count + 0.05) / (totals[VISITED] + 0.05))
            for slot, row in enumerate(offered):
                for kind in range(SURPRISE):
                    whole = particular[kind, slot] + tastes[kind, 0] * factors[row, 0]
                    block[slot, kind] = lift(whole, totals[kind], 2)
                    block[slot, 3 + kind] = lift(broad[kind, slot], totals[kind], 2)
                    block[slot, 6 + kind] = np.log(np.float32(sums[kind, slot] / (totals[kind] + 1) + 0.01))
                block[slot, 9] = sums[SURPRISE, slot] / (sums[VISITED, slot] + 1)
                block[slot, 10], block[slot, 11] = particular[AIM, slot] * own[slot], of_diners[0, slot]
                block[slot, 12] = at_home
