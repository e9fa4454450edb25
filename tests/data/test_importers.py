"""Each public layout, in miniature, becomes a DATA folder that reads back."""

import csv
import gzip
import json
import pickle
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from data.reading import photos_of, reviews_of
from megusta_recommender.data.dataset import RatingScale, Restaurant
from megusta_recommender.data.errors import DataError
from megusta_recommender.data.importers.importing import import_data
from megusta_recommender.data.reader import read_data


def write(file, *records):
    file.parent.mkdir(parents=True, exist_ok=True)
    content = "".join(json.dumps(record) + "\n" for record in records).encode()
    file.write_bytes(gzip.compress(content) if file.suffix == ".gz" else content)


def written(file, column):
    with file.open(encoding="utf-8", newline="") as text:
        return [row[column] for row in csv.DictReader(text)]


@pytest.fixture
def yelp(tmp_path):
    source = tmp_path / "yelp"
    write(
        source / "yelp_academic_dataset_business.json",
        {
            "business_id": "-a",
            "name": "=1+1",
            "city": "Reno",
            "categories": "Pizza, Restaurants",
            "address": "1 Main St",
            "attributes": {
                "RestaurantsPriceRange2": "2",
                "OutdoorSeating": "True",
                "HasTV": "False",
                "WiFi": "u'free'",
                "Alcohol": "u'none'",
                "Ambience": "{'casual': True, 'divey': False}",
            },
            "hours": {"Friday": "9:0-1:30", "Monday": "0:0-0:0"},
            "is_open": 0,
        },
        {"business_id": "b", "city": "Tampa", "categories": "Restaurants", "hours": None},
        {"business_id": "c", "city": "Reno", "categories": None},
    )
    reviews = (
        {
            "review_id": restaurant,
            "user_id": "u",
            "business_id": restaurant,
            "stars": 5.0,
            "text": 'Hot,\n"very" hot',
            "date": "2020-01-02 03:04:05",
        }
        for restaurant in ("-a", "b", "c", "d")
    )
    write(source / "yelp_academic_dataset_review.json", *reviews)
    write(source / "photos.json", *({"photo_id": name, "business_id": "-a"} for name in ("p", "gone")))
    write(source / "photos" / "p.jpg")
    return source


def test_yelp(yelp, tmp_path):
    assert import_data("yelp", yelp, tmp_path / "out", ["reno"]) == [
        "restaurants: 1 (skipped: 1 in another city, 1 not a restaurant)",
        "reviews: 1 (skipped: 1 in another city, 1 not a restaurant, 1 of an unlisted restaurant)",
        "photos: 1 (skipped: 1 no such file)",
    ]
    (yelp / "photos" / "p.jpg").unlink()
    dataset, _ = read_data(tmp_path / "out")
    hours = "Mo 09:00-01:30; Fr 09:00-01:30"
    assert dataset.restaurants == [
        Restaurant(
            "-a",
            "=1+1",
            None,
            None,
            ("Pizza", "Restaurants"),
            "Reno",
            2,
            hours,
            closed=True,
            address="1 Main St",
            attributes=("OutdoorSeating", "WiFi: free", "Ambience: casual"),
        )
    ]
    assert reviews_of(dataset) == [("u", "-a", 5, "2020-01-02")]
    assert photos_of(dataset) == [("-a", "p", None)]
    assert "-a,'=1+1," in (tmp_path / "out" / "restaurants.csv").read_text()
    assert written(tmp_path / "out" / "reviews.csv", "text") == ['Hot, "very" hot']
    assert written(tmp_path / "out" / "restaurants.csv", "address") == ["1 Main St"]
    attributes = "OutdoorSeating, WiFi: free, Ambience: casual"
    assert written(tmp_path / "out" / "restaurants.csv", "attributes") == [attributes]


@pytest.mark.parametrize(
    ("days", "hours"),
    [
        ({"Saturday": "9:0-23:0", "Tuesday": "9:0-17:0"}, "Mo 09:00-17:00; Tu 09:00-17:00; Sa 09:00-23:00"),
        ({"Tuesday": "0:0-0:0", "Sunday": "9:0-17:0"}, "Mo 00:00-24:00; Tu 00:00-24:00; Su 09:00-17:00"),
        ({"Tuesday": "9:0-17:0", "Friday": "0:0-0:0"}, "Mo 09:00-17:00; Tu 09:00-17:00; Fr 00:00-24:00"),
        ({}, None),
    ],
)
def test_yelps_whole_monday_takes_the_midweek_hours(yelp, tmp_path, days, hours):
    business = {"business_id": "b", "categories": "Restaurants", "hours": {"Monday": "0:0-0:0"} | days}
    write(yelp / "yelp_academic_dataset_business.json", business)
    import_data("yelp", yelp, tmp_path / "out")
    assert read_data(tmp_path / "out")[0].restaurants[0].hours == hours


def test_a_failed_import_leaves_nothing_and_overwrites_nothing(yelp, tmp_path):
    with pytest.raises(DataError, match=r"no restaurant in 'Rino'.*'Reno', 'Tampa'"):
        import_data("yelp", yelp, tmp_path / "out", ["Rino"])
    with pytest.raises(DataError, match="not empty"):
        import_data("yelp", yelp, yelp)
    write(yelp / "photos.json", {"photo_id": "p", "business_id": "-a"}, {"photo_id": "q"})
    with pytest.raises(DataError, match=r"photos\.json, line 2.*business_id"):
        import_data("yelp", yelp, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [yelp]


def test_google_local(tmp_path):
    restaurant = {
        "gmap_id": "0x1:0x2",
        "address": "Sol, 1 Main St, Stowe, VT 05672",
        "category": ["Thai restaurant"],
        "price": "$$",
        "MISC": {"Service options": ["Takeout", "Delivery"], "Atmosphere": ["Cozy"]},
        "state": "Closed ⋅ Opens 9AM",
        "hours": [
            ["Tuesday", "11:30AM–12PM, 5–9PM"],
            ["Monday", "Closed"],
            ["Sunday", "6\u202fPM–12\u202fAM"],
        ],
    }
    gone = restaurant | {"gmap_id": "0x5:0x6", "state": "Permanently closed"}
    shop = {"gmap_id": "0x3:0x4", "category": ["Restaurant supply store"]}
    write(tmp_path / "in" / "meta-Vermont.json.gz", restaurant, restaurant, shop, gone)
    review = {"user_id": "117112345678901234567", "gmap_id": "0x1:0x2", "time": 1566331951619, "rating": 5}
    write(tmp_path / "in" / "review-Vermont.json.gz", review, review | {"user_id": None, "rating": None})
    assert import_data("google-local", tmp_path / "in", tmp_path / "out", ["Stowe"])[:2] == [
        "restaurants: 2 (skipped: 1 listed twice, 1 not a restaurant)",
        "reviews: 1 (skipped: 1 no user)",
    ]
    dataset, _ = read_data(tmp_path / "out")
    assert reviews_of(dataset) == [("117112345678901234567", "0x1:0x2", 5, "2019-08-20")]
    assert dataset.restaurants[0].hours == "Mo off; Tu 11:30-12:00,17:00-21:00; Su 18:00-00:00"
    assert dataset.restaurants[0].price == 2
    assert [restaurant.closed for restaurant in dataset.restaurants] == [False, True]
    assert written(tmp_path / "out" / "restaurants.csv", "attributes")[0] == "Takeout, Delivery, Cozy"


@pytest.mark.parametrize("whole", [True, False])
def test_google_restaurants(tmp_path, whole):
    def review(user, rating, *ids):
        pics = [{"id": one, "url": ["https://example.org"]} if whole else one for one in ids]
        return {"business_id": "60a", "user_id": user, "rating": rating, "review_text": "Ok", "pics": pics}

    first, second = review("117112345678901234567", 5, "AF1a", "AF1gone"), review("2", 1, "AF1-b")
    if whole:
        write(tmp_path / "in" / "image_review_all.json", first, second)
    else:
        write(tmp_path / "in" / "filter_all_t.json", {"train": [first], "val": [], "test": [second]})
    for name in "AF1a.png", "more/AF1-b":
        write(tmp_path / "in" / "google-images" / name)
    lines = import_data("google-restaurants", tmp_path / "in", tmp_path / "out")
    assert lines == ["restaurants: 1", "reviews: 2", "photos: 2 (skipped: 1 no such file)"]
    dataset, _ = read_data(tmp_path / "out")
    assert reviews_of(dataset) == [("117112345678901234567", "60a", 5, None), ("2", "60a", 1, None)]
    assert photos_of(dataset) == [("60a", "AF1-b", "2"), ("60a", "AF1a", "117112345678901234567")]
    assert written(tmp_path / "out" / "reviews.csv", "text") == ["Ok", "Ok"]


TRIPADVISOR = [("A", "5", 50, "2018-10-05"), ("B", "6", 20, "2019-01-02")]


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize(
    ("id_column", "listing", "photo", "dates"),
    [
        (
            "restaurantId",
            "restaurants",
            "images_lowres/11/0.jpg",
            ["5 de octubre de 2018", "January 2, 2019"],
        ),
        ("itemId", "items", "images/sd/5/11/0000.jpg", pd.to_datetime(["2018-10-05", "2019-01-02"])),
        ("itemId", "items", "images/sd/5/11/0000.jpg", [date(2018, 10, 5), pd.Timestamp("2019-01-02")]),
    ],
)
def test_tripadvisor(tmp_path, protocol, id_column, listing, photo, dates):
    source = tmp_path / "in" / "gijon_data"
    write(source / photo)
    reviews = {
        "reviewId": [11, 12],
        "userId": pd.Categorical(["A", "B"]),
        id_column: [np.int64(5), "6"],
        "date": dates,
        "rating": pd.array([50, 20], "Int64"),
        "images": [[{"image_url_lowres": ""}], []],
    }
    pd.DataFrame(reviews).to_pickle(source / "reviews.pkl", protocol=protocol)
    restaurants = pd.DataFrame({"id": ["5"], "name": ["Casa Ñ"], "priceInterval": ["€€ - €€€"]})
    restaurants.to_pickle(source / f"{listing}.pkl", protocol=protocol)
    import_data("tripadvisor", source.parent, tmp_path / "out", ["Gijón"])
    dataset, _ = read_data(tmp_path / "out")
    assert reviews_of(dataset) == TRIPADVISOR
    assert dataset.scale == RatingScale(10, 50, 40)
    assert dataset.restaurants[0] == Restaurant("5", "Casa Ñ", city="gijon", price=2)
    assert photos_of(dataset) == [("5", f"11-{Path(photo).name}", "A")]


@pytest.mark.parametrize("source", ["", "out", "out/gijon", "out/gijon/restaurants"])
def test_what_the_tripadvisor_scraper_writes(tmp_path, source):
    for kind, item, name in ("restaurants", 5, "Casa"), ("pois", 9, "A beach"):
        folder = tmp_path / "in" / "out" / "gijon" / kind
        write(folder / "images" / "hd" / str(item) / f"{item}1" / "0000.jpg")
        items = {"itemId": [item], "name": name, "city": "Gijon", "rating": 45, "type": [["Spanish", "Bar"]]}
        pd.DataFrame(items).to_pickle(folder / "items.pkl")
        reviews = {"reviewId": [10 * item + 1, 10 * item + 2], "userId": ["A", -1], "itemId": item}
        reviews |= {"title": "Good", "text": "Fresh fish", "date": date(2023, 5, 1), "rating": [50, 10]}
        pd.DataFrame(reviews).to_pickle(folder / "reviews.pkl")
    import_data("tripadvisor", tmp_path / "in" / source, tmp_path / "data")
    dataset, _ = read_data(tmp_path / "data")
    assert dataset.restaurants == [Restaurant("5", "Casa", categories=("Spanish", "Bar"), city="Gijon")]
    assert reviews_of(dataset) == [("A", "5", 50, "2023-05-01")]
    assert photos_of(dataset) == [("5", "51-0000.jpg", "A")]
    assert written(tmp_path / "data" / "reviews.csv", "text") == ["Good. Fresh fish"]


def test_a_pickle_from_old_pandas(tmp_path):
    """pandas 0.25.3 wrote this file, with the rows of TRIPADVISOR."""
    import_data("tripadvisor", Path(__file__).parent / "pandas_0_25", tmp_path / "out")
    assert reviews_of(read_data(tmp_path / "out")[0]) == TRIPADVISOR


class Calls:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


def test_a_pickle_runs_no_code(tmp_path):
    made = tmp_path / "made.npy"
    for payload in Calls(open, (str(made), "w")), Calls(np.save, (str(made), [1])), [1, 2]:
        (tmp_path / "reviews.pkl").write_bytes(pickle.dumps(payload))
        with pytest.raises(DataError, match="cannot be read as a pickled pandas table"):
            import_data("tripadvisor", tmp_path, tmp_path / "out")
    assert not made.exists()
