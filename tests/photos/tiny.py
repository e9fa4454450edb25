"""A pretrained encoder in miniature, so that fine-tuning takes seconds, and a city to tune it on."""

import numpy as np
import pandas as pd
from PIL import Image

from megusta_training import encoders
from megusta_training.backend import keras

SIDE = 16
BLOCKS = ["first", "second", "third"]
TUNING = {"blocks": 2, "epochs": 2, "learning_rate": 0.003}
QUICK = {
    "search": {"meaning": False},
    "folds": 2,
    "network": {"epochs": 1, "id_dropout": [1.0], "photo_dropout": [1.0]},
}


def network(name="resnet50"):
    rng = np.random.default_rng(0)
    x = pictures = keras.Input((SIDE, SIDE, 3))
    x = keras.layers.Rescaling(1 / 64, -2.0)(x)
    for block in BLOCKS:
        shape = (3, 3, x.shape[-1], 8)  # from NumPy, so that both backends have the same weights
        weights = keras.initializers.Constant(rng.normal(0, (2 / np.prod(shape[:3])) ** 0.5, shape))
        x = keras.layers.Conv2D(8, 3, padding="same", kernel_initializer=weights)(x)
        x = keras.layers.ReLU(name=block)(keras.layers.BatchNormalization()(x))
    return keras.Model(pictures, keras.layers.GlobalAveragePooling2D()(x))


def stand_in(patch, cache, quantised=False):
    """Makes it the pretrained encoder. Exporting it in floats spares the seconds of quantising."""
    patch.setenv("XDG_CACHE_HOME", str(cache))
    patch.setattr(encoders, "weights_folder", lambda repository: None)
    patch.setattr(encoders, "network", network)
    patch.setattr(encoders, "blocks", lambda name: BLOCKS)
    if not quantised:
        patch.delitem(encoders.QUANTISED, "resnet50")


def write_city(folder, users=20, places=12):
    """Each review has a photo of one colour, and the redder it is, the likelier the like."""
    rng = np.random.default_rng(0)
    rows = []
    for user in range(users):
        for place in rng.permutation(places)[:8]:
            colour, review = rng.integers(40, 215, 3), f"v{len(rows)}"
            path = folder / "photos" / f"r{place}" / review / "photo.png"
            path.parent.mkdir(parents=True)
            Image.fromarray((colour + rng.integers(-30, 30, (SIDE, SIDE, 3))).astype(np.uint8)).save(path)
            rows.append((review, f"u{user}", f"r{place}", 5 if colour[0] > 100 else 2))
    columns = ["review_id", "user_id", "restaurant_id", "rating"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "reviews.csv", index=False)
    return folder
