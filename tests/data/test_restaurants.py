"""Restaurants, their hours and their photos."""

import unicodedata

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data.reading import photos_of, read_text
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.errors import DataError
from megusta_recommender.data.hours import DAY, DAYS, WEEK, HoursError, weekly_spans
from megusta_recommender.data.reader import read_data

REVIEWS = "user_id,restaurant_id,review_id\nana,007,1\nana,007,2\nben,0x89b7:0x49,1\nben,café,3\n"


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_details_that_cannot_be_read_are_counted(tmp_path):
    (tmp_path / "Restaurants.TSV").write_text(
        "id\tName\tlat\tlng\tcuisine\tcity\tprice\thours\n"
        "007\tOld\t\t\t\t\t\t\n"
        "007\tNA\t43,5\t5.66° W\t['Bar', 'Tapas', 'Bar']\tGijón\t€€ - €€€\t24/7\n"
        "x\t\t435\t5\tn/a\t\t25\tevenings\n"
        "y\t\t0\t0\ta|b\t\t3.0\t\n"
        "Total\t\t478.5\t\t\t\t28\t\n",
        encoding="utf-8",
    )
    dataset, report = read_text(tmp_path, REVIEWS)
    assert dataset.restaurants == [
        Restaurant("007", "NA", 43.5, -5.66, ("Bar", "Tapas"), "Gijón", 2, "24/7"),
        Restaurant("0x89b7:0x49"),
        Restaurant("café"),
        Restaurant("x"),
        Restaurant("y", categories=("a", "b"), price=3),
    ]
    notes = [remark.first for remark in report.tables[1].notes]
    assert notes == ["line 4: '435'", "line 5", "line 4: '25'", "line 4: 'evenings'"]
    assert [remark.first for remark in report.tables[1].skipped] == ["line 6", "line 2"]
    assert report.tables[0].notes[0].count == 2


@pytest.mark.parametrize(
    ("columns", "closed"),
    [
        ({"closed": ["TRUE", "no", "", "1.0", "Mondays"]}, "10010"),
        ({"is_open": [1, 0, None]}, "010"),
        ({"permanentlyClosed": [True, False, False], "temporarilyClosed": [False, True, False]}, "110"),
        ({"business_status": ["OPERATIONAL", "CLOSED_PERMANENTLY", "CLOSED_TEMPORARILY"]}, "011"),
        ({"status": ["open", "closed", "Inactive"]}, "011"),
        ({"state": ["Closed ⋅ Opens 9AM", "Closed", "Permanently closed", "Temporarily closed"]}, "0011"),
        ({"state": ["CA", "NY"], "open_now": [False, False]}, "00"),
        ({"open": [0, 11], "closed": [1, 22]}, "00"),
        ({"date_closed": ["2023-05-01", None]}, "10"),
    ],
)
def test_closed_restaurants(columns, closed):
    listing = pd.DataFrame({"id": range(len(closed))} | columns)
    dataset, report = read_data(pd.DataFrame({"user": "a", "item": listing.id}), restaurants=listing)
    assert "".join(str(int(restaurant.closed)) for restaurant in dataset.restaurants) == closed
    assert (report.closed, report.reviews) == (closed.count("1"), len(closed))
    assert sum(note.count for note in report.tables[1].notes if "as closed" in note.what) == report.closed


@pytest.mark.parametrize(("listed", "closed"), [("abc", ["d", "e"]), ("axyz", [])])
def test_a_restaurant_missing_from_a_table_of_most_others_is_closed(tmp_path, listed, closed):
    (tmp_path / "restaurants.csv").write_text("\n".join(["id", *listed]))
    touch(tmp_path, "photos/e/1.jpg")
    dataset, report = read_text(tmp_path, "user,item\nu,a\nu,b\nu,c\nu,d\n")
    assert [one.restaurant_id for one in dataset.restaurants if one.closed] == closed
    assert ("(2 closed, and in no list)" in "".join(report.lines())) == bool(closed)


def test_timezones():
    zones = ["Europe/Madrid", "america/new york", "Mars/Olympus", "../UTC", None]
    listing = pd.DataFrame({"id": range(5), "time_zone": zones})
    dataset, report = read_data(pd.DataFrame({"user": ["a"], "item": 0}), restaurants=listing)
    assert [one.timezone for one in dataset.restaurants] == ["Europe/Madrid", "America/New_York", *[None] * 3]
    assert report.tables[1].notes[0].count == 2


def test_photos_in_folders(tmp_path):
    cafe = unicodedata.normalize("NFD", "café")
    touch(tmp_path / "photos", "007/1/a.jpg", "007/1-a.jpg", "007/9/a.jpg", "007/.DS_Store", "7/a b#.PNG")
    touch(tmp_path / "photos", "0x89b7%3A0x49/1/a.jpg", f"{cafe}/a.heic", f"{cafe}/Thumbs.db", "loose.jpg")
    dataset, report = read_text(tmp_path, REVIEWS)
    assert photos_of(dataset) == [
        ("007", "1-a.jpg", "ana"),
        ("007", "1-a.jpg-2", None),
        ("007", "9-a.jpg", None),
        ("0x89b7:0x49", "1-a.jpg", "ben"),
        ("7", "a_b_.PNG", None),
        ("café", "a.heic", None),
    ]
    assert all(path.is_file() for path in dataset.photos.paths)
    assert (report.tables[1].rows, report.tables[1].skipped[0].count) == (7, 1)


def test_photos_in_a_manifest(tmp_path):
    touch(tmp_path, "pictures/a.jpg", "photos/b.jpg")
    (tmp_path / "photos.csv").write_text(
        "path,restaurant_id,photo_id,review_id,user_id\npictures\\a.jpg,007,front,2,\nb.jpg,new,,,abe\n"
        "b.jpg,new,,,\ngone.jpg,007,,,\nhttps://example.org/a.jpg,007,,,\n"
    )
    dataset, report = read_text(tmp_path, REVIEWS)
    assert photos_of(dataset) == [("007", "front", "ana"), ("new", "b.jpg", "abe")]
    assert [dataset.user_ids[user] for user in dataset.reviews.user] == ["ana", "ben", "ben"]
    assert sorted(remark.first for remark in report.tables[1].skipped) == ["line 4", "line 5", "line 6"]


def test_a_photo_keeps_its_id_whatever_others_come_or_go(tmp_path):
    ids = {"c.jpg": "2024/front door.jpg", "007/d.jpg": "d.jpg", "2/0.jpg": "2-0.jpg", "1/0.jpg": "1-0.jpg"}
    rows = ["c.jpg,007,2024/front door.jpg", "007/d.jpg,007,", "./2/0.jpg,007,", "1\\0.jpg,007,"]
    touch(tmp_path, *ids)
    for count in 3, 4:
        (tmp_path / "photos.csv").write_text("\n".join(["path,restaurant_id,photo_id", *rows[:count]]))
        photos = read_text(tmp_path, REVIEWS)[0].photos
        paths = [str(path.relative_to(tmp_path)) for path in photos.paths]
        assert dict(zip(paths, photos.ids, strict=True)) == dict(list(ids.items())[:count])


def test_a_second_table_of_a_kind_is_named_as_not_read(tmp_path):
    (tmp_path / "ratings.csv").write_text("user_id,restaurant_id\neva,007\n")
    assert "  not read: 'file ratings.csv'" in read_text(tmp_path, REVIEWS)[1].lines()


def test_frames(tmp_path):
    touch(tmp_path, "a.jpg")
    dataset, _ = read_data(
        pd.DataFrame({"user_id": [1], "restaurant_id": [2]}),
        restaurants=pd.DataFrame(
            {"restaurant_id": [2, 3], "categories": [["a", "b"], None], "price": [1, None]}
        ),
        photos=pd.DataFrame({"path": [tmp_path / "a.jpg"], "restaurant_id": [3]}),
    )
    assert dataset.restaurants == [Restaurant("2", categories=("a", "b"), price=1), Restaurant("3")]
    assert photos_of(dataset) == [("3", f"{tmp_path.name}-a.jpg", None)]


def test_a_folder_without_one_file_of_reviews(tmp_path):
    with pytest.raises(DataError, match=r"has no reviews\.csv"):
        read_data(tmp_path)
    touch(tmp_path, "reviews.csv", "reviews.xlsx")
    with pytest.raises(DataError, match="Keep one"):
        read_data(tmp_path)


@pytest.mark.parametrize(
    ("hours", "spans"),
    [
        ("24/7", [(0, 168)]),
        ("Mo 12:00-15:00, 19:00-01:00", [(12, 15), (19, 25)]),
        ("Su 22:00-02:00", [(0, 2), (166, 168)]),
        ("Su-Mo 10:00-11:00; PH off", [(10, 11), (154, 155)]),
        ("Mo-We 10:00-11:00; Tu off; We 12:00-13:00", [(10, 11), (60, 61)]),
        ("Mo 10:00-11:00, Mo,Tu 12:00-13:00", [(10, 11), (12, 13), (36, 37)]),
        ('Monday: 9:00 – 17:00 "ring first";', [(9, 17)]),
        ("24/7; Tu-Su closed", [(0, 24)]),
        ("off", []),
    ],
)
def test_hours(hours, spans):
    assert weekly_spans(hours) == [(60 * start, 60 * end) for start, end in spans]


@pytest.mark.parametrize(
    "hours", ["", ";", "evenings", "Mo 25:00-26:00", "Mo 9-5", "Jul Mo 10:00-11:00", "PH off"]
)
def test_hours_that_cannot_be_read(hours):
    with pytest.raises(HoursError):
        weekly_spans(hours)


@given(
    st.dictionaries(st.integers(0, 6), st.tuples(st.integers(0, DAY - 1), st.integers(1, DAY)), min_size=1)
)
def test_hours_cover_just_their_minutes(week):
    def clock(minute):
        return f"{minute % DAY // 60:02}:{minute % 60:02}"

    text = "; ".join(
        f"{DAYS[day]} {clock(start)}-{clock(start + span)}" for day, (start, span) in week.items()
    )
    minutes = {
        (day * DAY + start + step) % WEEK for day, (start, span) in week.items() for step in range(span)
    }
    assert [minute for span in weekly_spans(text) for minute in range(*span)] == sorted(minutes)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("restaurants.csv", 'id,amenities\n007,"vegan; terrace"\n'),
        ("restaurants.csv", "id,attributes\n007,\"{'vegan': 'True', 'wifi': False, 'terrace': True}\"\n"),
        ("restaurants.csv", "id,attributes/0,attributes/1\n007,vegan,terrace\n"),
        ("restaurants.jsonl", '{"id": "007", "attributes": ["vegan", "terrace"]}'),
        (
            "restaurants.jsonl",
            '{"id": "007", "attributes": {"vegan": true, "wifi": false, "terrace": "yes"}}',
        ),
    ],
)
def test_attributes_are_a_list_or_the_true_keys_of_an_object(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    dataset, _ = read_text(tmp_path, REVIEWS)
    assert {each.restaurant_id: each.attributes for each in dataset.restaurants}["007"] == (
        "vegan",
        "terrace",
    )
