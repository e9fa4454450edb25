"""What goes through an index in a large catalogue, against a plain pass over every restaurant."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from megusta_embeddings.index import PhotoIndex
from megusta_recommender.core.arrays import unit
from megusta_recommender.core.catalogue import EARTH_RADIUS_KM, Catalogue, degrees_of, positions_km
from megusta_recommender.core.query import Histories, Query
from megusta_recommender.core.row_sets import RowSet
from megusta_recommender.core.row_values import RowValues
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.hours import DAY, weekly_spans
from megusta_recommender.data.ids import hash_ids
from megusta_recommender.ranking.exploration import MOST_COMPARED, SAME_TOWN_KM, Pool, Slots
from megusta_recommender.ranking.preferences import LikedFactors
from megusta_recommender.retrieval.base import RetrievalBatch
from megusta_recommender.retrieval.embedding import NearestEmbeddings
from megusta_recommender.retrieval.filters import FacetIndex
from megusta_recommender.retrieval.nearby import REACH_KM, Nearby
from megusta_recommender.schemas.requests import ListRequest

SIZE = 9000
TOWNS = np.array([(40, -3), (40.3, -3), (-16.8, 180), (89.9, 0), (0, 0), (-33, 151)])
HOURS = [None, "Mo-Su 12:00-23:00", "Th-Su 19:00-02:00", "Mo-Fr 08:00-11:00,13:00-17:00"]
CUISINES, OFFERS, ZONES = list("abcdef"), ["vegan", "a"], ["Europe/Madrid", "Pacific/Fiji", "Asia/Kathmandu"]


def some_degrees(rng, size):
    north, east = (TOWNS[rng.integers(len(TOWNS), size=size)] + rng.normal(0, 0.08, (size, 2))).T
    return np.column_stack([north.clip(-90, 90), (east + 180) % 360 - 180])


def ground_km(position, point):
    """NaN for a restaurant without a position."""
    chord = np.where(position.any(axis=1), np.linalg.norm(position - point, axis=1), np.nan)
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(chord / (2 * EARTH_RADIUS_KM), 1))


@pytest.fixture(scope="module")
def restaurants():
    rng = np.random.default_rng(0)
    return [
        Restaurant(
            str(row),
            None,
            *(degrees if row % 50 else (None, None)),
            tuple(name for name in CUISINES if rng.random() < 0.2),
            f"town {row % 40}" if row % 7 else None,
            row % 5 or None,
            HOURS[rng.integers(4)],
            ZONES[row % 3],
            delivery_radius_km=rng.lognormal(2, 2) if rng.random() < 0.3 else None,
            attributes=tuple(name for name in OFFERS if rng.random() < 0.5),
        )
        for row, degrees in enumerate(some_degrees(rng, SIZE).tolist())
    ]


def is_open(hours, zone, moment):
    local = moment.astimezone(ZoneInfo(zone)) if moment.tzinfo else moment
    minute = local.weekday() * DAY + local.hour * 60 + local.minute
    return bool(hours) and any(opens <= minute < closes for opens, closes in weekly_spans(hours))


def plainly_matching(restaurants, position, request):
    def km_from(point):
        return ground_km(position, positions_km(np.array([[point.latitude, point.longitude]])))

    moment = request.open_at and datetime.fromisoformat(request.open_at)
    opened = {(hours, zone): not moment or is_open(hours, zone, moment) for hours in HOURS for zone in ZONES}
    matches = np.array(
        [
            request.city in (None, each.city)
            and (not request.price or each.price in request.price)
            and (not request.categories or not set(each.categories).isdisjoint(request.categories))
            and set(each.categories).isdisjoint(request.exclude_categories or ())
            and set(each.attributes).issuperset(request.attributes or ())
            and opened[each.hours, each.timezone]
            for each in restaurants
        ]
    )
    if request.near:
        matches &= km_from(request.near) <= request.near.radius_km
    if request.point:
        matches &= ~(
            km_from(request.point) > np.array([each.delivery_radius_km for each in restaurants], float)
        )
    return matches


def test_filters_together_keep_what_each_restaurants_facts_say(restaurants):
    rng, index, position = (
        np.random.default_rng(1),
        FacetIndex.of(restaurants),
        positions_km(degrees_of(restaurants)),
    )
    counts = []
    for _ in range(80):
        here, there = ({"latitude": north, "longitude": east} for north, east in some_degrees(rng, 2))
        filters = {
            "city": f"town {rng.integers(41)}",
            "price": rng.integers(1, 5, 2),
            "categories": rng.choice([*CUISINES, "unknown"], 2).tolist(),
            "exclude_categories": rng.choice(CUISINES, 2).tolist(),
            "attributes": rng.choice(OFFERS, 2).tolist(),
            "open_at": f"2026-05-0{rng.integers(1, 8)}T{rng.integers(24):02}:00{rng.choice(['', '-04:00'])}",
            "near": here | {"radius_km": rng.choice([2, 10, 40, 200, 9000, 20_100])},
            "position": there,
        }
        request = ListRequest.of(None, {name: value for name, value in filters.items() if rng.random() < 0.3})
        expected = plainly_matching(restaurants, position, request)
        assert index.matching(request).mask().tolist() == expected.tolist(), request
        counts.append(expected.sum())
    assert np.median(counts) > 20


@pytest.fixture(scope="module")
def moved(restaurants):
    """A catalogue whose grid was built before some restaurants moved and others were added."""

    def catalogue_of(degrees):
        blank = *np.full((2, len(degrees)), -1, np.int32), *np.zeros((2, len(degrees), 0), np.float32)
        return Catalogue(positions_km(degrees), *blank)

    rng, trained = np.random.default_rng(2), catalogue_of(degrees_of(restaurants))
    assert len(trained.grid.rows) == SIZE
    rows = np.append(rng.permutation(SIZE)[:200], SIZE + np.arange(100))
    return trained.with_rows(rows, catalogue_of(some_degrees(rng, 300)))


def stranger_at(point):
    nothing = Histories.single(np.zeros(0, np.int32), np.zeros(0, np.float32), np.zeros(0))
    return Query(nothing, np.array([-1]), position=point)


@pytest.mark.parametrize("share", [1, 0.6, 0.01])
def test_nearby_finds_the_best_within_reach_however_far_the_nearest_is(moved, share):
    rng = np.random.default_rng(3)
    source = Nearby(rng.lognormal(size=SIZE + 1).astype(np.float32))
    allowed, likes = rng.random(len(moved)) < share, source.likes.take(np.arange(len(moved)), mode="clip")
    for point in positions_km(np.vstack([some_degrees(rng, 12), [(41, -3), (50, 30), (-70, -60)]])):
        query = stranger_at(point[None])
        batch = RetrievalBatch.of(query, RowSet.of_mask(allowed), "new", len(moved))
        (proposed,) = source.propose(batch, query, moved, 30)
        chord = np.linalg.norm(moved.position - point, axis=1)
        merit = likes / (1 + np.nan_to_num(ground_km(moved.position, point), nan=5)) ** 2
        merit[~allowed | (chord > chord[allowed].min() + REACH_KM)] = 0
        np.testing.assert_allclose(merit[proposed[proposed >= 0]], -np.sort(-merit[merit > 0])[:30], 1e-5)


@pytest.mark.parametrize("share", [0.9, 0.05])
def test_exploration_compares_a_run_of_the_members_that_are_not_out_of_town(moved, share):
    rng, size = np.random.default_rng(4), len(moved)
    members, allowed = rng.random(size) < share, rng.random(size) < 0.8
    hashes, rows = hash_ids(map(str, range(size))), np.flatnonzero(members)
    pool = Pool(0.1, RowSet.of_mask(members), len(rows), RowValues({}, 0.0), hashes.take)
    liking_all = LikedFactors([(RowSet.everything(size), 1.0)])  # so that all that are compared are drawn
    for point in [*positions_km(some_degrees(rng, 8)), np.zeros(3)]:
        query, seed, unwanted = stranger_at(point[None]), int(rng.integers(2**31)), rows[::9].tolist()
        batch = RetrievalBatch.of(query, RowSet.of_mask(allowed), "new", size)
        drawn = Slots(pool, list(range(1000)), seed).fill(moved, query, batch, 0, liking_all, unwanted)
        fits = allowed & ~((ground_km(moved.position, point) > SAME_TOWN_KM) & point.any())
        fits[unwanted] = False
        run = np.roll(rows, -(seed % len(rows)))
        assert drawn and set(drawn) == set(run[fits[run]][:MOST_COMPARED].tolist())


@pytest.mark.parametrize(("share", "is_narrow"), [(0.002, True), (0.03, True), (0.5, False)])
def test_embedding_finds_under_a_narrow_filter_what_its_whole_index_does(moved, tmp_path, share, is_narrow):
    rng = np.random.default_rng(5)
    vectors, rows = (
        unit(rng.normal(size=(SIZE + 1, 8))),
        np.flatnonzero(rng.random(SIZE) < 0.7).astype(np.int32),
    )
    NearestEmbeddings(vectors, rows, PhotoIndex.build(vectors[rows], 0)).save(tmp_path / "saved")
    source, allowed = NearestEmbeddings.load(tmp_path / "saved"), rng.random(len(moved)) < share
    query = Query(Histories.single(rows[:1], np.zeros(1, np.float32), np.zeros(1)), np.array([-1]))
    batch = RetrievalBatch.of(query, RowSet.of_mask(allowed), "new", len(moved))
    (proposed,) = source.propose(batch, query, moved, 20)
    (expected,), _ = source.index.search(vectors[rows[:1]], 45, allowed[rows])
    assert source.index.is_narrow(45, allowed[rows].sum()) == is_narrow
    assert len(expected) and proposed[proposed >= 0].tolist() == rows[expected].tolist()
