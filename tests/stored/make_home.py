"""Makes this release's stored HOME, with its DATA and a backup, and records its answers: `make stored-home`.

Run it last before a release, after raising the version. What a release has made is never made again.
"""

import tarfile
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import msgspec
from PIL import Image

import megusta
from megusta_recommender.data.dataset import KINDS
from megusta_recommender.registry.backup import back_up
from megusta_recommender.registry.home import Home
from megusta_training.sample_city import write_sample_city

# Small, and with most signals and every input of the network in use.
SETTINGS = {
    "encoder": "autoencoder",
    "autoencoder": {"code": 32},
    "folds": 2,
    "search": {"meaning": False},
    "embeddings": {"fewest_restaurants": 10, "width": 8},
    "network": {"width": 2, "photo_width": 4, "id_dropout": [0.5], "photo_dropout": [0.5]},
}
PHOTO = "photo.jpg"  # in the archive, beside home/; as a question's `photo` it stands for its bytes
RESTAURANTS = [*(f"r{number}" for number in range(1, 17)), "casa", "bodega", "nova"]
AT = {"at": "2026-05-01T20:30+02:00"}  # so that no answer depends on the day of the test
SCORED, LISTED = AT | {"restaurant_ids": RESTAURANTS}, AT | {"among": RESTAURANTS}
QUESTIONS = [
    ("scores", SCORED),
    *(("scores", SCORED | {"user_id": user}) for user in ("ana", "dee", "u2", "u3", "u9")),
    ("scores", SCORED | {"user_id": "u9", "version": "v1"}),
    ("scores", SCORED | {"user_id": "u9", "restaurant_ids": ["r1", "r2"], "photo": PHOTO}),
    ("similar", LISTED | {"restaurant_id": "r1", "limit": 5}),
    ("similar", LISTED | {"restaurant_id": "r2", "open_at": "2026-05-01T20:30", "price": [1, 2]}),
    ("search", LISTED | {"photo": PHOTO, "limit": 3}),
    ("search", LISTED | {"q": "croquetas"}),
    *(("restaurant", {"restaurant_id": each}) for each in ("casa", "nova", "r3", "r8", "r9")),
    ("embedding", {"restaurant_id": "r1"}),
    ("photos", {"restaurant_id": "r2"}),
    ("photos", {"restaurant_id": "r4", "user_id": "u9"}),
    *(("user", {"user_id": user}) for user in ("ana", "dee", "u2", "u9")),
    ("rules", {}),
    ("settings", {}),
    ("ab_test", {"name": "spring"}),
    ("logged_lists", {"user_id": "dee"}),
]


def ask(recommender, method, arguments, photo):
    """The reply as its JSON would be, but for `relevance`, which a later release may correct."""
    reply = getattr(recommender, method)(**arguments | ({"photo": photo} if "photo" in arguments else {}))
    reply = msgspec.json.decode(msgspec.json.encode(reply))
    for item in reply.get("items", ()):
        item.pop("relevance", None)
    return {field: value for field, value in reply.items() if field not in ("request_id", "next")}


def review(user_id, restaurant_id, rating=None, **fields):
    return {"user_id": user_id, "restaurant_id": restaurant_id, "rating": rating, **fields}


def change_before_training(recommender, photos):
    recommender.put_restaurant("casa", name="Casa Ñ", city="Gijón", categories=["Tapas"], hours="24/7")
    recommender.put_restaurant("bodega", name="Bodega")
    recommender.patch_restaurant("r3", name="Renamed before training")
    recommender.add_photo("casa", photos[0])
    recommender.add_photo("bodega", photos[1])
    recommender.feedback(
        events=[
            review("ana", "r1", 5, date="2026-01-02", text="The croquetas are the best in town."),
            review("ana", "r3", date="2026-01-03"),
            review("ana", "r4", 2, photo=photos[0]),
            review("u2", "casa", 4),
            review("u1", "bodega", 4, photo=photos[2]),
            review("cy", "r2", 2),
            review("erased-early", "r4", 1, photo=photos[3]),
            review("erased-late", "r2", 1),
            review("dee", "r9", type="order", event_id="refunded later", date="2026-01-04T13:00+01:00"),
        ]
    )
    recommender.erase_user("u3")
    recommender.erase_user("u7")
    recommender.feedback(events=[review("u7", "casa", 3)])


def change_after_training(recommender, photos):
    recommender.put_restaurant("nova", name="Nova", city="Gijón", price=2)
    recommender.patch_restaurant("r8", name="Renamed after training")
    recommender.patch_restaurant("r9", closed=True, delivery_radius_km=3, attributes=["vegan"])
    recommender.add_photo("nova", photos[4])
    recommender.feedback(events=[review("ana", "nova", 4), review("u1", "nova", 2)])
    recommender.delete_review("u2", recommender.user("u2").reviews[0].restaurant_id)
    recommender.delete_photo("r2", recommender.photos("r2").items[0].photo_id)
    recommender.delete_restaurant("r5")
    for user_id in "erased-early", "cy":
        recommender.erase_user(user_id)


def use_the_feed(recommender):
    """One user sends every kind of event, in an A/B test, partly under an id that is then merged."""
    recommender.patch_settings(new_share=0.2, log_days=90)
    recommender.put_rule("opening", action="pin", restaurant_ids=["nova"], position=2, from_="2026-05-01")
    recommender.put_rule("partner", action="boost", restaurant_ids=["r10", "r11"], factor=2)
    recommender.put_rule("dispute", action="block", restaurant_ids=["r12"], until="2026-06-01")
    recommender.put_preferences("dee", categories=["Tapas"], exclude_categories=["Burgers"])
    recommender.put_ab_test("spring", version="v1", share=0.5)
    for user_id in "dee", "cookie":
        listed = recommender.recommend(user_id=user_id, include_visited=True)
        events = (
            review(user_id, item.restaurant_id, type=kind, event_id=f"{user_id} {kind}", date="2026-03-01")
            for kind, item in zip(KINDS, listed.items, strict=False)
        )
        recommender.feedback(
            events=[{**each, "request_id": listed.request_id, "value": 20} for each in events]
        )
    refund = review("dee", "r9", type="order", event_id="refunded later", status="refunded")
    recommender.feedback(events=[refund])
    recommender.merge_user("dee", anonymous_id="cookie")
    recommender.stop_ab_test("spring")
    recommender.logged_lists()  # which writes the log and attributes the events, for the backup


def make(scratch, stem):
    city, home = scratch / "city", scratch / "home"
    write_sample_city(city, users=60, restaurants=16, reviews=400, orders=1500, photos=24)
    for file in city.rglob("*.jpg"):
        Image.open(file).resize((64, 48)).save(file)
    photos = [file.read_bytes() for file in sorted(city.rglob("*.jpg"))]
    (scratch / PHOTO).write_bytes(photos[0])
    megusta.train(city, home, use_photos=False, **SETTINGS)  # a second encoder would double the archive
    with closing(megusta.load(home)) as recommender:
        change_before_training(recommender, photos)
        Home(home).promote(megusta.train(city, home, promote=False, **SETTINGS).version)
        change_after_training(recommender, photos)
        use_the_feed(recommender)
        back_up(Home(home), scratch / "backup.tar")
        recommender.erase_user("erased-late")
        answers = [[*question, ask(recommender, *question, photos[0])] for question in QUESTIONS]
    Path(f"{stem}.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(answers))
    with tarfile.open(f"{stem}.tar.xz", "w:xz") as archive:
        for name in home.name, "backup.tar", city.name, PHOTO:
            archive.add(scratch / name, name)


if __name__ == "__main__":
    stem = Path(__file__).with_name(version("megusta"))
    if Path(f"{stem}.tar.xz").exists():
        raise SystemExit(f"Release {stem.name} has its HOME. Raise the version in pyproject.toml.")
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(scratch), stem)
