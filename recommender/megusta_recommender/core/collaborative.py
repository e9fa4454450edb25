"""Collaborative filtering that both retrieval and the signals stand on.

Ask for it by `Interactions.derive`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Floats, Rows
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.interactions import COVISIT_HALF_LIFE, Interactions

LINKS = 192  # of each restaurant
EASE_RIDGE = 12.0  # in the mean restaurant's reviews, so that the weights do not grow with the data
SPECTRAL_RANK = 64
SMOOTHING = 0.5  # the most visits that a restaurant borrows, as a share of the mean restaurant's
NEXT_DOOR = 32  # the nearest restaurants, which it borrows from


def ease(covisits: Floats, ridge: float) -> Floats:
    """Returns the weights of EASE (Steck, 2019), [visited, candidate], from counts of shared diners.

    With P = (covisits + ridge × I)⁻¹, the weight of i for j is -P[i, j] / P[j, j], and 0 for i = j.
    """
    from scipy.linalg import inv

    inverse: Floats = inv(
        covisits + np.eye(len(covisits), dtype=np.float32) * np.float32(ridge), assume_a="pos"
    )
    weights = inverse / -inverse.diagonal()
    np.fill_diagonal(weights, 0)
    return weights


def item_links(interactions: Interactions, links: int, ridge: float) -> tuple[NDArray[np.int32], Floats]:
    """Returns each restaurant's strongest links within its region.

    The first array is [rows, links]: the linked restaurants, or -1. The second is [rows, links, 2]: each
    link's EASE weight, and the cosine of the two restaurants' diners.
    """
    links = min(links, max(map(len, interactions.regions)))
    linked = np.full((interactions.rows, links), -1, np.int32)
    weights = np.zeros((interactions.rows, links, 2), np.float32)
    visits = interactions.matrix(np.sqrt(interactions.freshness(COVISIT_HALF_LIFE)))
    for members in interactions.regions:
        local = visits[:, members]
        covisits = (local.T @ local).toarray()
        diners = covisits.diagonal().copy()
        strengths = ease(covisits, ridge * diners.mean() + 10)
        np.fill_diagonal(covisits, 0)
        norm = np.sqrt(diners + 5)
        kept = np.argpartition(-np.abs(strengths), min(links, len(members)) - 1)[:, :links]
        filled = slice(kept.shape[1])
        linked[members, filled] = members[kept]
        weights[members, filled, 0] = np.take_along_axis(strengths, kept, 1)
        weights[members, filled, 1] = np.take_along_axis(covisits, kept, 1) / norm[:, None] / norm[kept]
    return linked, weights


def spectral_factors(interactions: Interactions, rank: int, smoothing: float) -> Floats:
    """Returns [rows, rank]: a low-pass filter on the graph of shared diners, as in GF-CF (Shen et al., 2021).

    The product of two restaurants' factors is how many times likelier one's diners are to visit the other,
    and means something only within a region. Before the factorisation each restaurant borrows visits from
    those next door and from its chain, which gives factors to restaurants with few reviews or none.
    """
    from sklearn.utils.extmath import randomized_svd

    factors = np.zeros((interactions.rows, rank), np.float32)
    for members, visits in zip(interactions.regions, interactions.shared_visits, strict=True):
        shares = _smoothing_matrix(interactions.catalogue, members, interactions.counts[members], smoothing)
        covisits = shares.T @ (shares.T @ (visits.T @ visits).toarray()).T
        if (degree := covisits.sum(axis=1)).any():
            scale = 1 / np.sqrt(degree + 0.1 * degree.mean())
            covisits *= scale[:, None] * scale
            axes, strengths, _ = randomized_svd(
                covisits, min(rank, len(degree)), n_iter=4, random_state=interactions.seed
            )
            # The leading few are trusted alike; the rest fade as their eigenvalues do.
            trust = np.minimum(strengths / (strengths[:4][-1] + 1e-9), 1)
            factors[members, : len(trust)] = axes * np.sqrt(trust * degree.sum()) * scale[:, None]
    return factors


def _smoothing_matrix(
    catalogue: Catalogue, members: Rows, counts: NDArray[np.float64], smoothing: float
) -> Any:
    """Returns a sparse [lender, borrower]: the share of a lender's visits that a borrower takes."""
    from scipy.sparse import csr_array, diags_array, eye_array
    from scipy.spatial import KDTree

    size, usual = len(members), counts.mean() + 1e-9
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
    wanted = smoothing * usual * (counts + 1) / (counts + 1 + smoothing * usual)
    for kind in kinds:
        others = kind - diags_array(kind.diagonal())
        shares = shares + others @ diags_array(wanted / (counts @ others + usual / 2))
    return shares.astype(np.float32).tocsc()
