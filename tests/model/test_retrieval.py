"""The contract that every candidate source keeps, and retrieval's kernels against plain NumPy."""

from dataclasses import dataclass

import msgspec
import numpy as np
import pytest

from megusta_recommender.core.arrays import unit
from megusta_recommender.core.catalogue import EARTH_RADIUS_KM, degrees_of, positions_km
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.retrieval import SOURCES
from megusta_recommender.retrieval.base import RetrievalBatch
from megusta_recommender.retrieval.filters import Facets
from megusta_recommender.retrieval.retriever import Retriever
from megusta_recommender.schemas.requests import RecommendationsRequest

COUNT = 25


@pytest.fixture(scope="module")
def sources(interactions):
    return Retriever.fit(interactions).sources


@pytest.fixture(scope="module", params=[(1, True), (1, False), (0.5, True), (0.02, True), (0, True)], ids=str)
def filters(request, catalogue):
    """The restaurants that are allowed, or None for all, and whether visited ones are hidden."""
    share, hide_visited = request.param
    return None if share == 1 else np.random.default_rng(0).random(len(catalogue)) < share, hide_visited


def batch_of(query, catalogue, allowed, hide_visited):
    own, allowed = query.histories, np.zeros(0, bool) if allowed is None else allowed
    return RetrievalBatch(own.offsets, own.restaurant, allowed, hide_visited, len(catalogue))


def each_person(query, catalogue, allowed, hide_visited):
    """Yields each one's visits, and a mask of the restaurants that they may be offered."""
    for visited in np.split(query.histories.restaurant, query.histories.offsets[1:-1]):
        hidden = np.isin(np.arange(len(catalogue)), visited) & hide_visited
        yield visited, ~hidden if allowed is None else allowed & ~hidden


def proposals(source, query, catalogue, filters):
    """Yields each person's proposals, visits and eligible restaurants."""
    proposed = source.propose(batch_of(query, catalogue, *filters), catalogue, COUNT)
    for own, person in zip(proposed, each_person(query, catalogue, *filters), strict=True):
        yield own[own >= 0], *person


def assert_is_top(proposed, scores):
    """It goes by their scores, as rounding may swap two that all but tie. -inf is never proposed."""
    assert len(set(proposed)) == len(proposed)
    np.testing.assert_allclose(scores[proposed], -np.sort(-scores[scores > -np.inf])[:COUNT], 1e-4, 1e-6)


def content_vectors(catalogue):
    return unit(np.hstack([unit(catalogue.photo_features[:, :32]), catalogue.text_features[:, :32]]))


@pytest.mark.parametrize("name", SOURCES)
def test_a_source_proposes_the_same_alone_in_a_batch_and_once_saved(
    name, sources, query, catalogue, filters, tmp_path
):
    source, batch = sources[name], batch_of(query, catalogue, *filters)
    together = source.propose(batch, catalogue, COUNT)
    assert together.dtype == np.int32 and together.min() >= -1 and together.max() < len(catalogue)
    for own, (_, person) in zip(together, query.chunks(1), strict=True):
        (alone,) = source.propose(batch_of(person, catalogue, *filters), catalogue, COUNT)
        assert alone[alone >= 0].tolist() == own[own >= 0].tolist()
    source.save(tmp_path / name)
    np.testing.assert_array_equal(
        SOURCES[name].load(tmp_path / name).propose(batch, catalogue, COUNT), together
    )


@pytest.mark.parametrize("name", SOURCES)
def test_a_source_alone_fills_at_most_its_share_with_eligible_restaurants(
    name, sources, query, catalogue, filters
):
    retrieved = Retriever({name: sources[name]}).retrieve(query, catalogue, 80, *filters)
    assert retrieved.shape[1] <= 80 * sources[name].share + 1
    assert retrieved.size or filters[0] is not None
    for own, (_, eligible) in zip(retrieved, each_person(query, catalogue, *filters), strict=True):
        assert eligible[own[own >= 0]].all() and len(set(own[own >= 0])) == (own >= 0).sum()


def test_popular_lists_the_most_liked_and_then_the_newest(sources, query, catalogue, filters):
    source = sources["popular"]
    order = np.append(source.order, np.arange(len(source.order), len(catalogue))[::-1])
    for proposed, _, eligible in proposals(source, query, catalogue, filters):
        assert proposed.tolist() == order[eligible[order]][:COUNT].tolist()


def test_collaborative_estimates_visits_in_the_three_main_regions(
    sources, interactions, query, catalogue, filters
):
    source, region = sources["collaborative"], interactions.region[:-1]
    factors, like_share = source.factors[source.position], source.like_share[source.position]
    ease = np.zeros((interactions.rows, interactions.rows))
    np.put_along_axis(ease, source.linked, source.link_weights, axis=1)
    for proposed, visited, eligible in proposals(source, query, catalogue, filters):
        visited = visited[-500:][visited[-500:] < len(region)]
        visits = np.bincount(region[visited], minlength=len(interactions.regions))
        at_home = np.isin(region, np.argsort(-visits, kind="stable")[:3]) & (visits[region] > 0)
        lift = (factors[visited] @ factors.T * (region[visited, None] == region)).sum(axis=0)
        prior = 2 * visits[region] / max(len(visited), 1)
        estimate = (lift + prior) * like_share + 0.5 * ease[visited, :-1].sum(axis=0)
        assert_is_top(proposed, np.where(at_home & eligible[: len(region)], estimate, -np.inf))


def test_recently_added_matches_the_newest_with_the_latest_visits(
    sources, interactions, query, catalogue, filters
):
    vectors, trained = content_vectors(catalogue), len(interactions.catalogue)
    for proposed, visited, eligible in proposals(sources["recently_added"], query, catalogue, filters):
        newest, scores = trained + np.flatnonzero(eligible[trained:])[-256:], np.full(len(catalogue), -np.inf)
        scores[newest] = vectors[newest] @ vectors[visited[-32:]].sum(axis=0)
        assert_is_top(proposed, scores)


def test_look_alikes_gives_every_late_visits_nearest_before_any_second(sources, query, catalogue):
    source = sources["look_alikes"]
    for proposed, visited, _ in proposals(source, query, catalogue, (None, True)):
        by_rank = source.nearest[visited[visited < len(source.nearest) - 1][-COUNT:]].T
        assert proposed.tolist() == by_rank[by_rank >= 0].tolist()


def test_content_vectors_join_the_leading_photo_and_text_features(catalogue, candidates):
    rows = candidates[0]
    np.testing.assert_allclose(catalogue.content_vectors(rows), content_vectors(catalogue)[rows], atol=1e-6)


@dataclass
class FixedSource:
    share: float
    proposed: np.ndarray | None

    def propose(self, batch, catalogue, count):
        return self.proposed


@pytest.mark.parametrize("count", [1, 16, 100, 1000])
def test_each_source_in_turn_adds_its_share_of_new_eligible_restaurants(
    query, catalogue, candidates, filters, count
):
    fixed = [(0.25, candidates[:, ::-1].copy()), (1, None), (0.5, candidates), (1, np.roll(candidates, 1, 0))]
    retriever = Retriever({str(number): FixedSource(*each) for number, each in enumerate(fixed)})
    retrieved = retriever.retrieve(query, catalogue, count, *filters)
    for person, (_, eligible) in enumerate(each_person(query, catalogue, *filters)):
        expected = []
        for share, proposed in fixed:
            rows = dict.fromkeys([] if proposed is None else proposed[person].tolist())
            new = [row for row in rows if row >= 0 and eligible[row] and row not in expected]
            expected = (expected + new[: int(count * share) + 1])[:count]
        assert retrieved[person].tolist() == expected + [-1] * (retrieved.shape[1] - len(expected))


@pytest.fixture(scope="module")
def restaurants():
    """All over the globe. Every tenth has no position, and every fourth no category."""
    rng, cuisines = np.random.default_rng(0), ["Pizza", "Sushi", "Tacos", "Ramen", "Salads"]
    return [
        Restaurant(
            str(row),
            latitude=rng.uniform(-90, 90) if row % 10 else None,
            longitude=rng.uniform(-180, 180) if row % 10 else None,
            categories=tuple(rng.permutation(cuisines)[: row % 4].tolist()),
        )
        for row in range(400)
    ]


def matching(restaurants, **filters):
    request = msgspec.convert({"user_id": "u", **filters}, RecommendationsRequest)
    return Facets.of(restaurants).matching(request)


@pytest.mark.parametrize("wanted", [["Pizza"], ["Tacos", "Ramen", "Haggis"], ["Haggis"]])
def test_the_category_filter_keeps_those_that_serve_any(restaurants, wanted):
    expected = [bool(set(wanted) & set(each.categories)) for each in restaurants]
    assert matching(restaurants, categories=wanted).tolist() == expected


@pytest.mark.parametrize("centre", [(40.0, -3.0), (-10.0, 179.9), (89.0, 0.0)])
@pytest.mark.parametrize("km", [2_000, 15_000])
def test_the_near_filter_keeps_those_within_a_great_circle_distance(restaurants, centre, km):
    position, (origin,) = positions_km(degrees_of(restaurants)), positions_km(np.array([centre]))
    within = (EARTH_RADIUS_KM * np.arccos(position @ origin / EARTH_RADIUS_KM**2) <= km) & position.any(
        axis=1
    )
    near = {"latitude": centre[0], "longitude": centre[1], "radius_km": km}
    assert within.any()
    np.testing.assert_array_equal(matching(restaurants, near=near), within)
    pizza = matching(restaurants, categories=["Pizza"])
    np.testing.assert_array_equal(matching(restaurants, near=near, categories=["Pizza"]), within & pizza)
