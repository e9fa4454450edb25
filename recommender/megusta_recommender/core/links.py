"""Sparse links between restaurants that share diners. Ask for them by `Interactions.derive`.

EASE inverts a matrix of every pair. In a large region each restaurant's weights come from a neighbourhood
around it, and neighbourhoods overlap, so that no link is lost to a boundary (after Steck, 2019, "Markov
Random Fields for Collaborative Filtering").
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Floats, Rows, groups, unit
from megusta_recommender.core.interactions import COVISIT_HALF_LIFE, Interactions
from megusta_recommender.core.regions import EXACT_UP_TO
from megusta_recommender.core.spectral import SMOOTHING, SPECTRAL_RANK, spectral_factors

LINKS = 192  # of each restaurant
EASE_RIDGE = 12.0  # in the mean restaurant's reviews, so that the weights do not grow with the data
HEAVY_USER_DAMPING = 0.25  # a visit's weight falls with this power of its user's number of visits
CENTRE, SURROUNDINGS = 700, 1300  # restaurants of a neighbourhood


class Neighbourhood(NamedTuple):
    """Restaurants whose EASE is solved together. The weights of the first `centre` of them are kept."""

    members: Rows
    centre: int


class Links(NamedTuple):
    """Each restaurant's strongest links."""

    linked: NDArray[np.int32]  # [rows, links], padded with -1
    weights: Floats  # [rows, links, 2]: a link's EASE weight, and the cosine of the two restaurants' diners

    def ease_matrix(self) -> Any:
        """Returns the EASE weights as a sparse [visited, candidate]."""
        from scipy.sparse import csc_array

        rows, slots = np.nonzero(self.linked >= 0)
        entries = self.weights[rows, slots, 0], (rows, self.linked[rows, slots])
        return csc_array(entries, shape=(len(self.linked),) * 2)


def item_links(interactions: Interactions, links: int, ridge: float) -> Links:
    """Returns the links of the training reviews, in which old visits and a heavy user's count for less."""
    lengths = interactions.histories.lengths[interactions.histories.owner]
    damping = lengths.astype(float) ** -HEAVY_USER_DAMPING
    damping *= np.sqrt(len(damping) / max(damping @ damping, 1e-9))  # so that the counts keep their size
    visits = interactions.matrix(np.sqrt(interactions.freshness(COVISIT_HALF_LIFE)) * damping)
    diners, ridges = visits.power(2).sum(axis=0), np.full(interactions.rows, 10.0)
    for members in interactions.regions:
        ridges[members] += ridge * diners[members].mean()
    return ease_links(visits, interactions.derive(neighbourhoods), ridges, links)


def ease_links(visits: Any, parts: list[Neighbourhood], ridges: NDArray[Any], links: int) -> Links:
    """Solves EASE in each neighbourhood. `visits` is sparse, users × rows, and `ridges` is [rows]."""
    links = min(links, max((len(part.members) for part in parts), default=0))
    linked, weights = np.full((len(ridges), links), -1, np.int32), np.zeros((len(ridges), links, 2), "f")
    for members, centre in parts:
        local, own, count = visits[:, members], members[:centre], min(links, len(members))
        covisits = (local.T @ local).toarray(order="C")
        strengths, norm = ease(covisits, ridges[members])[:centre], np.sqrt(covisits.diagonal() + 5)
        np.fill_diagonal(covisits, 0)
        kept = np.argpartition(-np.abs(strengths), count - 1)[:, :count]
        linked[own, :count] = members[kept]
        weights[own, :count, 0] = np.take_along_axis(strengths, kept, 1)
        weights[own, :count, 1] = np.take_along_axis(covisits[:centre], kept, 1) / norm[kept]
        weights[own, :count, 1] /= norm[:centre, None]
    return Links(linked, weights)


def ease(covisits: Floats, ridges: NDArray[Any] | float) -> Floats:
    """Returns the weights of EASE (Steck, 2019), [visited, candidate], from counts of shared diners.

    With P = (covisits + diag(ridges))⁻¹, the weight of i for j is -P[i, j] / P[j, j], and 0 for i = j.
    """
    from scipy.linalg import inv

    regularised = covisits.copy()
    regularised[np.diag_indices_from(covisits)] += ridges
    weights: Floats = inv(regularised, overwrite_a=True, check_finite=False, assume_a="pos")
    weights /= -weights.diagonal()
    np.fill_diagonal(weights, 0)
    return weights


def neighbourhoods(interactions: Interactions) -> list[Neighbourhood]:
    """Returns neighbourhoods whose centres hold every restaurant that shares a diner with another."""
    found: list[Neighbourhood] = []
    for members, visits in zip(interactions.regions, interactions.shared_visits, strict=True):
        shared = np.unique(visits.indices)
        if len(shared) > EXACT_UP_TO:
            factors = interactions.derive(spectral_factors, SPECTRAL_RANK, SMOOTHING)[members[shared]]
            found += _overlapping(members[shared], visits[:, shared], unit(factors), interactions.seed)
        elif len(shared):
            found.append(Neighbourhood(members[shared], len(shared)))
    return found


def _overlapping(members: Rows, visits: Any, directions: Floats, seed: int) -> Iterator[Neighbourhood]:
    """Clusters restaurants by taste, and surrounds each cluster with the others that its diners go to."""
    from sklearn.cluster import KMeans

    clusters = KMeans(len(members) // CENTRE, init="random", n_init=1, max_iter=8, random_state=seed)
    by_restaurant, norm = visits.tocsc(), np.sqrt(np.bincount(visits.indices) + 5)
    for cluster in groups(clusters.fit_predict(directions)):
        for centre in np.array_split(cluster, len(cluster) // (2 * CENTRE) + 1):
            diners, times = np.unique(by_restaurant[:, centre].indices, return_counts=True)
            affinity = times @ visits[diners] / norm
            affinity[centre] = -1
            around = np.argpartition(-affinity, SURROUNDINGS)[:SURROUNDINGS]
            yield Neighbourhood(members[np.append(centre, around[affinity[around] > 0])], len(centre))
