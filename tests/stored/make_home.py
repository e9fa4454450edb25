"""Makes this release's stored HOME, and records its answers: `make stored-home`.

Run it last before a release. What earlier releases made is never made again.
"""

import tarfile
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from unittest.mock import patch

import msgspec
from PIL import Image

import megusta
from megusta_training.sample_city import write_sample_city

# Small, and with every input of the network in use.
SETTINGS = {
    "encoder": "autoencoder",
    "autoencoder": {"code": 32},
    "folds": 2,
    "network": {"width": 2, "photo_width": 4, "id_dropout": [0.5], "photo_dropout": [0.5]},
}
PHOTO = "photo.jpg"  # in the archive, beside home/; as a question's `photo` it stands for its bytes
QUESTIONS = [
    ("recommend", {"limit": 5}),
    ("recommend", {"user_id": "u1", "limit": 5}),
    ("recommend", {"user_id": "ana", "limit": 5, "open_at": "2026-05-01T20:30", "price": [1, 2, 3]}),
    ("recommend", {"user_ids": ["u1", "ana"], "limit": 5}),
    ("recommend", {"history": [{"restaurant_id": "r1", "rating": 5}], "limit": 5}),
    ("scores", {"user_id": "ana", "restaurant_ids": ["r1", "r2", "casa", "r5"]}),
    ("scores", {"user_id": "u3", "restaurant_ids": ["r1"]}),
    ("scores", {"user_id": "u1", "restaurant_ids": ["r1", "r2"], "photo": PHOTO}),
    ("similar", {"restaurant_id": "r1", "limit": 3}),
    ("search", {"photo": PHOTO, "limit": 3}),
    ("restaurant", {"restaurant_id": "casa"}),
    ("photos", {"restaurant_id": "r2"}),
    ("user", {"user_id": "ana"}),
    ("user", {"user_id": "u2"}),
]


def ask(recommender, method, arguments, photo):
    """The reply, as its JSON would be."""
    reply = getattr(recommender, method)(**arguments | ({"photo": photo} if "photo" in arguments else {}))
    return msgspec.json.decode(msgspec.json.encode(reply))


def change_in_every_way(recommender, photo):
    recommender.put_restaurant("casa", name="Casa Ñ", categories=["Tapas"], price=2, hours="24/7")
    recommender.add_photo("casa", photo)
    recommender.feedback(
        events=[
            {"user_id": "ana", "restaurant_id": "r1", "rating": 5, "date": "2026-01-02"},
            {"user_id": "ana", "restaurant_id": "r3", "date": "2026-01-03"},
            {"user_id": "ana", "restaurant_id": "r4", "rating": 2, "photo": photo},
            {"user_id": "u2", "restaurant_id": "casa", "rating": 4},
        ]
    )
    recommender.delete_review("u2", recommender.user("u2").reviews[0].restaurant_id)
    recommender.delete_photo("r2", recommender.photos("r2").items[0].photo_id)
    recommender.delete_restaurant("r5")
    recommender.erase_user("u3")


def make(scratch, stem):
    city, home = scratch / "city", scratch / "home"
    write_sample_city(city, users=60, restaurants=16, reviews=400, photos=24)
    for file in city.rglob("*.jpg"):
        Image.open(file).resize((64, 48)).save(file)
    photo = min(city.glob("photos/r1/*.jpg")).read_bytes()
    (scratch / PHOTO).write_bytes(photo)
    # Its usual layers would put 700 KB more into the repository with every release.
    with patch("megusta_training.encoders.autoencoder.FILTERS", (8, 8, 8, 8)):
        megusta.train(city, home, **SETTINGS)
    with closing(megusta.load(home)) as recommender:
        change_in_every_way(recommender, photo)
        answers = [[*question, ask(recommender, *question, photo)] for question in QUESTIONS]
    Path(f"{stem}.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(answers))
    with tarfile.open(f"{stem}.tar.xz", "w:xz") as archive:
        for name in home.name, PHOTO:
            archive.add(scratch / name, name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(scratch), Path(__file__).with_name(version("megusta")))
