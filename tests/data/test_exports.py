"""Invented data in the layouts of real exports is read as its author meant it."""

import json
import random
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data.reading import check, read_text, reviews_of
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.errors import DataError
from megusta_recommender.data.options import ReadOptions
from megusta_recommender.data.reader import read_data

CASES = sorted((Path(__file__).parent / "cases").iterdir())
REVIEWS = [
    ("u1", "r1", 5, "2024-01-31"),
    ("u1", "r2", 2, "2024-02-13"),
    ("u2", "r1", 1, "2024-03-15"),
    ("u2", "r2", 4, "2024-04-20"),
    ("u3", "r1", 3, "2024-05-22"),
]
RESTAURANTS = {
    "r1": Restaurant("r1", "Blue Ladle", 43.01, -7.5, ("Soup", "Bar"), "Lugo"),
    "r2": Restaurant("r2", "Pie Harbour", 43.02, -7.6, ("Pies",), "Sarria", closed=True),
}


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_cases(folder):
    expected = json.loads((folder / "expected.json").read_text())
    found = check(folder / expected["data"], *expected.get("flags", []))
    assert expected["counts"].items() <= found.items()
    assert set(expected.get("reads", [])) <= set(found["tables"][0]["columns"].values())
    notes = [note["count"] for table in found["tables"] for note in table["notes"]]
    assert notes == ([expected["notes"]] if "notes" in expected else [])


def apify_restaurant(restaurant):
    return {
        "title": restaurant.name,
        "placeId": restaurant.restaurant_id,
        "totalScore": 4.3,
        "categories": list(restaurant.categories),
        "city": restaurant.city,
        "state": "Galicia",
        "location": {"lat": restaurant.latitude, "lng": restaurant.longitude},
        "permanentlyClosed": restaurant.closed,
        "scrapedAt": "2025-01-01T00:00:00Z",
    }


def apify_review(user, rating, day):
    return {
        "name": f"Ms {user}",
        "reviewerId": user,
        "publishAt": "a year ago",
        "publishedAtDate": f"{day}T12:00:00.000Z",
        "stars": rating,
        "rating": None,
        "reviewDetailedRating": {"Food": 6 - rating},
    }


def outscraper_restaurant(restaurant):
    return {
        "name": restaurant.name,
        "place_id": restaurant.restaurant_id,
        "rating": 4.6 if restaurant.closed else 3.9,
        "latitude": restaurant.latitude,
        "longitude": restaurant.longitude,
        "type": "Restaurant",
        "subtypes": ", ".join(restaurant.categories),
        "city": restaurant.city,
        "business_status": "CLOSED_PERMANENTLY" if restaurant.closed else "OPERATIONAL",
    }


def outscraper_review(user, rating, day):
    moment = pd.Timestamp(day)
    return {
        "author_title": f"Ms {user}",
        "author_id": user,
        "owner_answer_timestamp": 1735689600,
        "review_rating": rating,
        "review_datetime_utc": f"{moment:%m/%d/%Y %H:%M:%S}",
        "review_timestamp": int(moment.timestamp()),
    }


def objects_restaurant(restaurant):
    return {
        "venue": {
            "id": restaurant.restaurant_id,
            "name": restaurant.name,
            "rating": 8.1,
            "location": {"lat": restaurant.latitude, "lng": restaurant.longitude, "city": restaurant.city},
            "categories": [{"id": 1, "name": name} for name in restaurant.categories],
            "closed": restaurant.closed,
        }
    }


def objects_review(user, rating, day):
    word = ["ONE", "TWO", "THREE", "FOUR", "FIVE"][rating - 1]
    return {"user": {"id": user, "name": "Ana", "city": "Vigo"}, "starRating": word, "createTime": day}


@pytest.mark.parametrize("form", ["array", "lines", "wrapped", "csv", "parquet", "within", "wrapped within"])
@pytest.mark.parametrize(
    ("about", "review"),
    [
        (apify_restaurant, apify_review),
        (outscraper_restaurant, outscraper_review),
        (objects_restaurant, objects_review),
    ],
)
def test_one_export_holds_reviews_and_restaurants(tmp_path, about, review, form):
    file = tmp_path / "export"
    rows = [about(RESTAURANTS[id_]) | review(user, rating, day) for user, id_, rating, day in REVIEWS]
    if "within" in form:
        rows = [
            about(one) | {"reviews": [review(user, *rest) for user, id_, *rest in REVIEWS if id_ == key]}
            for key, one in RESTAURANTS.items()
        ]
    if form == "lines":
        file.write_text("\n".join(map(json.dumps, rows)))
    elif form == "csv":
        pd.DataFrame(map(dict, map(spread, rows))).to_csv(file, index=False)
    elif form == "parquet":
        pd.DataFrame(rows).to_parquet(file)
    else:
        file.write_text(
            json.dumps({"name": "x", "result": {"items": rows}} if "wrapped" in form else rows, indent=1)
        )
    dataset, _ = read_data(file)
    assert reviews_of(dataset) == REVIEWS
    assert dataset.restaurants == list(RESTAURANTS.values())


def spread(value, path=()):
    """Nested JSON as the columns of a CSV export: `location/lat`, `categories/0`."""
    if not isinstance(value, dict | list):
        yield "/".join(path), value
        return
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield from spread(inner, (*path, str(key)))


def test_one_json_object_with_both_tables(tmp_path):
    both = {"reviews": [{"user": "a", "item": "r"}], "restaurants": [{"id": "r", "name": "Sol"}]}
    (file := tmp_path / "export.json").write_text(json.dumps(both))
    assert read_data(file)[0].restaurants == [Restaurant("r", "Sol")]


def test_users_that_hold_their_reviews(tmp_path):
    users = [{"id": user, "visits": [{"place_id": "r", "stars": 5}]} for user in "ab"]
    assert reviews_of(read_text(tmp_path, json.dumps(users))[0]) == [("a", "r", 5, None), ("b", "r", 5, None)]


def averages(restaurants, **columns):
    rows = [(f"u{user}", f"r{one}", 3 + one % 20 / 10) for one in range(restaurants) for user in range(3)]
    return pd.DataFrame(rows, columns=["user", "item", "rating"]).assign(**columns)


def test_an_average_is_never_the_reviews_rating():
    _, report = read_data(averages(30))
    assert report.visits == report.reviews == 90
    assert "'rating' is the same in all of a restaurant's rows" in "".join(report.lines())
    assert read_data(averages(30, my_score=[1, 4, 5] * 30))[1].likes == 60
    with pytest.raises(DataError, match=r"like an average\. --column rating=rating"):
        read_data(averages(2))


def test_an_average_that_moves_loses_to_the_reviews_own_stars():
    frame = averages(30, review_rating=[1, 4, 5] * 30)
    for step in 0.1, 0.4:
        moved = frame.assign(rating=frame.rating + step * (frame.index % 6 == 0))
        assert read_data(moved)[1].likes == 60
    assert read_data(averages(30).assign(rating=frame.rating + [0, 0, 0.1] * 30))[1].visits == 90


def by_restaurant(column, values):
    """Builds a frame from each restaurant's list of values, which come from different users."""
    rows = [(user, item, value) for item, some in enumerate(values) for user, value in enumerate(some)]
    return pd.DataFrame(rows, columns=["user", "item", column])


@pytest.mark.parametrize(
    ("column", "ratings", "likes"),
    [
        ("rating", [[5, 5], [4, 4], [5, 5], [2, 2], *[[3]] * 20], 6),
        ("rating", [*[[5] * 4, [2] * 4] * 20, [5, 2]], 81),
        ("rating", [[5] * 6] * 30, 180),
        ("rating", [[4.7, 4.9, 4.8], [4.8, 4.6, 4.7]] * 15, 90),
        ("liked", [[1] * 3, [0] * 3] * 20, 60),
    ],
)
def test_ratings_that_agree_are_still_ratings(column, ratings, likes):
    assert read_data(by_restaurant(column, ratings))[1].likes == likes


def test_whole_stars_are_dropped_only_where_several_reviews_agree():
    assert read_data(by_restaurant("stars", [[5] * 3, [3] * 3] * 15))[1].visits == 90
    with pytest.raises(DataError, match="like an average"):
        read_data(by_restaurant("stars", [[5] * 2, [3] * 2] * 15))


@pytest.mark.parametrize(
    ("values", "closed"),
    [
        ([[True] * 3] * 4, 0),
        ([[True, True, False], [True, None, True], [True] * 3], 0),
        ([[f"2024-01-1{day}"] for day in range(9)], 0),
        ([[True] * 3, [False] * 3, [True] * 2], 2),
        ([[True], [False], [False]], 1),
    ],
)
def test_a_closed_bill_closes_no_restaurant(values, closed):
    assert read_data(by_restaurant("closed", values))[1].closed == closed


@pytest.mark.parametrize(
    ("columns", "position"),
    [
        ({"location": "43.01,-7.55"}, (43.01, -7.55)),
        ({"coordinates": "(43.01, -7.55)"}, (43.01, -7.55)),
        ({"geometry": "POINT (-7.55 43.01)"}, (43.01, -7.55)),
        ({"location": {"type": "Point", "coordinates": [-7.55, 43.01]}}, (43.01, -7.55)),
        ({"location/coordinates/0": -7.55, "location/coordinates/1": 43.01}, (43.01, -7.55)),
        ({"location": [-7.55, 43.01]}, (None, None)),
        ({"location": "Lugo, Spain"}, (None, None)),
    ],
)
def test_a_position_in_one_column(tmp_path, columns, position):
    flat, _ = read_text(tmp_path, json.dumps({"user": "a", "item": "r"} | columns))
    (tmp_path / "restaurants.json").write_text(json.dumps([{"id": "r"} | columns]))
    listed, _ = read_text(tmp_path, "user,item\na,r\n")
    assert flat.restaurants == listed.restaurants == [Restaurant("r", None, *position)]


def test_positions_a_few_metres_apart_are_one_branch(tmp_path):
    rows = "a,Sol,43.0100,7\nb,Sol,43.0101,7\nc,Sol,43.02,7\nd,Mar,43.0101,7\ne,Luna,,\n"
    dataset, _ = read_text(tmp_path, "user,venue,lat,lng\n" + rows)
    assert [row[1] for row in reviews_of(dataset)] == [
        *["Sol @ 43.0100 7.0000"] * 2,
        "Sol @ 43.0200 7.0000",
        "Mar @ 43.0101 7.0000",
        "Luna",
    ]


def test_a_title_beside_a_position_is_a_name(tmp_path):
    text = "user,item,name,title,lat,lng\na,r,Ana,Sol,43,7\n"
    assert read_text(tmp_path, text)[0].restaurants == [Restaurant("r", "Sol", 43, 7)]
    assert read_text(tmp_path, "user,item,title\na,r,Lovely\n")[0].restaurants == [Restaurant("r")]


def test_subtypes_and_a_range_of_signs(tmp_path):
    text = "user,item,category,subtypes,range\na,r,restaurants,Thai,$$\na,s,restaurants,Lao,3\n"
    restaurants = read_text(tmp_path, text)[0].restaurants
    assert [(one.categories, one.price) for one in restaurants] == [(("Thai",), 2), (("Lao",), None)]


@settings(max_examples=30)
@given(seed=st.integers(0, 1000), fives=st.floats(0.2, 0.99), restaurants=st.integers(30, 300))
def test_real_ratings_are_read_however_alike_and_however_sorted(seed, fives, restaurants):
    rng = random.Random(seed)
    rows = [
        (f"u{user}", f"r{rng.randrange(restaurants)}", 5 if rng.random() < fives else rng.randint(1, 4))
        for user in range(600)
    ]
    frame = pd.DataFrame(rows, columns=["user", "item", "rating"]).sort_values(["rating", "item"])
    assert read_data(frame)[1].likes == (frame.rating >= 4).sum()


@pytest.mark.parametrize(
    ("text", "ratings"),
    [
        ("My Rating\n5\n2", [5, 2]),
        ("rating\n5\nLike\n2.5", [5, 5, 2.5]),
        ("rating\nFIVE\nOne star\nSTAR_RATING_UNSPECIFIED", [5, 1, None]),
        ("event_type\nlike\nread\nThumbs-Down.\nvisit", [1, None, 0, None]),
        ("rating\nlike\nread\ndislike", [1, None, 0]),
        ("EVENT_TYPE,EVENT_VALUE\nrating,5\norder,23.5\nbooking,1\ndislike,", [5, None, None, 1]),
        ("rating,stars\n,5\n,1\n,4\n4/5,", [5, 1, 4, None]),
        ("stars_x,stars_y\n4.5,1\n4.5,5", [1, 5]),
        ("quantity,cost,avg_rating\n1,3,4\n4,2,5\n5,4,3", [None] * 3),
        ("like,table\nfalse,2\nfalse,5", [None] * 2),
        ("rating,text\n,Good\n,Poor", [None] * 2),
    ],
)
def test_where_the_ratings_are(tmp_path, text, ratings):
    header, *cells = text.split("\n")
    rows = [f"user,item,{header}", *(f"u{row},r,{cell}" for row, cell in enumerate(cells))]
    assert [review[2] for review in reviews_of(read_text(tmp_path, "\n".join(rows))[0])] == ratings
    assert read_text(tmp_path, "\n".join(rows), columns={"rating": ""})[1].visits == len(cells)


@pytest.mark.parametrize(
    ("columns", "day"),
    [
        ({"date": "2 weeks ago", "iso_date": "2024-01-31T10:00:00Z"}, "2024-01-31"),
        ({"date": "", "order_placed_at": "2024-01-31"}, "2024-01-31"),
        ({"time": "2024-02-01 00:30:00.123456789 +0100 CET m=+0.004"}, "2024-01-31"),
        ({"time": "2024-02-01 05:00:00 +0800 +08"}, "2024-01-31"),
        ({"order_no": 1706702400}, None),
        ({"scrapedAt": "2024-01-31", "order_id": 1706702400, "delivery_time": 25, "app": "1.2.10"}, None),
    ],
)
def test_where_the_dates_are(columns, day):
    assert reviews_of(read_data(pd.DataFrame({"user": ["a"], "item": "r"} | columns))[0])[0][3] == day


BRANCHES = [("Chip Lantern", f"{number} Quay St.", 43 + number / 100) for number in range(3)]
BRANCHES += [("Blue Ladle", "1 Quay St.", 43.01)]


@settings(max_examples=20)
@given(
    seed=st.integers(0, 1000), by=st.sampled_from([["address"], ["lat", "lng"], ["address", "lat", "lng"]])
)
def test_branches_are_apart_and_keep_their_ids(seed, by):
    rows = [(f"u{at}", *branch, -7.5) for at, branch in enumerate(BRANCHES * 2)]
    frame = pd.DataFrame(rows, columns=["user", "restaurant_name", "address", "lat", "lng"])
    frame = frame[["user", "restaurant_name", *by]]
    tonight = read_data(frame)[0]
    assert sorted(one.name for one in tonight.restaurants) == sorted(branch[0] for branch in BRANCHES)
    last_night = frame.sample(3, random_state=seed).replace(r"Quay St\.", "QUAY  ST", regex=True)
    assert set(reviews_of(read_data(last_night)[0])) <= set(reviews_of(tonight))


def test_a_row_without_an_address_joins_its_only_branch(tmp_path):
    text = "user,restaurant,address\na,Sol,1 Rúa Nova\nb,Sol,\nc,Mar,\n"
    assert [row[1] for row in reviews_of(read_text(tmp_path, text)[0])] == [*["Sol @ 1 rua nova"] * 2, "Mar"]


def test_what_is_the_customers_or_the_orders_is_not_the_restaurants(tmp_path):
    rows = [f"{user},{name},{user} Road,{user}ville,closed" for user in "ab" for name in ("Sol", "Mar")]
    dataset, _ = read_text(tmp_path, "\n".join(["customer,restaurant_name,address,city,status", *rows]))
    assert dataset.restaurants == [Restaurant("Mar", "Mar"), Restaurant("Sol", "Sol")]


def test_a_restaurants_table_that_has_only_names(tmp_path):
    (tmp_path / "restaurants.csv").write_text('Name,Cost,Cuisines\nSol,"1,300","Thai, Lao"\n')
    text = "Restaurant,Reviewer,Rating,Time\nSol,Ana,5,5/25/2019 15:54\n"
    for columns in {}, {"restaurant_id": "Name"}:
        dataset, _ = read_text(tmp_path, text, columns=columns)
        assert dataset.restaurants == [Restaurant("Sol", "Sol", categories=("Thai", "Lao"))]


def test_ids_that_look_like_names_or_row_numbers_stay_ids(tmp_path):
    (tmp_path / "restaurants.csv").write_text("id,place_id,lat,lng\n1,3,43,7\n2,9,44,7\n")
    dataset, _ = read_text(tmp_path, "user,place\na,1\na,2\na,3\n")
    assert [one.restaurant_id for one in dataset.restaurants if one.latitude] == ["3", "9"]
    (tmp_path / "restaurants.csv").write_text("id,lat,lng\nsol,43,7\n")
    assert reviews_of(read_text(tmp_path, "user,place,lat,lng\na,sol,43.1,7\n")[0])[0][1] == "sol"


def test_the_reviews_rows_fill_gaps_in_the_restaurants_table(tmp_path):
    (tmp_path / "restaurants.csv").write_text("id,name\nr,Sol\n")
    dataset, _ = read_text(tmp_path, "user,item,restaurant_name,cuisine\na,r,Old Sol,Thai\n")
    assert dataset.restaurants == [Restaurant("r", "Sol", categories=("Thai",))]


@pytest.mark.parametrize(
    "hours",
    [
        {"Monday": "11AM-2:30PM,6-11PM", "Tuesday": "Closed"},
        [
            {"day": "Monday", "hours": "11 AM to 2:30 PM, 6 to 11\u202fPM"},
            {"day": "Tuesday", "hours": "Closed"},
        ],
    ],
)
def test_hours_as_google_lists_them(tmp_path, hours):
    dataset, _ = read_text(tmp_path, json.dumps({"user": "a", "item": "r", "openingHours": hours}))
    assert dataset.restaurants[0].hours == "Mo 11:00-14:30,18:00-23:00; Tu off"


@pytest.mark.parametrize("separator", ["::", " ", "^", "§", "\t"])
def test_any_separator_and_no_header(tmp_path, separator):
    rows = [separator.join([user, id_, str(rating), day]) for user, id_, rating, day in REVIEWS]
    (tmp_path / "restaurants.csv").write_text("r1|Sol\nr2|Mar\n")
    columns = {"user_id": "1", "restaurant_id": "2", "rating": "3", "date": "4"}
    columns |= {"restaurants.restaurant_id": "1", "name": "2"}
    dataset, _ = read_text(tmp_path, "\n".join(rows), columns=columns, no_header=True, separator=separator)
    assert reviews_of(dataset) == REVIEWS
    assert dataset.restaurants == [Restaurant("r1", "Sol"), Restaurant("r2", "Mar")]


def test_among_amounts_no_price_is_a_level():
    listing = pd.DataFrame({"id": list("abc"), "price": ["3", "12.50", "1.000"]})
    dataset, _ = read_data(pd.DataFrame({"user": ["u"], "item": "a"}), ReadOptions(), listing)
    assert [restaurant.price for restaurant in dataset.restaurants] == [None] * 3


def test_every_unread_column_is_named():
    frame = pd.DataFrame({"user": ["a"], "item": "r"} | {f"extra {n}": "" for n in range(60)})
    assert "'extra 59'" in "".join(read_data(frame)[1].lines())
