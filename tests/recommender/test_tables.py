import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from megusta_recommender.core.texts import Ids
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.ids import normalised_id
from megusta_recommender.retrieval.filters import FacetIndex
from megusta_recommender.schemas.requests import ListRequest

quick = settings(max_examples=30)


@quick
@given(st.lists(st.text().map(normalised_id), unique=True), st.text().map(normalised_id))
def test_saved_ids_find_their_rows_and_no_others(tmp_path_factory, texts, probe):
    folder = tmp_path_factory.mktemp("ids") / "ids"
    Ids.of([text.encode() for text in texts]).save(folder)
    ids = Ids.load(folder)
    assert [ids[row] for row in range(len(ids))] == texts
    assert [ids.row(text) for text in texts] == list(range(len(texts)))
    assert ids.row(probe) == (texts.index(probe) if probe in texts else -1)


PLACES = [
    Restaurant("late", city="Vigo", price=1, categories=("Tapas", "Bar"), hours="Fr,Su 20:00-02:00"),
    Restaurant("lunch", city="A Coruña", price=3, categories=("Seafood",), hours="Mo-Fr 12:00-15:00"),
    Restaurant("islander", latitude=-16.8, longitude=179.99),
    Restaurant("bare", city="Łódź"),
]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"city": "a coruña"}, ["lunch"]),
        ({"city": " A CORUNA"}, ["lunch"]),
        ({"city": "lodz"}, ["bare"]),
        ({"city": "Lugo"}, []),
        ({"categories": ["bar", "seafood"]}, ["late", "lunch"]),
        ({"price": 3}, ["lunch"]),
        ({"price": [1, 3], "city": "Vigo"}, ["late"]),
        ({"open_at": "2026-05-01T12:00"}, ["lunch"]),  # a Friday
        ({"open_at": "2026-05-01T15:00"}, []),
        ({"open_at": "2026-05-02T01:30"}, ["late"]),
        ({"open_at": "2026-05-04T01:30"}, ["late"]),  # Sunday night, into the next week
        ({"near": {"latitude": -16.8, "longitude": -179.99, "radius_km": 3}}, ["islander"]),
    ],
)
def test_filters(filters, expected):
    matches = FacetIndex.of(PLACES).matching(ListRequest.of(None, filters)).mask()
    assert [place.restaurant_id for place, match in zip(PLACES, matches, strict=True) if match] == expected


@quick
@given(*[st.floats(-90, 90), st.floats(-180, 180)] * 2)
def test_near_is_by_distance_over_the_globe(north, east, other_north, other_east):
    a, b, apart = map(math.radians, (north, other_north, east - other_east))
    km = 6371 * math.acos(
        max(-1, min(1, math.sin(a) * math.sin(b) + math.cos(a) * math.cos(b) * math.cos(apart)))
    )
    facets = FacetIndex.of([Restaurant("r", latitude=other_north, longitude=other_east)])

    def within(radius):
        near = {"latitude": north, "longitude": east, "radius_km": radius}
        return facets.matching(ListRequest.of(None, {"near": near})).mask()[0]

    assert within(km + 0.01)
    assert km < 0.02 or not within(km - 0.01)
