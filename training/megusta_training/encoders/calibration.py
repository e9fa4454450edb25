"""The pictures on which quantisation measures each layer's range.

They are cut from the three photographs that scikit-learn and matplotlib ship, so an export needs no
data and is the same for everyone.
"""

from importlib.resources import files

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from megusta_embeddings.decoding import decoded

PHOTOGRAPHS = (
    ("sklearn", "datasets/images/china.jpg"),
    ("sklearn", "datasets/images/flower.jpg"),
    ("matplotlib", "mpl-data/sample_data/grace_hopper.jpg"),
)


def calibration_pictures(side: int, count: int = 24) -> NDArray[np.float32]:
    """[count, side, side, 3]: crops of many scales, some turned and recoloured to excite more features."""
    random = np.random.default_rng(0)
    photographs = [decoded(files(package).joinpath(path).read_bytes(), side) for package, path in PHOTOGRAPHS]
    pictures = []
    for number in range(count):
        photograph = photographs[number % len(photographs)]
        size = np.array(photograph.size) * random.uniform(0.4, 1)
        corner = (photograph.size - size) * random.random(2)
        box = (corner[0], corner[1], corner[0] + size[0], corner[1] + size[1])
        picture = np.asarray(photograph.resize((side, side), Image.Resampling.BILINEAR, box))
        if number % 2:
            picture = np.rot90(picture, int(random.integers(4)))[..., random.permutation(3)]
        pictures.append(picture)
    return np.array(pictures, np.float32)
