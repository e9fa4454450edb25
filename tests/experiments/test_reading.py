"""`megusta.read` and `megusta.write_sample_city`."""

import pandas as pd
import pytest

import megusta


def test_the_frames_hold_what_the_files_do(village):
    tables, written = megusta.read(village), pd.read_csv(village / "reviews.csv", parse_dates=["date"])
    both = tables.reviews.merge(written, on=["user_id", "restaurant_id"])
    assert len(both) == len(written) == 2000
    assert (both.rating_x == both.rating_y).all() and (both.date_x == both.date_y).all()
    assert (both.like == (both.rating_y >= 4)).all()
    assert set(tables.restaurants.name) == set(pd.read_csv(village / "restaurants.csv").name)
    assert (len(tables.photos), tables.photos.user_id.count()) == (40, 8)
    assert "2,000 reviews" in repr(tables)


def test_a_visit_is_neither_liked_nor_disliked():
    frame = pd.DataFrame({"user_id": ["007", "7"], "restaurant_id": "r", "rating": [5, None]})
    reviews = megusta.read(frame, reading=megusta.ReadOptions(scale=(1, 5), like_from=4)).reviews
    assert reviews.user_id.tolist() == ["007", "7"] and reviews.date.isna().all()
    assert reviews.like[0] and reviews.like[1] is pd.NA


def test_the_sample_city_overwrites_nothing(tmp_path):
    (tmp_path / "reviews.csv").write_text("mine")
    with pytest.raises(megusta.MegustaError, match="not empty"):
        megusta.write_sample_city(tmp_path)
    assert (tmp_path / "reviews.csv").read_text() == "mine"
