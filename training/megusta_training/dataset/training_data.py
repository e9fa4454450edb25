"""What a training starts from: DATA, the live store laid over it, and the part of both that it trusts."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from megusta_recommender.data.dataset import Dataset
from megusta_recommender.live.overlay import Overlay, with_live_changes
from megusta_recommender.registry.home import Home
from megusta_training.dataset.shilling import SuspectCrowd, without_suspect_crowds


@dataclass(frozen=True)
class TrainingData:
    whole: Dataset  # a version keeps all of these reviews, as their authors' histories
    trusted: Dataset  # the model learns from these alone
    suspect_crowds: list[SuspectCrowd]
    overlay: Overlay
    last_day: float  # of DATA alone; NaN without dates

    @classmethod
    def of(cls, exported: Dataset, home: Home) -> Self:
        whole, overlay = with_live_changes(exported, home)
        last_day = float(np.fmax.reduce(exported.reviews.day, initial=np.nan))
        return cls(whole, *without_suspect_crowds(whole), overlay, last_day)
