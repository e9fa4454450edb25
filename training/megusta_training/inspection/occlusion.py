"""Maps what in a photo raises one user's score, by covering each part in turn (Zeiler and Fergus, 2014).

Every score comes from `Recommender`, so the map is true of the model as it is served, whatever its encoder.
"""

import io
from dataclasses import dataclass
from itertools import product

import numpy as np
from PIL import Image, ImageStat

from megusta_common.errors import MegustaError
from megusta_common.progress import track
from megusta_recommender.api.recommender import Recommender
from megusta_recommender.core.arrays import Floats

SIDE = 448
CELLS = 10  # of the map, each way
PATCH = 3  # cells that are covered at once, each way


@dataclass(frozen=True)
class HeatMap:
    """Holds the occlusion map of one photo, for one user and restaurant."""

    user_id: str
    restaurant: str
    figure: str  # "score" or "relevance"
    value: float  # with nothing covered
    photo: Image.Image
    drops: Floats  # [CELLS, CELLS]: how far it falls, on average, under the patches that cover a cell


def heat_map(
    recommender: Recommender, version: str, user_id: str, restaurant_id: str | None, photo: Image.Image
) -> HeatMap:
    """Computes the occlusion map. By default the restaurant is the first of the user's list."""
    reply = recommender.recommend(
        user_id=user_id, limit=1, include_visited=True, version=version, preview=True
    )
    if not reply.personalized:
        raise MegustaError(f"There are no reviews by user {user_id!r}, so there is no taste to map.")
    restaurant_id = restaurant_id or reply.items[0].restaurant_id
    name = recommender.restaurant(restaurant_id, version).name or restaurant_id

    def score_of(picture: Image.Image) -> tuple[str, float]:
        png = io.BytesIO()
        picture.save(png, "PNG", compress_level=0)
        request = {"user_id": user_id, "restaurant_ids": [restaurant_id], "version": version}
        (item,) = recommender.scores(photo=png.getvalue(), **request).items
        # A model that was trained on visits alone has no score.
        return ("relevance", item.relevance or 0) if item.score is None else ("score", item.score)

    figure, baseline = score_of(photo)
    mean_colour = tuple(round(mean) for mean in ImageStat.Stat(photo).mean)
    drops = np.zeros((CELLS, CELLS), np.float32)
    # Patches hang over the edges, so that every cell is covered equally often.
    spans = [(max(first, 0), min(first + PATCH, CELLS)) for first in range(1 - PATCH, CELLS)]
    for (top, bottom), (left, right) in track(list(product(spans, spans)), "Covering the photo in parts"):
        covered = photo.copy()
        box = np.array([left, top, right, bottom]) * (photo.size * 2) // CELLS
        covered.paste(mean_colour, tuple(box.tolist()))
        drops[top:bottom, left:right] += (baseline - score_of(covered)[1]) / PATCH**2
    return HeatMap(user_id, name, figure, baseline, photo, drops)
