"""What the network reads to say whether a person would like a place, seen in one given photo."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Floats
from megusta_recommender.model.histories import Histories
from megusta_recommender.model.panel import Panel
from megusta_recommender.signals.content import DIRECTIONS, Content

LOOK_COLUMNS = 64  # of the photo's look, for a linear path from what a photo shows to its rating


def signals_when_shown(panel: Panel, histories: Histories, signals: NDArray[Any], looks: Floats) -> Floats:
    """The usual `signals`, [B, K, columns], then what each history makes of its one photo in `looks`."""
    appeal = np.zeros((len(histories), len(DIRECTIONS)), np.float32)
    if taste := cast(Content | None, panel.signals.get("photos")):
        for part, some in panel.chunks(histories, 1):
            directions = taste.directions(panel.visits(some))
            appeal[part] = (directions @ (looks[part] - taste.centre)[:, :, None])[..., 0]
    of_photo = np.hstack([appeal, looks[:, :LOOK_COLUMNS]])[:, None].repeat(signals.shape[1], axis=1)
    return np.concatenate([signals, of_photo], axis=2, dtype=np.float32)
