"""The contract that every candidate source keeps, and retrieval's kernels against plain NumPy."""

from dataclasses import dataclass, replace

import msgspec
import numpy as np
import pytest

from megusta_recommender.core.arrays import unit
from megusta_recommender.core.catalogue import EARTH_RADIUS_KM, degrees_of, positions_km
from megusta_recommender.core.query import Rises
from megusta_recommender.core.recent_events import AGE, VISIT_NUMBER
from megusta_recommender.core.row_sets import RowSet
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.retrieval import SOURCES
from megusta_recommender.retrieval.base import RetrievalBatch
from megusta_recommender.retrieval.filters import FacetIndex
from megusta_recommender.retrieval.retriever import Retriever
from megusta_recommender.schemas.requests import RecommendationsRequest

COUNT = 25


@pytest.fixture(scope="module")
def sources(interactions):
    return Retriever.fit(interactions, SOURCES).sources


FILTERS = [(1, "new"), (1, "any"), (1, "visited"), (0.5, "new"), (0.5, "visited"), (0.02, "new"), (0, "new")]


@pytest.fixture(scope="module", params=FILTERS, ids=str)
def filters(request, catalogue):
    """The restaurants that are allowed, or None for all, and the scope."""
    share, scope = request.param
    return None if share == 1 else np.random.default_rng(0).random(len(catalogue)) < share, scope


@pytest.fixture(scope="module")
def full_query(query_with_events, catalogue):
    """It has all that any source reads."""
    rows = np.random.default_rng(0).permutation(len(catalogue))[:40].astype(np.int32)
    rises = Rises(rows, *np.ones((3, 40), np.float32), np.ones(len(query_with_events), np.float32))
    return replace(query_with_events, rises=rises)


def as_set(allowed, scope):
    return None if allowed is None else RowSet.of_mask(allowed), scope


def proposed_by(source, query, catalogue, filters):
    return source.propose(
        RetrievalBatch.of(query, *as_set(*filters), len(catalogue)), query, catalogue, COUNT
    )


def each_person(query, catalogue, allowed, scope):
    """Yields each one's visits, and a mask of the restaurants that they may be offered."""
    for _, person in query.chunks(1):
        been = np.isin(np.arange(len(catalogue)), person.histories.restaurant)
        eligible = {"new": ~been, "any": been | True, "visited": been}[scope] & (
            True if allowed is None else allowed
        )
        eligible[person.dismissed()] = False
        yield person.tastes()[0].restaurant, eligible


def proposals(source, query, catalogue, filters):
    """Yields each person's proposals, visits and eligible restaurants."""
    proposed = proposed_by(source, query, catalogue, filters)
    for own, person in zip(proposed, each_person(query, catalogue, *filters), strict=True):
        yield own[own >= 0], *person


def nearness(catalogue, point):
    """By the default curve. All are equally near a point that is not known."""
    km = EARTH_RADIUS_KM * np.arccos(np.clip(catalogue.position @ point / EARTH_RADIUS_KM**2, -1, 1))
    return (1 + np.where(catalogue.position.any(axis=1), km, 5)) ** -2.0 if point.any() else np.ones(len(km))


def assert_is_top(proposed, scores):
    """It goes by their scores, as rounding may swap two that all but tie. -inf is never proposed."""
    assert len(set(proposed)) == len(proposed)
    np.testing.assert_allclose(scores[proposed], -np.sort(-scores[scores > -np.inf])[:COUNT], 1e-4, 1e-6)


def content_vectors(catalogue):
    return unit(np.hstack([unit(catalogue.photo_features[:, :32]), catalogue.text_features[:, :32]]))


@pytest.mark.parametrize("name", SOURCES)
def test_a_source_proposes_the_same_alone_in_a_batch_and_once_saved(
    name, sources, full_query, catalogue, filters, tmp_path
):
    together = proposed_by(source := sources[name], full_query, catalogue, filters)
    assert together.dtype == np.int32 and together.min() >= -1 and together.max() < len(catalogue)
    for own, (_, person) in zip(together, full_query.chunks(1), strict=True):
        (alone,) = proposed_by(source, person, catalogue, filters)
        assert alone[alone >= 0].tolist() == own[own >= 0].tolist()
    source.save(tmp_path / name)
    saved = SOURCES[name].load(tmp_path / name)
    np.testing.assert_array_equal(proposed_by(saved, full_query, catalogue, filters), together)


@pytest.mark.parametrize("scope", ["new", "any", "visited"])
@pytest.mark.parametrize("located", [True, False])
def test_people_with_filters_of_their_own_get_together_what_each_gets_alone(
    sources, full_query, catalogue, scope, located
):
    retriever, rng = Retriever(sources), np.random.default_rng(1)
    query = full_query if located else replace(full_query, position=None)
    shares = np.resize([0.5, 1, 0.02, 0, 0.2], len(query))
    allowed = [None if share == 1 else RowSet.of_mask(rng.random(len(catalogue)) < share) for share in shares]
    batch = RetrievalBatch.of_filters(query, allowed, scope, len(catalogue))
    together = retriever.retrieve_batch(batch, query, catalogue, 80)
    for own, among, (_, person) in zip(together, allowed, query.chunks(1), strict=True):
        assert own[own >= 0].tolist() == retriever.retrieve(person, catalogue, 80, among, scope)[0].tolist()


@pytest.mark.parametrize("name", SOURCES)
def test_a_source_alone_fills_at_most_its_share_with_eligible_restaurants(
    name, sources, full_query, catalogue, filters
):
    retrieved = Retriever({name: sources[name]}).retrieve(full_query, catalogue, 80, *as_set(*filters))
    assert retrieved.shape[1] <= 80 * sources[name].share + 1
    assert retrieved.size or filters[0] is not None or filters[1] == "visited"
    for own, (_, eligible) in zip(retrieved, each_person(full_query, catalogue, *filters), strict=True):
        assert eligible[own[own >= 0]].all() and len(set(own[own >= 0])) == (own >= 0).sum()


def test_own_lists_by_how_often_and_how_lately(sources, full_query, catalogue, filters):
    found = proposals(sources["own"], full_query, catalogue, filters)
    for (proposed, _, eligible), (_, person) in zip(found, full_query.chunks(1), strict=True):
        age = person.events.table[:, AGE]
        counts = np.bincount(person.events.restaurant, 0.5 ** ((age - age[:1]) / 45), len(catalogue))
        assert_is_top(proposed, np.where(eligible & (counts > 0), counts, -np.inf))


@pytest.mark.parametrize("name", ["nearby", "near_last_visit"])
def test_nearby_weighs_likes_by_nearness(name, sources, full_query, catalogue, filters):
    likes = sources[name].likes.take(np.arange(len(catalogue)), mode="clip")
    found = proposals(sources[name], full_query, catalogue, filters)
    for (proposed, _, eligible), (_, person) in zip(found, full_query.chunks(1), strict=True):
        point, visits = person.position[0], person.events.restaurant[person.events.table[:, VISIT_NUMBER] > 0]
        if name == "near_last_visit":
            point = catalogue.position[visits[:1]].sum(axis=0) * (not point.any())
        km = np.linalg.norm(catalogue.position - point, axis=1)
        eligible &= km <= km[eligible].min(initial=np.inf) + 15
        assert_is_top(proposed, np.where(eligible & point.any(), likes * nearness(catalogue, point), -np.inf))


def test_rising_keeps_to_the_city_of_the_last_visit(sources, full_query, catalogue):
    rows = full_query.rises.rows
    for proposed, visited, _ in proposals(sources["rising"], full_query, catalogue, (None, "new")):
        local = (catalogue.city[rows] == catalogue.city[visited[-1:], None]).all(axis=0)
        assert proposed.tolist() == rows[local].tolist()


def test_popular_lists_the_most_liked_and_then_the_newest(sources, query, catalogue, filters):
    source = sources["popular"]
    order = np.append(source.order, np.arange(len(source.order), len(catalogue))[::-1])
    for proposed, _, eligible in proposals(source, query, catalogue, filters):
        assert proposed.tolist() == order[eligible[order]][:COUNT].tolist()


def test_collaborative_estimates_visits_in_the_three_main_regions(
    sources, interactions, query, query_with_events, catalogue, filters
):
    query = replace(query, position=query_with_events.position)
    source, region = sources["collaborative"], interactions.region[:-1]
    factors, like_share = source.factors[source.position], source.like_share[source.position]
    ease = np.zeros((interactions.rows, interactions.rows))
    np.put_along_axis(ease, source.linked, source.link_weights, axis=1)
    for point, (proposed, visited, eligible) in zip(
        query.position, proposals(source, query, catalogue, filters), strict=True
    ):
        visited = visited[-500:][visited[-500:] < len(region)]
        visits = np.bincount(region[visited], minlength=len(interactions.regions))
        at_home = np.isin(region, np.argsort(-visits, kind="stable")[:3]) & (visits[region] > 0)
        lift = (factors[visited] @ factors.T * (region[visited, None] == region)).sum(axis=0)
        prior = 2 * visits[region] / max(len(visited), 1)
        estimate = (lift + prior) * like_share + 0.5 * ease[visited, :-1].sum(axis=0)
        estimate *= nearness(catalogue, point)[: len(region)]
        assert_is_top(proposed, np.where(at_home & eligible[: len(region)], estimate, -np.inf))


@pytest.mark.parametrize("share", [1, 0.5, 0])
def test_embedding_finds_the_nearest_unless_there_is_a_position(
    sources, interactions, query, catalogue, share
):
    embeddings, allowed = interactions.embeddings, np.random.default_rng(0).random(len(catalogue)) < share
    query = replace(query, position=catalogue.position[: len(query)] * (np.arange(len(query)) == 2)[:, None])
    restaurants = embeddings.restaurants.take(np.arange(len(catalogue)), 0, mode="clip")
    for person, (proposed, visited, eligible) in enumerate(
        proposals(sources["embedding"], query.take(np.arange(9)), catalogue, (allowed, "new"))
    ):
        user = unit(embeddings.history.take(visited, 0, mode="clip").sum(axis=0))
        competing = eligible & restaurants.any(axis=1) & user.any() & (person != 2)
        assert_is_top(proposed[eligible[proposed]][:COUNT], np.where(competing, restaurants @ user, -np.inf))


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
    for proposed, visited, _ in proposals(source, query, catalogue, (None, "new")):
        by_rank = source.nearest[visited[visited < len(source.nearest) - 1][-COUNT:]].T
        assert proposed.tolist() == by_rank[by_rank >= 0].tolist()


def test_content_vectors_join_the_leading_photo_and_text_features(catalogue, candidates):
    rows = candidates[0]
    np.testing.assert_allclose(catalogue.content_vectors(rows), content_vectors(catalogue)[rows], atol=1e-6)


@dataclass
class FixedSource:
    share: float
    proposed: np.ndarray | None

    def propose(self, batch, query, catalogue, count):
        return self.proposed


@pytest.mark.parametrize("count", [1, 16, 100, 1000])
def test_each_source_in_turn_adds_its_share_of_new_eligible_restaurants(
    query, catalogue, candidates, filters, count
):
    fixed = [(0.25, candidates[:, ::-1].copy()), (1, None), (0.5, candidates), (1, np.roll(candidates, 1, 0))]
    retriever = Retriever({str(number): FixedSource(*each) for number, each in enumerate(fixed)})
    retrieved = retriever.retrieve(query, catalogue, count, *as_set(*filters))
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
    return FacetIndex.of(restaurants).matching(request).mask()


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
