"""Low-rank factors of the graph of shared diners. Ask for them by `Interactions.derive`.

The graph is only ever multiplied by, and never formed, so time and memory grow with the reviews.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Floats, Rows
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.regions import EXACT_UP_TO

SPECTRAL_RANK = 64  # of a small region
LARGEST_RANK = 256
RESTAURANTS_A_FACTOR = 128  # a larger region has more kinds of taste
RESTAURANTS_A_TRUSTED_FACTOR, FEWEST_TRUSTED = 800, 4
SMOOTHING = 0.5  # the most visits that a restaurant borrows, as a share of the mean restaurant's
NEXT_DOOR = 32  # the nearest restaurants, which it borrows from
# Each multiplies twice. The spectrum is flat, so factors converge slowly, and lists gain until they have.
POWER_ITERATIONS, LARGE_POWER_ITERATIONS = 10, 4


def spectral_factors(interactions: Interactions, rank: int, smoothing: float) -> Floats:
    """Returns [rows, rank or more]: a low-pass filter on the graph, as in GF-CF (Shen et al., 2021).

    The product of two restaurants' factors is how many times likelier one's diners are to visit the other,
    and means something only within a region. Before the factorisation each restaurant borrows visits from
    those next door and from its chain, which gives factors to restaurants with few reviews or none.
    """
    ranks = [max(rank, min(len(each) // RESTAURANTS_A_FACTOR, LARGEST_RANK)) for each in interactions.regions]
    factors = np.zeros((interactions.rows, max(ranks)), np.float32)
    for members, visits, own_rank in zip(
        interactions.regions, interactions.shared_visits, ranks, strict=True
    ):
        shares = _smoothing(interactions.catalogue, members, interactions.counts[members], smoothing)
        smoothed = _operator(visits) @ shares
        if visits.nnz:
            degree = np.maximum(smoothed.T @ (smoothed @ np.ones(len(members), np.float32)), 0)
            scale = 1 / np.sqrt(degree + 0.1 * degree.mean())
            strengths, axes = principal_axes(smoothed @ _diagonal(scale), own_rank, interactions.seed)
            # The leading few are trusted alike; the rest fade as their eigenvalues do.
            trusted = max(FEWEST_TRUSTED, min(len(members) // RESTAURANTS_A_TRUSTED_FACTOR, own_rank // 4))
            trust = np.minimum(strengths / strengths[:trusted][-1], 1)
            factors[members, : len(trust)] = axes * np.sqrt(trust * degree.sum()) * scale[:, None]
    return factors


def principal_axes(matrix: Any, rank: int, seed: int) -> tuple[Floats, Floats]:
    """Returns up to `rank` of the largest eigenvalues of `matrix.T @ matrix`, and their axes as columns.

    It is randomised subspace iteration (Halko, Martinsson and Tropp, 2011). Unlike scikit-learn's, it takes a
    linear operator, and orthonormalises by a small Gram matrix, which is several times quicker.
    """
    width = min(rank + max(rank // 8, 10), *matrix.shape)
    basis: NDArray[Any] = np.random.default_rng(seed).standard_normal((matrix.shape[1], width), np.float32)
    for _ in range(POWER_ITERATIONS if matrix.shape[1] <= EXACT_UP_TO else LARGE_POWER_ITERATIONS):
        for _ in range(2):
            basis = matrix.T @ (matrix @ basis)
        squares, rotation = _gram_spectrum(basis.astype(np.float64), 1e-10)
        basis = basis @ (rotation / np.sqrt(squares))
    strengths, rotation = _gram_spectrum(matrix @ basis, 1e-6)
    return strengths[:rank], basis @ rotation[:, :rank]


def _gram_spectrum(columns: NDArray[Any], tolerance: float) -> tuple[Floats, Floats]:
    """Returns the eigenvalues and axes of the Gram matrix, largest first, less those lost in rounding."""
    values, axes = np.linalg.eigh(columns.T @ columns)
    kept = np.flatnonzero(values > tolerance * values.max(initial=0))[::-1]
    return values[kept].astype(np.float32), axes[:, kept].astype(np.float32)


def _smoothing(catalogue: Catalogue, members: Rows, counts: NDArray[np.float64], smoothing: float) -> Any:
    """Returns an operator, [lender, borrower]: the share of a lender's visits that a borrower takes."""
    from scipy.sparse import csr_array
    from scipy.spatial import KDTree

    size, usual = len(members), counts.mean() + 1e-9
    kinds = []
    if len(located := np.flatnonzero(catalogue.position[members].any(axis=1))) > 1:
        position = catalogue.position[members[located]]
        km, found = KDTree(position).query(position, min(NEXT_DOOR, len(located)))
        nearness = np.exp(-km / (np.median(km[:, -1]) + 0.05)) * (found != np.arange(len(located))[:, None])
        edges = (located[found].ravel(), located.repeat(found.shape[1]))
        kinds.append(_operator(csr_array((nearness.ravel(), edges), shape=(size, size))))
    if len(named := np.flatnonzero(catalogue.chain[members] >= 0)):
        _, chain = np.unique(catalogue.chain[members[named]], return_inverse=True)
        branches = _operator(csr_array((np.ones(len(named)), (named, chain)), shape=(size, len(named))))
        kinds.append(branches @ branches.T - _diagonal(catalogue.chain[members] >= 0))
    shares = _diagonal(np.ones(size))
    wanted = smoothing * usual * (counts + 1) / (counts + 1 + smoothing * usual)
    for others in kinds:
        shares += others @ _diagonal(wanted / (others.T @ counts + usual / 2))
    return shares


def _operator(sparse: Any) -> Any:
    from scipy.sparse.linalg import aslinearoperator

    return aslinearoperator(sparse.astype(np.float32).tocsr())


def _diagonal(values: NDArray[Any]) -> Any:
    from scipy.sparse import diags_array

    return _operator(diags_array(values.astype(np.float32)))
