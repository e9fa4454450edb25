import base64
import io
import json
from contextlib import closing
from urllib.parse import quote

import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

import megusta
from megusta_recommender.data.ids import normalised_id
from tests.service.conftest import answer_in


def test_http_answers_as_python_does(client, keyless, picture, upload):
    photo, near = picture(1), {"latitude": 42.61, "longitude": -7.48, "radius_km": 50}
    scored = {"user_id": "u1", "restaurant_ids": ["r3", "nowhere", "r1"]}
    body = {"user_id": "u1", "limit": 7, "explain": True, "near": near}
    query = {"user_id": "u1", "limit": 5, "price": "1,2", "exclude": ["r2", "r3"], **near}
    filters = {"user_id": "u1", "limit": 5, "price": [1, 2], "exclude": ["r2", "r3"], "near": near}
    over_http = [
        client.recommend(**body),
        client.ok("POST", "/v1/scores", json={**scored, "photo": base64.b64encode(photo).decode()}),
        client.ok("POST", "/v1/search", params=query, **upload(photo)),
        client.ok("POST", "/v1/embeddings", **upload(photo)),
        client.ok("GET", "/v1/restaurants/r1/similar", params=query),
        client.ok("GET", "/v1/restaurants/r1/photos?user_id=u1"),
        client.ok("GET", "/v1/restaurants/r1"),
        client.ok("GET", "/v1/users/u1"),
        client.ok("GET", "/v1/versions"),
    ]
    with closing(megusta.load(keyless[0])) as loaded:
        in_python = [
            loaded.recommend(**body),
            loaded.scores(**scored, photo=photo),
            loaded.search(photo, **filters),
            loaded.embed(photo),
            loaded.similar("r1", **filters),
            loaded.photos("r1", "u1"),
            loaded.restaurant("r1"),
            loaded.user("u1"),
            loaded.versions(),
        ]
    assert list(map(answer_in, over_http)) == list(map(answer_in, json.loads(msgspec.json.encode(in_python))))
    assert [len(over_http[number]["items"]) for number in (0, 1, 2, 4)] == [7, 3, 5, 5]


def test_a_review_and_an_erasure_reach_every_worker_at_once(keyless, client_of_each_worker):
    first, second = client_of_each_worker(keyless[1])
    for writer, reader, user in (first, second, "ana"), (second, first, "bea"):
        best = reader.listed(user_id=user)[0]
        assert writer.review(user, best).json()["accepted"] == 1
        assert reader.recommend(user_id=user)["personalized"]
        assert best not in reader.listed(user_id=user)
        writer.ok("DELETE", f"/v1/users/{user}")
        assert not reader.recommend(user_id=user)["personalized"]
        reader.refused(404, "GET", f"/v1/users/{user}")


def test_a_new_restaurant_is_found_by_its_photo_until_deleted(
    keyless, client_of_each_worker, picture, upload
):
    writer, reader = client_of_each_worker(keyless[1])
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitude] = (42.0, 36.0, 0.0)
    photo = picture(2, exif=exif)
    assert Image.open(io.BytesIO(photo)).getexif()

    writer.ok("PUT", "/v1/restaurants/casa", json={"name": "Casa Nova", "city": "Outeiro"})
    photo_id = writer.ok("POST", "/v1/restaurants/casa/photos", **upload(photo))["photo_id"]
    assert reader.listed(city="Outeiro") == ["casa"]
    assert reader.ok("POST", "/v1/search", **upload(photo))["items"][0]["photo_id"] == photo_id
    thumbnail = reader.get(f"/v1/restaurants/casa/photos/{photo_id}")
    assert thumbnail.headers["Content-Type"] == "image/jpeg"
    assert not Image.open(io.BytesIO(thumbnail.content)).getexif()

    writer.ok("DELETE", f"/v1/restaurants/casa/photos/{photo_id}")
    reader.refused(404, "GET", f"/v1/restaurants/casa/photos/{photo_id}")
    writer.ok("DELETE", "/v1/restaurants/casa")
    assert reader.listed(city="Outeiro") == []


@settings(max_examples=20)
@given(st.text(st.characters(codec="utf-8"), min_size=1).filter(lambda text: normalised_id(text).strip(".")))
@example("a/b")
@example("/a//b/")
@example("https://example.com/r?id=7#é")
@example("photos/two\nlines\n")
@example("100%2F")
@example("null")
@example("-")
def test_an_id_in_a_path_may_hold_any_character(keyless, connect, id_):
    client, part = connect(keyless[1]), quote(id_, safe="")
    client.ok("PUT", f"/v1/restaurants/{part}", json={})
    assert client.ok("GET", f"/v1/restaurants/{part}")["restaurant_id"] == normalised_id(id_)
    assert client.review(id_, id_).ok
    assert client.ok("GET", f"/v1/restaurants/{part}/photos", params={"user_id": id_})["personalized"]
    assert client.ok("GET", f"/v1/users/{part}")["reviews"][0]["restaurant_id"] == normalised_id(id_)
    client.ok("DELETE", f"/v1/users/{part}/reviews/{part}")
    client.refused(404, "GET", f"/v1/users/{part}")
    client.ok("DELETE", f"/v1/restaurants/{part}")


@pytest.mark.parametrize("user", ["..", "cruz/reviews/r1"])
def test_an_id_that_no_path_can_carry_goes_in_the_query(client, user):
    client.review(user, "r1")
    assert client.ok("GET", "/v1/users/-", params={"user_id": user})["user_id"] == user
    client.ok("DELETE", "/v1/users/-", params={"user_id": user})
    assert not client.recommend(user_id=user)["personalized"]


def test_a_restaurant_is_put_as_its_csv_row_has_it_and_put_back_as_it_was_read(client, picture, upload):
    row = {"categories": "Tofu; Bao|Tea", "price": "$$", "latitude": -60, "longitude": 5}
    client.ok("PUT", "/v1/restaurants/echo", json=row)
    client.ok("POST", "/v1/restaurants/echo/photos", **upload(picture(31)))
    read = client.ok("GET", "/v1/restaurants/echo")
    assert (read["categories"], read["price"]) == (["Tofu", "Bao", "Tea"], 2)
    client.ok("PUT", "/v1/restaurants/echo", json=read)
    assert client.ok("GET", "/v1/restaurants/echo") == read

    assert client.listed(categories="Bao", price="$$") == ["echo"]
    for query in (
        "near=-60,5,1",
        "latitude=-60&longitude=5&radius_km=1",
        "categories=Bao&price=$,$$",
        "categories=Bao&price=2",
    ):
        (item,) = client.ok("GET", f"/v1/restaurants/r1/similar?{query}")["items"]
        assert item["restaurant_id"] == "echo"
    client.ok("DELETE", "/v1/restaurants/echo")
