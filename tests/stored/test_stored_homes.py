"""A HOME that any release made still opens, with the same answers and the same feedback."""

import json
import shutil
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import pytest

import megusta
from tests.stored.make_home import PHOTO, ask

HERE = Path(__file__).parent
RELEASES = {file.stem for file in HERE.glob("*.jsonl")} | {version("megusta")}


@pytest.fixture(params=sorted(RELEASES))
def release(request, tmp_path):
    """Unpacks its HOME into `tmp_path`. A release that has none yet fails here: run `make stored-home`."""
    shutil.unpack_archive(HERE / f"{request.param}.tar.xz", tmp_path)
    return request.param


def assert_holds(reply, recorded):
    """A later release may add fields, and another processor may round otherwise."""
    if isinstance(recorded, dict):
        for field, value in recorded.items():
            assert_holds(reply[field], value)
    elif isinstance(recorded, list):
        for pair in zip(reply, recorded, strict=True):
            assert_holds(*pair)
    else:
        assert reply == (pytest.approx(recorded, rel=5e-3) if isinstance(recorded, float) else recorded)


def test_the_same_answers(release, tmp_path):
    photo, answers = (tmp_path / PHOTO).read_bytes(), (HERE / f"{release}.jsonl").read_bytes().splitlines()
    for _ in "the opening that migrates it", "the next":
        with closing(megusta.load(tmp_path / "home")) as recommender:
            for method, arguments, recorded in map(json.loads, answers):
                assert_holds(ask(recommender, method, arguments, photo), recorded)


def test_its_feedback_and_deletions_hold_and_it_takes_more(release, tmp_path):
    with closing(megusta.load(tmp_path / "home")) as recommender:
        recommender.feedback(events=[{"user_id": "ana", "restaurant_id": "r2", "rating": 3}])
        ana = recommender.user("ana")
        ratings = {review.restaurant_id: review.rating for review in ana.reviews}
        assert ratings == {"r1": 5, "r2": 3, "r3": None, "r4": 2}
        assert recommender.thumbnail("r4", ana.photos[0].photo_id).startswith(b"\xff\xd8")
        with pytest.raises(megusta.MegustaError, match="Nothing is held"):
            recommender.user("u3")
        with pytest.raises(megusta.MegustaError, match="r5"):
            recommender.restaurant("r5")
