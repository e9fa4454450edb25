"""Makes this release's stored HOME, with its DATA and a backup, and records its answers: `make stored-home`.

Run it last before a release. What earlier releases made is never made again.
"""

import tarfile
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import msgspec
from PIL import Image

import megusta
from megusta_recommender.registry.backup import back_up
from megusta_recommender.registry.home import Home
from megusta_training.sample_city import write_sample_city

# Small, and with every input of the network in use.
SETTINGS = {
    "encoder": "autoencoder",
    "autoencoder": {"code": 32},
    "folds": 2,
    "network": {"width": 2, "photo_width": 4, "id_dropout": [0.5], "photo_dropout": [0.5]},
}
PHOTO = "photo.jpg"  # in the archive, beside home/; as a question's `photo` it stands for its bytes
# All but r6 and bodega, which are also put under padded ids.
RESTAURANTS = [*(f"r{number}" for number in range(1, 17) if number != 6), "casa", "nova"]
QUESTIONS = [
    ("scores", {"restaurant_ids": RESTAURANTS}),
    *(("scores", {"user_id": user, "restaurant_ids": RESTAURANTS}) for user in ("ana", "u2", "u3", "u9")),
    ("scores", {"user_id": "u9", "restaurant_ids": RESTAURANTS, "version": "v1"}),
    ("scores", {"user_id": "u9", "restaurant_ids": ["r1", "r2"], "photo": PHOTO}),
    ("similar", {"restaurant_id": "r1", "limit": 5, "among": RESTAURANTS}),
    (
        "similar",
        {"restaurant_id": "r2", "open_at": "2026-05-01T20:30", "price": [1, 2], "among": RESTAURANTS},
    ),
    ("search", {"photo": PHOTO, "limit": 3, "among": RESTAURANTS}),
    *(("restaurant", {"restaurant_id": restaurant}) for restaurant in ("casa", "nova", "r3", "r8")),
    ("photos", {"restaurant_id": "r2"}),
    ("photos", {"restaurant_id": "r4", "user_id": "u9"}),
    *(("user", {"user_id": user}) for user in ("ana", "u2", "u9")),
]


def ask(recommender, method, arguments, photo):
    """The reply as its JSON would be, but for `relevance`, which a later release may correct."""
    reply = getattr(recommender, method)(**arguments | ({"photo": photo} if "photo" in arguments else {}))
    reply = msgspec.json.decode(msgspec.json.encode(reply))
    for item in reply.get("items", ()):
        item.pop("relevance", None)
    return reply


def review(user_id, restaurant_id, rating=None, **fields):
    return {"user_id": user_id, "restaurant_id": restaurant_id, "rating": rating, **fields}


def put_again(recommender, restaurant_id, **changed):
    facts = msgspec.to_builtins(recommender.restaurant(restaurant_id.strip()))
    del facts["restaurant_id"]
    recommender.put_restaurant(restaurant_id, **facts | changed)


def change_before_training(recommender, photos):
    recommender.put_restaurant("casa", name="Casa Ñ", city="Gijón", categories=["Tapas"], hours="24/7")
    recommender.put_restaurant("bodega ", name="Bodega")
    put_again(recommender, "r3", name="Renamed before training")
    put_again(recommender, "r6 ", hours="Mo 06:00-07:00")
    recommender.add_photo("casa", photos[0])
    recommender.add_photo("bodega ", photos[1])
    recommender.feedback(
        events=[
            review("ana", "r1", 5, date="2026-01-02"),
            review("ana", "r3", date="2026-01-03"),
            review("ana", "r4", 2, photo=photos[0]),
            review("u2", "casa", 4),
            review("u1", "casa", 1, date="2026-01-01"),
            review("u1 ", "casa", 5, date="2026-02-01"),
            review("u1 ", "bodega ", 4, photo=photos[2]),
            review("\tbo", "r6 ", 3),
            review(" ", "r1", 3),
            review("cy   ", "r1", 2),
            review("cy", "r2", 2),
            review("erased-early", "r4", 1, photo=photos[3]),
            review("erased-late", "r2", 1),
        ]
    )
    recommender.erase_user("u3")
    recommender.erase_user("u7 ")
    recommender.feedback(events=[review("u7", "casa", 3)])


def change_after_training(recommender, photos):
    recommender.put_restaurant("nova", name="Nova", city="Gijón", price=2)
    put_again(recommender, "r8", name="Renamed after training")
    recommender.add_photo("nova", photos[4])
    recommender.feedback(events=[review("ana", "nova", 4), review("u1 ", "nova", 2)])
    recommender.delete_review("u2", recommender.user("u2").reviews[0].restaurant_id)
    recommender.delete_photo("r2", recommender.photos("r2").items[0].photo_id)
    recommender.delete_restaurant("r5")
    for user_id in "erased-early", "cy   ", "12345":
        recommender.erase_user(user_id)


def make(scratch, stem):
    city, home = scratch / "city", scratch / "home"
    write_sample_city(city, users=60, restaurants=16, reviews=400, photos=24)
    for file in city.rglob("*.jpg"):
        Image.open(file).resize((64, 48)).save(file)
    photos = [file.read_bytes() for file in sorted(city.rglob("*.jpg"))]
    (scratch / PHOTO).write_bytes(photos[0])
    megusta.train(city, home, use_photos=False, **SETTINGS)  # a second encoder would double the archive
    with closing(megusta.load(home)) as recommender:
        change_before_training(recommender, photos)
        Home(home).promote(megusta.train(city, home, promote=False, **SETTINGS).version)
        change_after_training(recommender, photos)
        back_up(Home(home), scratch / "backup.tar")
        recommender.erase_user("erased-late")
        answers = [[*question, ask(recommender, *question, photos[0])] for question in QUESTIONS]
    Path(f"{stem}.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(answers))
    with tarfile.open(f"{stem}.tar.xz", "w:xz") as archive:
        for name in home.name, "backup.tar", city.name, PHOTO:
            archive.add(scratch / name, name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(scratch), Path(__file__).with_name(version("megusta")))
