"""What the networks read to say whether a person would like a place, seen in one given photo."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Floats
from megusta_recommender.model.histories import Histories
from megusta_recommender.model.panel import Panel
from megusta_recommender.signals.content import DIRECTIONS, Content

LOOK_COLUMNS = 64  # of the photo's look, for a linear path from what a photo shows to its rating
HISTORIES_AT_ONCE = 2000


def appeal(panel: Panel, histories: Histories, looks: Floats) -> Floats:
    """[B, 1, 6]: what each history makes of its one photo in `looks`."""
    found = np.zeros((len(histories), 1, len(DIRECTIONS)), np.float32)
    if taste := cast(Content | None, panel.signals.get("photos")):
        for part, some in histories.parts(HISTORIES_AT_ONCE):
            found[part] = (looks[part, None] - taste.centre) @ panel.look_directions(some).transpose(0, 2, 1)
    return found


def signals_when_shown(panel: Panel, histories: Histories, signals: NDArray[Any], looks: Floats) -> Floats:
    """The usual `signals`, [B, K, columns], then the photo's appeal and its look."""
    of_photo = np.concatenate([appeal(panel, histories, looks), looks[:, None, :LOOK_COLUMNS]], axis=2)
    return np.concatenate([signals, of_photo.repeat(signals.shape[1], axis=1)], axis=2, dtype=np.float32)


def signals_if_only_photo(panel: Panel, histories: Histories, signals: Floats, looks: Floats) -> Floats:
    """The usual `signals`, as they would be if each candidate had this photo and no other."""
    signals = signals.copy()
    if span := panel.spans.get("photos"):
        signals[..., span] = np.pad(appeal(panel, histories, looks), [(0, 0), (0, 0), (0, 1)])  # not blank
    return signals
