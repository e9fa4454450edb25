"""Low-rank taste: how well a candidate's spectral factors match those of a user's restaurants."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Floats, unit
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import Block, Codes, Kernel, Matrix, Vector, helper
from megusta_recommender.core.linalg import (
    add_row,
    dot_products,
    log_lift,
    run_end,
    table_rows,
    visited_regions,
    weighted_sums,
)
from megusta_recommender.core.spectral import SMOOTHING, SPECTRAL_RANK, spectral_factors
from megusta_recommender.signals.base import (
    INTEREST,
    RESIDUAL,
    VISIT_WEIGHTS,
    VISITED,
    Batch,
    Signal,
    SignalSettings,
    unpack,
)

COLUMNS = (
    *(measure + kind for measure in ("lift", "broad_lift", "cosine") for kind in ("", "_liked", "_recent")),
    *("cosine_residual", "direction", "diners", "home_region"),
)
LIFT, BROAD_LIFT, COSINE = map(COLUMNS.index, ("lift", "broad_lift", "cosine"))
COSINE_RESIDUAL, DIRECTION, DINERS, HOME_REGION = map(
    COLUMNS.index, ("cosine_residual", "direction", "diners", "home_region")
)
BROAD_RANK = 16  # the strongest factors, which are surer on thin data
NORMALISED = len(VISIT_WEIGHTS)  # the last column of `_taste_weights`


class TasteSettings(SignalSettings, frozen=True):
    rank: Annotated[int, Meta(ge=BROAD_RANK, le=512)] = SPECTRAL_RANK
    smoothing: Annotated[float, Meta(gt=0, le=10)] = SMOOTHING


@dataclass(frozen=True)
class Taste(Signal):
    """All restaurants share the first factor, so cosines are taken over the others, the particular ones.

    `lift` sums the products with each visit, and `cosine` the squares of the positive cosines. `direction` is
    the cosine with the user's mean taste, and `diners` compares that taste with those of the candidate's
    diners.
    """

    columns, default_settings, optional = COLUMNS, TasteSettings(), False

    factors: Floats  # see `spectral_factors`
    inverse_norm: Floats  # [rows], of the particular factors
    diners: Floats  # [rows, rank - 1]: the mean direction of its diners' tastes
    region: NDArray[np.int32]  # [rows]

    @classmethod
    def fit(cls, interactions: Interactions, settings: TasteSettings) -> Self:
        factors = interactions.derive(spectral_factors, settings.rank, settings.smoothing)
        inverse_norm = 1 / (np.linalg.norm(factors[:, 1:], axis=1) + 1e-3)
        diners = np.zeros((interactions.rows, factors.shape[1] - 1), np.float32)
        for members, visits in zip(interactions.regions, interactions.shared_visits, strict=True):
            tastes = unit(visits @ (factors[members, 1:] * np.sqrt(inverse_norm[members, None])))
            been = (visits > 0).astype(np.float32)
            diners[members] = been.T @ tastes / (been.sum(axis=0)[:, None] + 5)
        return cls(factors, inverse_norm, diners, interactions.region)

    def score(self, batch: Batch, catalogue: Catalogue, out: Block) -> None:
        _score(batch, out, self.factors, self.inverse_norm, self.diners, self.region)


@helper
def _taste_weights(visited: Codes, weights: Matrix, factors: Matrix, inverse_norm: Vector) -> Matrix:
    """Returns [L, 4]: the `VISIT_WEIGHTS`, then one under which the particular factors sum to length 1."""
    found, total = np.empty((len(visited), 4), np.float32), np.zeros(factors.shape[1], np.float32)
    for visit, row in enumerate(visited):
        for kind in VISIT_WEIGHTS:
            found[visit, kind] = weights[visit, kind]
        found[visit, NORMALISED] = weights[visit, INTEREST] * np.sqrt(inverse_norm[row])
        add_row(total, found[visit, NORMALISED], factors, row)
    square = 0.0
    for column in range(1, len(total)):
        square += total[column] ** 2
    for visit in range(len(visited)):
        found[visit, NORMALISED] /= np.sqrt(square) + 1e-3
    return found


@helper
def _in_region(
    visited: Codes, weights: Matrix, factors: Matrix, region: Codes, home: int
) -> tuple[Matrix, Matrix, int]:
    """Returns the factors of the visits to one region (zeros for the rest), their sums, and the count."""
    rank, count = factors.shape[1], 0
    been, sums = np.zeros((len(visited), rank), np.float32), np.zeros((4, rank), np.float32)
    for visit, row in enumerate(visited):
        if region[row] == home >= 0:
            add_row(been[visit], 1, factors, row)
            been[visit, 0], count = 0, count + 1
            for kind in range(4):
                add_row(sums[kind], weights[visit, kind], factors, row)
    return been, sums, count


@Kernel
def _score(
    batch: Batch, out: Block, factors: Matrix, inverse_norm: Vector, diners: Matrix, region: Codes
) -> None:
    for person in range(len(out)):
        visited, weights, totals, candidates = unpack(batch, person)
        visited, candidates, end = table_rows(visited, len(region)), table_rows(candidates, len(region)), 0
        taste_weights = _taste_weights(visited, weights, factors, inverse_norm)
        homes = visited_regions(region, visited, candidates)
        while end < len(candidates):
            start, end = end, run_end(homes, end)
            run, block = candidates[start:end], out[person, start:end]
            been, tastes, count = _in_region(visited, taste_weights, factors, region, homes[start])
            pairs, scale = dot_products(been, factors, run), np.empty(len(run), np.float32)
            particular = weighted_sums(taste_weights, pairs)
            broad = dot_products(tastes[:NORMALISED, :BROAD_RANK].copy(), factors, run)
            of_diners = dot_products(tastes[NORMALISED:, 1:].copy(), diners, run)
            for slot, row in enumerate(run):
                scale[slot] = inverse_norm[row]
            for visit, row in enumerate(visited):
                for slot in range(len(run)):
                    cosine = pairs[visit, slot] * inverse_norm[row] * scale[slot]
                    pairs[visit, slot] = cosine * max(cosine, np.float32(0))
            sums, at_home = weighted_sums(weights, pairs), np.log((count + 0.05) / (totals[VISITED] + 0.05))
            for slot, row in enumerate(run):
                for kind in range(len(VISIT_WEIGHTS)):
                    whole = particular[kind, slot] + tastes[kind, 0] * factors[row, 0]
                    block[slot, LIFT + kind] = log_lift(whole, totals[kind], 2)
                    block[slot, BROAD_LIFT + kind] = log_lift(broad[kind, slot], totals[kind], 2)
                    block[slot, COSINE + kind] = np.log(
                        np.float32(sums[kind, slot] / (totals[kind] + 1) + 0.01)
                    )
                block[slot, COSINE_RESIDUAL] = sums[RESIDUAL, slot] / (sums[VISITED, slot] + 1)
                block[slot, DIRECTION] = particular[NORMALISED, slot] * scale[slot]
                block[slot, DINERS], block[slot, HOME_REGION] = of_diners[0, slot], at_home
