"""Ratings, dates and ids mean what their author meant, or the reader asks."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data.reading import read_text, reviews_of
from megusta_recommender.data.dataset import RatingScale
from megusta_recommender.data.errors import DataError
from megusta_recommender.data.options import ReadOptions
from megusta_recommender.data.reader import read_data


def read_column(name, cells, **options):
    users = [f"u{row:03}" for row in range(len(cells))]
    return read_data(pd.DataFrame({"user": users, "place": "r", name: cells}), ReadOptions(**options))[0]


@pytest.mark.parametrize(
    ("cells", "options", "scale", "likes"),
    [
        ([1, 3, 4, 5], {}, (1, 5, 4), "0011"),
        ([0.5, 3.5, 4, 5], {}, (0.5, 5, 4), "0011"),
        ([10, 30, 40, 50], {}, (10, 50, 40), "0011"),
        (["★★☆☆☆", "3,5", "4/5", "5 stars"], {}, (1, 5, 4), "0011"),
        (["Dislike", "FALSE", "yes", "like"], {}, (0, 1, 1), "0011"),
        (["no", "like"], {"scale": (1, 5)}, (1, 5, 4), "01"),
        ([2, 4, 5], {"like_from": 5}, (1, 5, 5), "001"),
        ([0, 1, 2], {"like_from": 2}, (0, 2, 2), "001"),
        ([1, 7.1, 10], {"like_from": 7.1}, (1, 10, 7.1), "011"),
        ([2, 3], {"like_from": 7, "scale": (1, 10)}, (1, 10, 7), "00"),
    ],
)
def test_scales(cells, options, scale, likes):
    dataset = read_column("rating", cells, **options)
    assert dataset.scale == RatingScale(*scale)
    assert (
        "".join(
            str(int(centred_rating >= 0)) for centred_rating in dataset.scale.centred(dataset.reviews.rating)
        )
        == likes
    )


@pytest.mark.parametrize(
    "cells",
    [[0, 1], [0, 1, 2], [1, 2, 3], [1, 2, 3, 4] * 10, [0, 3, 5], [1, 5, 10], [20, 60, 100], [12, 47], [1, 1]],
)
def test_another_scale_is_never_guessed(cells):
    with pytest.raises(DataError, match="--like-from"):
        read_column("rating", cells)


def test_a_column_named_liked_may_hold_ones_and_zeros():
    assert read_column("liked", [0, 1]).scale == RatingScale(0, 1, 1)


def test_a_held_out_file_takes_the_training_scale():
    frame = pd.DataFrame({"user": ["a", "b"], "place": "r", "rating": [2, 5]})
    assert read_data(frame, ReadOptions().on_scale(RatingScale(1, 10, 8)))[1].likes == 0
    with pytest.raises(DataError, match="outside the scale of 10 to 50"):
        read_data(frame, ReadOptions().on_scale(RatingScale(10, 50, 40)))


def test_flags_beat_the_config_file():
    config = ReadOptions({"user_id": "a", "date": "b"}, like_from=2, day_first=True)
    flags = ReadOptions({"date": "c"}, day_first=False)
    assert flags.over(config) == ReadOptions({"user_id": "a", "date": "c"}, like_from=2, day_first=False)


def test_visits_alone_say_that_there_is_no_like_score(tmp_path):
    dataset, report = read_text(tmp_path, "customer_id,venue\na,r\na,r\nb,r\n")
    assert reviews_of(dataset) == [("a", "r", None, None), ("b", "r", None, None)]
    assert "no like score" in report.lines()[-1]


SPELLINGS = [
    *(
        lambda moment, layout=layout: moment.strftime(layout)
        for layout in (
            "%Y-%m-%d %H:%M",
            "%Y-%m-%dT%H:%M:%S.000Z",
            "%Y-%m-%d %H:%M:%S UTC",
            "%Y/%m/%d %H:%M",
            "%d/%m/%Y %H:%M",
            "%d.%m.%y, %H:%M",
            "%m/%d/%Y %I:%M %p",
            "%d %b %Y %H:%M",
            "%B %d, %Y at %I:%M %p",
            "%a, %d %b %Y %H:%M:%S GMT",
            "%Y%m%d%H%M%S",
        )
    ),
    lambda moment: pd.Timestamp(moment).tz_convert("Europe/Madrid").isoformat(),
    lambda moment: (
        pd.Timestamp(moment).tz_convert("Europe/Madrid").strftime("%a %b %d %Y %H:%M:%S GMT%z (CET)")
    ),
    lambda moment: int(moment.timestamp()),
    lambda moment: str(int(moment.timestamp() * 1000)),
    lambda moment: str(moment.timestamp() / 86_400 + 25_569).replace(".", ","),
]
MOMENTS = st.integers(15_000_000, 29_000_000).map(lambda minute: datetime.fromtimestamp(60 * minute, UTC))


@given(
    moments=st.lists(MOMENTS, max_size=4),
    spell=st.sampled_from(SPELLINGS),
    blank=st.sampled_from([None, "", "n/a"]),
)
def test_any_spelling_gives_the_same_time(moments, spell, blank):
    moments = [*moments, datetime(2024, 1, 31, 18, 5, tzinfo=UTC)]
    days = read_column("date", [*map(spell, moments), blank]).reviews.day
    np.testing.assert_allclose(
        days * 86_400, [*(one.timestamp() for one in moments), np.nan], rtol=0, atol=1e-3
    )


def test_day_or_month_first():
    with pytest.raises(DataError, match=r"01/02/2024.*--day-first or --month-first"):
        read_column("date", ["01/01/2024", "01/02/2024"])
    assert reviews_of(read_column("date", ["01/02/2024"], day_first=True))[0][3] == "2024-02-01"
    assert reviews_of(read_column("date", ["01/02/2024"], day_first=False))[0][3] == "2024-01-02"
    with pytest.raises(DataError, match="cannot have the month first"):
        read_column("date", ["13/02/2024"], day_first=False)
    with pytest.raises(DataError, match="one way"):
        read_column("date", ["13/02/2024", "02/13/2024"])


@pytest.mark.parametrize(
    "text",
    ["19:30", "March 5", "today", "now", "2024-13-01", "2024-02-30", "31/02/2024", "12", "2024", "2095-01-01",
     "2024-01-01 10:00 XYZ", "Jan 1 0024", "9999-12-31", "inf"],
)  # fmt: skip
def test_what_is_no_date_is_refused(text):
    with pytest.raises(DataError, match="position 1: date"):
        read_column("date", ["2024-01-31", text])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ('{"reviews": []}', "is empty"),
        ("user,item\n", "has no reviews"),
        (
            "who,item\na,b\n",
            "line 1: there is no column 'user_id' among 'who', 'item'.*--column user_id=who",
        ),
        ("user,item,rating\na,b,5\n\nc,d,good\n", "line 4: rating 'good' is not a rating"),
        ('Title\nuser,item,rating,text\na,b,5,"x\ny"\nc,d,4/10,\n', "line 5: rating '4/10'"),
        ("user,item,rating\na,b,5\nc,d,44\n", r"to 44 \(line 3\)"),
        ("user,item,rating\na,b,5\nc,d,4,5\n", "line 3: there are 4 cells under a header of 3"),
        ('user,item,text\na,b,"Best\nc,d,fine\n', "line 2: a quote opens and is not closed"),
        ('user\titem\ttext\na\tb\t"Best\nc\td\tso "good" it is\n', "line 2: a quote opens"),
        ("user,item,Rating,rating\na,b,5,1\n", "'Rating', 'rating' could each be rating"),
        ("user,item,Food Rating\na,b,5\n", "is 'Food Rating' the rating"),
        ("user,item\n1.17112E+20,b\n", "line 2: user '1.17112E.20' has lost digits"),
        (f"user,item\n{'a' * 1001},b\n", "line 2: .* longer than 1,000"),
        ('{"user": "a", "item": "b"}\n\n{"user": \n', "line 3"),
    ],
)
def test_a_refusal_names_the_file_and_line(tmp_path, text, message):
    with pytest.raises(DataError, match=rf"reviews\.csv.*{message}"):
        read_text(tmp_path, text)


def test_mapping(tmp_path):
    (tmp_path / "restaurants.csv").write_text("Code,Nombre\nr,Casa\n")
    columns = {"user_id": "Quién", "restaurant_id": "user", "rating": "nota", "date": "", "name": "Nombre"}
    text = "Quién,user,Nota,date\na,r,5,soon\n"
    dataset, _ = read_text(tmp_path, text, columns=columns | {"restaurants.restaurant_id": "Code"})
    assert reviews_of(dataset) == [("a", "r", 5, None)]
    assert dataset.restaurants[0].name == "Casa"
    with pytest.raises(DataError, match="'Quién' is not one of ours"):
        read_text(tmp_path, text, columns={"Quién": "user_id"})
    with pytest.raises(DataError, match="no column 'Notas'"):
        read_text(tmp_path, text, columns=columns | {"rating": "Notas"})


def test_every_skipped_row_is_explained(tmp_path):
    _, report = read_text(tmp_path, "user,item,stars\na,r,1\n,r,5\nb,,5\n,,\na,r,5\nuser,r,5\n")
    assert [str(remark) for remark in report.tables[0].skipped] == [
        "1: empty (line 5)",
        "1: no restaurant_id (line 4)",
        "1: no user_id (line 3)",
    ]
    assert (report.reviews, report.likes, report.users) == (2, 2, 2)


def test_ids_that_went_through_floats(tmp_path):
    dataset, _ = read_text(tmp_path, "user,item\n1.0,12.0\n1,7.0\n")
    assert [row[:2] for row in reviews_of(dataset)] == [("1", "7"), ("1.0", "12")]
