"""A menu or a receipt is a restaurant's cover photo only while it has no other."""

import io
from contextlib import closing

import pytest
from PIL import Image, ImageDraw

import megusta
from megusta_recommender.registry.home import Home
from megusta_training.sample_city import write_sample_city
from tests.conftest import LINEAR

pytestmark = pytest.mark.slow

QUICK = LINEAR | {"search": {"meaning": False}}
USERS = [None, *(f"u{number}" for number in range(1, 13))]


def printed(lines, paper, ink):
    page = Image.new("RGB", (420, 560), paper)
    for number, line in enumerate(lines):
        for text, left, anchor in zip(line.split("|"), (40, 380), ("la", "ra"), strict=False):
            ImageDraw.Draw(page).text((left, 40 + 60 * number), text, ink, font_size=28, anchor=anchor)
    page.save(jpeg := io.BytesIO(), "JPEG")
    return jpeg.getvalue()


MENU = printed(["SPECIALS", "Fish soup|7", "Paella|18", "Lamb chops|21", "Flan|5", "Wine|4"], "#223", "white")
RECEIPT = printed(
    ["Table 4|21:07", "2 x Beer|6.00", "1 x Pizza|11.50", "VAT|1.75", "TOTAL|19.25"], "white", 0
)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """Trained with a menu and a receipt among the three photos of r1."""
    city, home = tmp_path_factory.mktemp("city"), tmp_path_factory.mktemp("home")
    write_sample_city(city, users=40, restaurants=12, reviews=200, photos=15)
    (city / "photos" / "r1" / "a-menu.jpg").write_bytes(MENU)
    (city / "photos" / "r1" / "a-receipt.jpg").write_bytes(RECEIPT)
    megusta.train(city, home, **QUICK)
    with closing(megusta.load(home)) as recommender:
        yield recommender, Home(home)


def covers(recommender, restaurant_id):
    """Every cover that anyone is shown: in a list, first among the photos, or on the restaurant's page."""
    found = {recommender.restaurant(restaurant_id).photo_id}
    for user in USERS:
        listed = recommender.recommend(user_id=user, among=[restaurant_id], include_visited=True)
        found |= {listed.items[0].photo_id, recommender.photos(restaurant_id, user).items[0].photo_id}
    return found


def test_trained_documents_come_last_even_after_the_version_is_rewritten(service):
    recommender, home = service

    def check():
        ids = {photo.photo_id for photo in recommender.photos("r1").items}
        documents = {each for each in ids if "menu" in each or "receipt" in each}
        assert len(documents) == 2 < len(ids) and not covers(recommender, "r1") & documents

    check()
    recommender.delete_photo("r2", recommender.photos("r2").items[0].photo_id)
    recommender.erase_user("u20")
    home.prune()
    check()


def test_an_uploaded_document_is_the_cover_only_while_there_is_no_other(service, dishes):
    recommender, _ = service
    recommender.put_restaurant("nova", name="Nova")
    documents = {recommender.add_photo("nova", photo).photo_id for photo in (MENU, RECEIPT)}
    assert covers(recommender, "nova") <= documents
    dish = recommender.add_photo("nova", next(dishes.rglob("*.jpg")).read_bytes()).photo_id
    assert covers(recommender, "nova") == {dish}
    recommender.delete_photo("nova", dish)
    assert covers(recommender, "nova") <= documents
