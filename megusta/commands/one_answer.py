"""Opens the recommender for a command that asks it one question."""

import gc
from contextlib import closing
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from megusta_recommender.api.recommender import Recommender


def open_for_one_answer(home: str, database: str | None) -> "closing[Recommender]":
    gc.set_threshold(1_000_000)  # most of its time goes on imports, which leave nothing to collect
    from megusta_recommender.api.recommender import Recommender

    return closing(Recommender.open(home, database, verify_encoders_on_use=True))
