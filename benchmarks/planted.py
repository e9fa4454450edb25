"""Invents reviews over real photos, with a planted answer. They show that the photo path works, no more.

Each restaurant mostly serves one class of a labelled folder, and each photo goes with one review. A rating
follows the class that the reviewer was served: how good everyone finds it, and how this user does.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from megusta_embeddings.files import photo_files

PHOTOS_A_RESTAURANT = 20
REVIEWS_A_USER = 20
SPECIALITY = 0.5  # the share of a restaurant's photos that show its own class
DISLIKED = 0.3


def write_planted(labelled: list[Path], folder: Path, noise: bool = False, seed: int = 0) -> None:
    """Writes a DATA folder over every photo below the `labelled` folders, whose subfolders are the classes.

    With `noise`, ratings have nothing to do with users, restaurants or photos.
    """
    rng = np.random.default_rng(seed)
    paths = [path.absolute() for each in labelled for path in photo_files(each)]
    _, dish = np.unique([path.parent.name for path in paths], return_inverse=True)
    count, classes = len(paths), dish.max() + 1
    restaurants, users = max(count // PHOTOS_A_RESTAURANT, classes), count // REVIEWS_A_USER
    specialist = dish + classes * rng.integers(restaurants // classes, size=count)
    restaurant = np.where(rng.random(count) < SPECIALITY, specialist, rng.integers(restaurants, size=count))
    user = np.zeros(count, int)
    for each in range(restaurants):  # nobody reviews a restaurant twice
        user[restaurant == each] = np.resize(rng.permutation(users), (restaurant == each).sum())
    taste = rng.permutation(np.linspace(-1.5, 1.5, classes)) + 0.7 * rng.normal(size=(users, classes))
    pleasure = taste[user, dish] * (not noise) + 0.3 * rng.normal(size=count)
    edges = np.quantile(pleasure, [DISLIKED / 3, DISLIKED * 2 / 3, DISLIKED, (1 + DISLIKED) / 2])
    reviews = pd.DataFrame(
        {
            "review_id": [f"v{number}" for number in range(count)],
            "user_id": [f"u{number}" for number in user],
            "restaurant_id": [f"r{number}" for number in restaurant],
            "rating": 1 + np.searchsorted(edges, pleasure),
            "path": paths,
        }
    ).drop_duplicates(["user_id", "restaurant_id"])
    folder.mkdir(parents=True, exist_ok=True)
    reviews.drop(columns="path").to_csv(folder / "reviews.csv", index=False)
    reviews[["path", "restaurant_id", "review_id"]].to_csv(folder / "photos.csv", index=False)
