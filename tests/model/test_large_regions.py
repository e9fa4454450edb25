"""A large city is one region, whose approximate links and factors stand for the exact ones."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from megusta_recommender.core import links
from megusta_recommender.core.arrays import starts_of
from megusta_recommender.core.catalogue import Catalogue, positions_km
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.query import Histories, Query
from megusta_recommender.core.row_sets import RowSet
from megusta_recommender.core.spectral import principal_axes
from megusta_recommender.retrieval import collaborative
from megusta_recommender.retrieval.base import RetrievalBatch
from megusta_recommender.signals import distance

SIZE, USERS = 900, 2500


@pytest.fixture(scope="module")
def street():
    """Restaurants in a line, in no order of rows. Each user eats within one stretch of it."""
    rng = np.random.default_rng(0)
    at = rng.permutation(SIZE)
    visits = [
        at.argsort()[np.unique(rng.normal(centre, 15, 12).astype(int).clip(0, SIZE - 1))]
        for centre in rng.integers(SIZE, size=USERS)
    ]
    rows, blank = np.concatenate(visits).astype(np.int32), np.zeros((SIZE, 0), np.float32)
    unknown = np.full(len(rows), np.nan)
    histories = Histories(starts_of(list(map(len, visits))), rows, unknown.astype("f"), unknown)
    position = positions_km(np.column_stack([40 + at / 5000, np.full(SIZE, -3.0)]))
    none = np.full(SIZE, -1, np.int32)
    return Interactions(histories, Catalogue(position, none, none, blank, blank), 0)


@pytest.fixture
def as_if_large(street, monkeypatch):
    for module in links, collaborative, distance:
        monkeypatch.setattr(module, "EXACT_UP_TO", 200)
    monkeypatch.setattr(links, "CENTRE", 70)
    monkeypatch.setattr(links, "SURROUNDINGS", 130)
    return replace(street, _derived={})


def test_a_city_is_one_region_however_large(street):
    none, blank = np.full(20_000, -1, np.int32), np.zeros((20_000, 0), np.float32)
    position = positions_km(np.random.default_rng(0).normal(40, 0.1, (20_000, 2)))
    city = Interactions(street.histories, Catalogue(position, none, none, blank, blank), 0)
    assert list(map(len, city.regions)) == [20_000]


def test_overlapping_neighbourhoods_give_nearly_the_exact_links(street, request):
    exact = links.item_links(street, 60, links.EASE_RIDGE).ease_matrix().toarray()
    large = request.getfixturevalue("as_if_large")
    parts = large.derive(links.neighbourhoods)
    assert len(parts) > 8 and max(len(part.members) for part in parts) < SIZE / 3
    assert sorted(np.concatenate([members[:centre] for members, centre in parts])) == list(range(SIZE))
    approximate = links.item_links(large, 60, links.EASE_RIDGE).ease_matrix().toarray()
    # No restaurant is left at a boundary, where half of its links would be lost.
    errors = np.linalg.norm(approximate - exact, axis=1)[:-1] / np.linalg.norm(exact, axis=1)[:-1]
    assert errors.max() < 0.2


@pytest.mark.parametrize("allowed_share", [1, 0.1])
def test_scoring_only_linked_restaurants_finds_what_a_scan_does(street, allowed_share, request):
    source = collaborative.Collaborative.fit(street)
    query = Query.of_users(street.histories, np.arange(50))
    allowed = np.random.default_rng(0).random(SIZE) < allowed_share
    batch = RetrievalBatch.of(query, RowSet.of_mask(allowed), "new", SIZE)
    scanned = source.propose(batch, query, street.catalogue, 20)
    request.getfixturevalue("as_if_large")
    linked = source.propose(batch, query, street.catalogue, 20)
    shared = np.mean([len(set(each) & set(other)) / 20 for each, other in zip(scanned, linked, strict=True)])
    assert allowed[linked].all()
    assert shared == 1 if allowed_share < 1 else shared > 0.9  # the few that a filter leaves are all scanned


def test_density_from_a_sample_of_visits_is_near_the_exact_one(street, request):
    settings = distance.Distance.default_settings
    exact = distance.Distance.fit(street, settings).density
    sampled = distance.Distance.fit(request.getfixturevalue("as_if_large"), settings).density
    assert 0 < np.abs(sampled - exact).mean() < 0.25


@pytest.mark.parametrize(("shape", "true_rank"), [((300, 80), 80), ((300, 80), 3), ((2, 50), 2), ((5, 1), 1)])
def test_principal_axes_are_those_of_an_exact_svd(shape, true_rank):
    rng = np.random.default_rng(0)
    left = rng.normal(size=(shape[0], true_rank)) * 0.7 ** np.arange(true_rank)
    matrix = (left @ rng.normal(size=(true_rank, shape[1]))).astype(np.float32)
    strengths, axes = principal_axes(sparse.csr_array(matrix), 6, 0)
    _, singular, exact = np.linalg.svd(matrix, full_matrices=False)
    kept = min(true_rank, 6)
    np.testing.assert_allclose(strengths, singular[:kept] ** 2, rtol=1e-3)
    np.testing.assert_allclose(np.abs(exact[:kept] @ axes), np.eye(kept), atol=1e-2)


def test_the_ease_baseline_of_a_large_region_scores_as_the_dense_one(street, request, monkeypatch):
    from megusta_training.evaluation import baselines

    users, members = np.arange(50), street.regions[0]
    dense = baselines.tuned_ease(street, 150)[0](members)(users)
    monkeypatch.setattr(baselines, "EXACT_UP_TO", 200)
    approximate = baselines.tuned_ease(request.getfixturevalue("as_if_large"), 150)[0](members)(users)
    assert 0.99 < np.corrcoef(dense.ravel(), approximate.ravel())[0, 1] < 1
